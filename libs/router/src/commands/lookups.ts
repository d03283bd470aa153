import type { Router } from '../routing/router.ts';

/** A question for the nodes, such as a script's source, that must be answered before a call can be sent. */
export interface Lookup {
  id: string;
  ask(): Promise<unknown>;
}

/** Joins lookups into one. One after another, those of a steady stream of transactions would never let their slot go. */
export function allOf(lookups: Lookup[]): Lookup {
  const distinct = new Map(lookups.map((lookup) => [lookup.id, lookup]));
  return { id: [...distinct.keys()].join(), ask: () => Promise.all([...distinct.values()].map((each) => each.ask())) };
}

interface Waiter {
  slot: number | undefined;
  then: () => void;
  fail: (error: Error) => void;
}

/** Runs each lookup once for all the calls that need it, and keeps later calls from overtaking them. */
export class Lookups {
  readonly #waiters = new Map<string, Waiter[]>();

  constructor(private readonly router: Router) {}

  get isIdle(): boolean {
    return this.#waiters.size === 0;
  }

  /** Holds a slot, or every slot if it is not known, until the lookup has ended and `then` has sent its call. */
  after(lookup: Lookup, slot: number | undefined, then: () => void, fail: (error: Error) => void): void {
    const { id } = lookup;
    this.router.pause(slot);
    const waiters = this.#waiters.get(id);
    if (waiters) return void waiters.push({ slot, then, fail });
    this.#waiters.set(id, [{ slot, then, fail }]);
    lookup.ask().then(
      () => this.#finish(id),
      (error: Error) => this.#finish(id, error),
    );
  }

  #finish(id: string, failure?: Error): void {
    const waiters = this.#waiters.get(id)!;
    this.#waiters.delete(id);
    for (const { slot, then, fail } of waiters) {
      try {
        if (failure) fail(failure);
        else then();
      } catch (error) {
        fail(error as Error);
      }
      this.router.resume(slot);
    }
    this.router.reroute();
  }
}
