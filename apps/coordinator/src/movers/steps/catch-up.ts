import { resultWithin } from '../../model/runtime.ts';
import { systemRuntime } from '../../model/system-runtime.ts';
import type { Mover } from '../mover.ts';

const MOST_STALE_KEYS = 20_000;

/**
 * Gives a function to call often during long work. It catches up when many keys are stale, so that their list stays
 * short, and leaves that work at least half the time.
 */
export function backlogLimiter(mover: Mover): () => Promise<void> {
  const { staleKeys, slots } = mover.transfer;
  let notBefore = 0;
  return async () => {
    const started = performance.now();
    if (staleKeys.size < MOST_STALE_KEYS || started < notBefore) return;
    await mover.catchUp(slots);
    notBefore = 2 * performance.now() - started;
  };
}

export async function catchUpUntil(mover: Mover, event: Promise<unknown>): Promise<void> {
  const limitBacklog = backlogLimiter(mover);
  const happened = Promise.allSettled([event]);
  while (!(await resultWithin(systemRuntime, 100, happened))) await limitBacklog();
}
