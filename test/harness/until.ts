import { setTimeout as sleep } from 'node:timers/promises';

/** Asks `probe` until it gives something truthy, and returns that. A probe that throws is asked again. */
export async function until(what, probe, { timeoutMs = 100_000, everyMs = 20 } = {}) {
  const deadline = Date.now() + timeoutMs;
  let cause;
  while (Date.now() < deadline) {
    try {
      const result = await probe();
      if (result) return result;
    } catch (error) {
      cause = error;
    }
    await sleep(everyMs);
  }
  throw new Error(`Gave up waiting for ${what}`, { cause });
}
