import { randomBytes, randomUUID } from 'node:crypto';
import type { Runtime } from './runtime.ts';

/** The real clock and randomness. The controller gets them through its ports, and other code imports them. */
export const systemRuntime: Runtime = {
  now: () => Date.now(),
  elapsed: () => performance.now(),
  setTimer(ms, run) {
    // The HTTP server is what keeps the process alive.
    const timer = setTimeout(run, ms).unref();
    return () => clearTimeout(timer);
  },
  randomHex: (bytes) => randomBytes(bytes).toString('hex'),
  randomId: () => randomUUID(),
};
