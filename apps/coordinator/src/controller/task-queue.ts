import { SlotwiseError } from '@slotwise/protocol';
import type { Runtime } from '../model/runtime.ts';

/** The reason with which a task's signal fires when more urgent work takes its place. */
export class PreemptedError extends SlotwiseError {
  constructor(readonly why: string) {
    super('illegal-transition', `The work gave way, and can be run again. ${why}`);
  }
}

export interface TaskOptions {
  /** Cancels every earlier task for this reason, running or waiting. They still tidy up before this one begins. */
  preempt?: string;
  /** The task joins the queue only once this has ended, or when it is cancelled. */
  after?: (signal: AbortSignal) => Promise<void>;
}

/** The work that changes a cluster's keys or owners, one task at a time: a migration, a sweep, a repair or a failover. */
export class TaskQueue {
  readonly #tasks = new Set<AbortController>();
  #tail: Promise<unknown> = Promise.resolve();
  #lastActiveAt = -Infinity;

  constructor(
    private readonly runtime: Runtime,
    private readonly onEnd: () => void,
  ) {}

  /** When a task last ran, by `Runtime.elapsed`. */
  get lastActiveAt(): number {
    return this.#lastActiveAt;
  }

  /** A task that is cancelled while it waits is still called, with its signal aborted, so that it can record its end. */
  run<T>(task: (signal: AbortSignal) => Promise<T>, { preempt, after }: TaskOptions = {}): Promise<T> {
    if (preempt !== undefined) this.cancelAll(preempt);
    const control = new AbortController();
    this.#tasks.add(control);
    let turn: Promise<T> | undefined;
    const enqueue = () => (turn ??= this.#enqueue(task, control));
    if (!after) return enqueue();
    control.signal.addEventListener('abort', () => void enqueue());
    return after(control.signal).then(enqueue, enqueue);
  }

  cancelAll(why: string): void {
    for (const control of this.#tasks) control.abort(new PreemptedError(why));
  }

  #enqueue<T>(task: (signal: AbortSignal) => Promise<T>, control: AbortController): Promise<T> {
    const turn = this.#tail.then(() => {
      this.#lastActiveAt = Infinity;
      return task(control.signal);
    });
    const end = () => {
      this.#lastActiveAt = this.runtime.elapsed();
      this.#tasks.delete(control);
      this.onEnd();
    };
    this.#tail = turn.then(end, end);
    return turn;
  }
}
