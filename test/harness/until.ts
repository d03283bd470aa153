import { setTimeout as sleep } from 'node:timers/promises';

/** A long wait asks less and less often, so that it leaves the processors to what it waits for. */
const pauseAfter = (waitedMs) => Math.min(10 + waitedMs / 10, 200);

/** Asks `probe` until it gives something truthy, and returns that. A probe that throws is asked again. */
export async function until(what, probe, { timeoutMs = 100_000, everyMs } = {}) {
  const started = Date.now();
  let cause;
  while (Date.now() < started + timeoutMs) {
    try {
      const result = await probe();
      if (result) return result;
    } catch (error) {
      cause = error;
    }
    await sleep(everyMs ?? pauseAfter(Date.now() - started));
  }
  throw new Error(`Gave up waiting for ${what}`, { cause });
}
