import { type DbKey, idOf } from '../../redis/db-key.ts';
import { KeysBySlot } from '../keys-by-slot.ts';
import type { MemoryBudget } from '../memory-budget.ts';
import { mayUseFields } from './write-rules.ts';

/** Covers the time between a server's check of a deadline and its answer to TIME. */
const SLACK_MS = 100;
/** A slot cannot be split between passes, and it may be a whole database. */
const HASHES_PER_SLOT = 20_000;

/**
 * What may have expired on the targets. They go by their own clocks, so a write that reached a key just in time on the
 * source can come too late there: a PERSIST then finds nothing, and an INCR makes a key that never expires.
 */
export class Expiries {
  /** One figure serves for all keys, since a target can be asked whether a key is still there. */
  #earliest = Infinity;
  /** The earliest expiry that any field of each hash has had. */
  readonly #hashes: KeysBySlot<number>;
  /** The same, as one figure for all the hashes that a slot had no room for. */
  readonly #otherHashes = new Map<number, number>();

  constructor(budget: MemoryBudget) {
    this.#hashes = new KeysBySlot(budget);
  }

  noteKeyExpiry(expiry: number): void {
    this.#earliest = Math.min(this.#earliest, expiry);
  }

  noteFieldExpiry(slot: number, key: DbKey, expiry: number): void {
    if (expiry >= this.fieldExpiryOf(slot, key)) return;
    if (this.#hashes.count([slot]) < HASHES_PER_SLOT) this.#hashes.set(slot, key, expiry);
    else this.#otherHashes.set(slot, expiry);
  }

  fieldExpiryOf(slot: number, key: DbKey): number {
    return Math.min(this.#hashes.get(slot, key) ?? Infinity, this.#otherHashes.get(slot) ?? Infinity);
  }

  forgetFields(slot: number, key: DbKey): void {
    if (this.#hashes.size > 0) this.#hashes.delete(slot, idOf(key));
  }

  mayHaveLostKeys(targetTime: number): boolean {
    return this.#earliest <= targetTime + SLACK_MS;
  }

  mayHaveLostFields(command: string, slot: number, key: DbKey, targetTime: number): boolean {
    const expiry = mayUseFields(command) ? this.fieldExpiryOf(slot, key) : this.#hashes.get(slot, key);
    return (expiry ?? Infinity) <= targetTime + SLACK_MS;
  }
}
