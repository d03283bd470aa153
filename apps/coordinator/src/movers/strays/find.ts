import { keyText } from '@slotwise/protocol';
import { type HeldKeys, KEYS_NAMED } from '../../decide/holds.ts';
import type { Published } from '../../model/published.ts';
import type { Connection } from '../../redis/connection.ts';
import { isReserved, scanKeys } from '../../redis/scan.ts';
import type { Pace } from '../../redis/worker.ts';
import { isSetAside, originalName } from './set-aside.ts';

/** A key that no client can reach: it is on a node that does not own its slot, or is set aside. */
export interface Stray {
  key: Buffer;
  slot: number;
}

/** Each page of a node's keys: how many it has, and its strays by the owner of their slot. */
export async function* scanStrays({ table, mapper }: Published, connection: Connection, pace?: Pace) {
  for await (const page of scanKeys(connection, pace && (() => pace.pageSize()))) {
    const keys = page.filter((key) => !isReserved(key) || isSetAside(key));
    const byOwner = new Map<string, Stray[]>();
    for (const key of keys) {
      const slot = mapper.slotOf(originalName(key));
      const owner = table[slot]!;
      if (owner === connection.node && !isSetAside(key)) continue;
      if (!byOwner.get(owner)?.push({ key, slot })) byOwner.set(owner, [{ key, slot }]);
    }
    yield { scanned: keys.length, byOwner };
    await pace?.turn();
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
  for await (const { byOwner } of scanStrays(published, connection, pace)) {
    for (const { key, slot } of [...byOwner.values()].flat()) {
      if (!isSetAside(key) && !isHeld(slot)) continue;
      const slots = isSetAside(key) ? found.setAside : found.inPlace;
      const entry = slots.get(slot) ?? { count: 0, examples: [] };
      slots.set(slot, entry);
      // A hold that spans many slots gets its examples from one key of each.
      const room = slots.size > KEYS_NAMED ? 1 : KEYS_NAMED;
      if (entry.count++ < room) entry.examples.push(keyText(originalName(key)));
    }
  }
  return found;
}
