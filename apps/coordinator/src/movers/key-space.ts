import { createKeyMapper, databasesOf, homeSlot, isWhole, type KeyMapper, type KeyMapping } from '@slotwise/placement';
import type { DbKey } from '../redis/db-key.ts';

/** The listed databases that can have keys in the slots that `isWanted` picks. A whole one has them only in its home. */
export const databasesWithSlots = (mapping: KeyMapping, isWanted: (slot: number) => boolean): number[] =>
  databasesOf(mapping).filter((db) => !isWhole(mapping, db) || isWanted(homeSlot(db)));

/** The keys of all the databases that a mapping lists, and their slots. */
export class KeySpace {
  readonly databases: number[];
  readonly #mappers: (KeyMapper | undefined)[] = [];

  constructor(readonly mapping: KeyMapping) {
    this.databases = databasesOf(mapping);
    for (const db of this.databases) this.#mappers[db] = createKeyMapper(mapping, db);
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
