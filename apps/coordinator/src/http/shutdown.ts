import { SlotwiseError } from '@slotwise/protocol';
import { resultWithin } from '../model/runtime.ts';
import { systemRuntime } from '../model/system-runtime.ts';

/** Keeps track of the requests under way, so that a shutdown can let them finish and take no more. */
export class Shutdown {
  readonly #underWay = new Set<Promise<unknown>>();
  #hasBegun = false;

  assertNotBegun(): void {
    if (this.#hasBegun) throw new SlotwiseError('coordinator-unreachable', 'The coordinator is shutting down.');
  }

  async track<T>(work: () => Promise<T>): Promise<T> {
    this.assertNotBegun();
    const result = work();
    this.#underWay.add(result);
    try {
      return await result;
    } finally {
      this.#underWay.delete(result);
    }
  }

  async begin(graceMs: number): Promise<void> {
    this.#hasBegun = true;
    await resultWithin(systemRuntime, graceMs, Promise.allSettled(this.#underWay));
  }
}
