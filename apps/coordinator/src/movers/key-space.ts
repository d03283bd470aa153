import { createKeyMapper, databasesOf, homeSlot, isWhole, type KeyMapper, type KeyMapping } from '@slotwise/placement';
import type { FormerSlot } from '../model/records.ts';
import type { DbKey } from '../redis/db-key.ts';

/** The listed databases that can have keys in the slots that `isWanted` picks. A whole one has them only in its home. */
export const databasesWithSlots = (mapping: KeyMapping, isWanted: (slot: number) => boolean): number[] =>
  databasesOf(mapping).filter((db) => !isWhole(mapping, db) || isWanted(homeSlot(db)));

/** Gives every key that did not have the former slot that very slot, which stays. So a stray is never copied over a live key. */
function limitedTo({ keyMapping, slot }: FormerSlot, db: number, later: KeyMapper): KeyMapper {
  const former = createKeyMapper(keyMapping, db);
  return {
    slotOf: (key) => (former.slotOf(key) === slot ? later.slotOf(key) : slot),
    slotOfBytes: (bytes, start, end) =>
      former.slotOfBytes(bytes, start, end) === slot ? later.slotOfBytes(bytes, start, end) : slot,
  };
}

/** The keys of all the databases that a mapping lists, and their slots. */
export class KeySpace {
  readonly databases: number[];
  readonly #mappers: (KeyMapper | undefined)[] = [];

  /** For a change to this mapping, `only` gives the keys that may move. */
  constructor(
    readonly mapping: KeyMapping,
    readonly only?: FormerSlot,
  ) {
    this.databases = databasesOf(mapping);
    for (const db of this.databases) {
      const mapper = createKeyMapper(mapping, db);
      this.#mappers[db] = only ? limitedTo(only, db, mapper) : mapper;
    }
  }

  /** Gives nothing for a database that is not listed. */
  mapperOf(db: number): KeyMapper | undefined {
    return this.#mappers[db];
  }

  /** The key's database must be listed. */
  slotOf({ db, name }: DbKey): number {
    return this.#mappers[db]!.slotOf(name);
  }
}
