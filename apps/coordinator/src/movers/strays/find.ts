import { type HeldKeys, KEYS_NAMED } from '../../decide/held-keys.ts';
import type { Published } from '../../model/published.ts';
import type { Connection } from '../../redis/connection.ts';
import { type DbKey, describeKey } from '../../redis/db-key.ts';
import { isReservedAt } from '../../redis/key-list.ts';
import { inEachDatabase, scanKeys } from '../../redis/scan.ts';
import type { Pace } from '../../redis/worker.ts';
import { isSetAside, originalName } from './set-aside.ts';

/** A key that no client can reach: it is on a node that does not own its slot, or is set aside. */
export interface Stray extends DbKey {
  slot: number;
}

/** Each page of a node's keys in the listed databases: its database, how many it has, and its strays by their slot's owner. */
export async function* scanStrays(
  published: Published,
  connection: Connection,
  { pace, databases = published.databases }: { pace?: Pace; databases?: number[] } = {},
) {
  for (const database of await inEachDatabase(connection, databases)) yield* scanDatabase(published, database, pace);
}

async function* scanDatabase(published: Published, connection: Connection, pace: Pace | undefined) {
  const { db } = connection;
  const [table, mapper] = [published.table, published.mapperOf(db)];
  const isOwned = new Uint8Array(table.length);
  for (let slot = 0; slot < table.length; slot++) if (table[slot] === connection.node) isOwned[slot] = 1;
  let scanned = 0;
  const mayBeStray = (bytes: Buffer, start: number, end: number) => {
    const isReserved = isReservedAt(bytes, start, end);
    if (isReserved && !isSetAside(bytes.subarray(start, end))) return false;
    scanned++;
    return isReserved || !isOwned[mapper.slotOfBytes(bytes, start, end)];
  };
  for await (const keys of scanKeys(connection, pace && (() => pace.pageSize()), mayBeStray)) {
    const byOwner = new Map<string, Stray[]>();
    for (const name of keys) {
      const slot = mapper.slotOf(originalName(name));
      const owner = table[slot]!;
      if (!byOwner.get(owner)?.push({ db, name, slot })) byOwner.set(owner, [{ db, name, slot }]);
    }
    yield { db, scanned, byOwner };
    scanned = 0;
    await pace?.turn(byOwner.size > 0);
  }
}

/** Counts a node's keys that are set aside, and its other strays in the slots that `isHeld` picks. */
export async function countHeldKeys(
  published: Published,
  connection: Connection,
  isHeld: (slot: number) => boolean = () => true,
  pace?: Pace,
): Promise<HeldKeys> {
  const found: HeldKeys = { inPlace: new Map(), setAside: new Map() };
  for await (const { byOwner } of scanStrays(published, connection, { pace })) {
    for (const { db, name, slot } of [...byOwner.values()].flat()) {
      if (!isSetAside(name) && !isHeld(slot)) continue;
      const slots = isSetAside(name) ? found.setAside : found.inPlace;
      const entry = slots.get(slot) ?? { count: 0, examples: [] };
      slots.set(slot, entry);
      // A hold that spans many slots gets its examples from one key of each.
      const room = slots.size > KEYS_NAMED ? 1 : KEYS_NAMED;
      if (entry.count++ < room) entry.examples.push(describeKey({ db, name: originalName(name) }));
    }
  }
  return found;
}
