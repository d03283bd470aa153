import { setTimeout as sleep } from 'node:timers/promises';
import type { Transfer } from '../transfer.ts';

const RELIEVE_ABOVE = 20_000;

/** Copies the small keys of these slots that have changed, and lists the big ones in `bigKeys`. */
export function catchUp(transfer: Transfer, slots: readonly number[]): Promise<void> {
  return transfer.send(transfer.tracker.take(slots), 'paced');
}

/** Keeps the list of changed keys short during long work, while leaving that work at least half the time. */
export function relieverOf(transfer: Transfer): () => Promise<void> {
  let notBefore = 0;
  return async () => {
    const started = performance.now();
    if (transfer.tracker.size < RELIEVE_ABOVE || started < notBefore) return;
    await catchUp(transfer, transfer.slots);
    notBefore = 2 * performance.now() - started;
  };
}

export async function catchUpUntil(transfer: Transfer, event: Promise<unknown>): Promise<void> {
  const relieve = relieverOf(transfer);
  const happened = new AbortController();
  const stop = () => happened.abort();
  event.then(stop, stop);
  while (await sleep(100, true, happened).catch(() => false)) await relieve();
}
