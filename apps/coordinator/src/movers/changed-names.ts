import { createKeyMapper, databasesRemapped } from '@slotwise/placement';
import type { Remap } from '../model/records.ts';
import type { Connection } from '../redis/connection.ts';
import type { DbKey } from '../redis/db-key.ts';
import { isReservedAt } from '../redis/key-list.ts';
import { inEachDatabase, scanKeys } from '../redis/scan.ts';
import type { Pace } from '../redis/worker.ts';

type NameTest = (bytes: Buffer, start: number, end: number) => boolean;

/** The names to which a change of the key mapping gives another slot. */
export class ChangedNames {
  readonly #tests = new Map<number, NameTest>();

  constructor(remap: Remap) {
    for (const db of databasesRemapped(remap)) {
      const [was, will] = [remap.before, remap.after].map((mapping) => createKeyMapper(mapping, db).slotOfBytes);
      const isChanged: NameTest = (bytes, start, end) =>
        was!(bytes, start, end) !== will!(bytes, start, end) && !isReservedAt(bytes, start, end);
      this.#tests.set(db, isChanged);
    }
  }

  /** This name in each database where it changes. */
  keysNamed(name: Buffer): DbKey[] {
    return [...this.#tests].flatMap(([db, isChanged]) => (isChanged(name, 0, name.length) ? { db, name } : []));
  }

  /** A key of a node's that has such a name. It gives up after about `limit` keys of each database. */
  async find(
    node: Connection,
    { pace, limit = Infinity }: { pace?: Pace; limit?: number },
  ): Promise<DbKey | undefined> {
    for (const database of await inEachDatabase(node, [...this.#tests.keys()])) {
      const isChanged = this.#tests.get(database.db)!;
      let searched = 0;
      const pages = scanKeys(database, pace && (() => pace.pageSize()), (...name) => (searched++, isChanged(...name)));
      for await (const [name] of pages) {
        if (name) return { db: database.db, name };
        if (searched >= limit) break;
        await pace?.turn(false);
      }
    }
    return undefined;
  }
}
