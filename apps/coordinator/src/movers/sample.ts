import { homeSlot } from '@slotwise/placement';
import { type DbKey, keyOfId } from '../redis/db-key.ts';

/** A home can hold a whole database, for which one key would say little. */
const KEYS_PER_HOME = 25;
const KEYS_COMPARED = 100;

/** Some copied keys of each slot, for comparing. */
export class Sample {
  readonly #ids = new Map<number, string[]>();
  readonly #homes: Set<number>;

  constructor(databases: readonly number[]) {
    this.#homes = new Set(databases.map(homeSlot));
  }

  add(slot: number, id: string): void {
    const ids = this.#ids.get(slot);
    if (!ids) this.#ids.set(slot, [id]);
    else if (!this.#homes.has(slot)) ids[0] = id;
    else if (!ids.includes(id) && ids.push(id) > KEYS_PER_HOME) ids.shift();
  }

  /** A bounded number of the keys of these slots, taken evenly. */
  of(slots: readonly number[]): DbKey[] {
    const ids = slots.flatMap((slot) => this.#ids.get(slot) ?? []);
    const step = Math.ceil(ids.length / KEYS_COMPARED);
    return ids.filter((_, index) => index % step === 0).map(keyOfId);
  }
}
