import { setTimeout as sleep } from 'node:timers/promises';
import { ignore } from './errors.ts';

/** The pause before a retry: it doubles from `firstMs` to `maxMs`, and is shortened at random by up to half. */
export const backoff = (failures: number, firstMs: number, maxMs: number): number =>
  Math.min(maxMs, firstMs * 2 ** failures) * (0.5 + Math.random() / 2);

/** Resolves after the time, or as soon as the signal is aborted. */
export const wait = (ms: number, signal?: AbortSignal): Promise<void> => sleep(ms, undefined, { signal }).catch(ignore);

/** Gives the promise's outcome, or undefined if that takes too long. Its timer keeps no process alive. */
export const waitAtMost = <T>(ms: number, promise: Promise<T>): Promise<T | undefined> =>
  Promise.race([promise, sleep(ms, undefined, { ref: false })]);
