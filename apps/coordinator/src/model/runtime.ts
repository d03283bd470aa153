/** Time and randomness. The controller has no other source of either, so the simulator can replay it from a seed. */
export interface Runtime {
  /** Milliseconds since 1970. */
  now(): number;
  /** Milliseconds by a clock that never jumps, for measuring how long something has lasted. */
  elapsed(): number;
  /** Calls `run` once after `ms`, and gives a function that cancels that. */
  setTimer(ms: number, run: () => void): () => void;
  /** That many random bytes, in hexadecimal. */
  randomHex(bytes: number): string;
  randomId(): string;
}

/** Resolves after `ms`, or rejects with the signal's reason. */
export function sleep(runtime: Runtime, ms: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const abort = () => (cancel(), reject(signal!.reason as Error));
    const cancel = runtime.setTimer(ms, () => (signal?.removeEventListener('abort', abort), resolve()));
    signal?.addEventListener('abort', abort, { once: true });
  });
}

/** The result of `work` if it succeeds within `ms`, and otherwise undefined. The work itself goes on. */
export function resultWithin<T>(runtime: Runtime, ms: number, work: Promise<T>): Promise<T | undefined> {
  return new Promise((resolve) => {
    const cancel = runtime.setTimer(ms, () => resolve(undefined));
    void work.then(resolve, () => resolve(undefined)).finally(cancel);
  });
}

export interface Polling {
  everyMs: number;
  /** The pause grows with each look until it is this long, for a wait that may last either a moment or minutes. */
  upToMs?: number;
  /** When to give up. There is one last look after this time. */
  forMs?: number;
  signal?: AbortSignal;
}

/** Looks again and again until `isDone` says so, and gives false if the time ran out first. */
export async function poll(
  runtime: Runtime,
  polling: Polling,
  isDone: () => boolean | Promise<boolean>,
): Promise<boolean> {
  const { everyMs, upToMs = everyMs, forMs = Infinity, signal } = polling;
  const deadline = runtime.elapsed() + forMs;
  for (let pause = everyMs; !(await isDone()); pause = Math.min(pause * 1.5, upToMs)) {
    if (runtime.elapsed() >= deadline) return false;
    await sleep(runtime, pause, signal);
  }
  return true;
}
