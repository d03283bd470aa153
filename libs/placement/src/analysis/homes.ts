import { groupOf } from '../keys/groups.ts';
import type { Key } from '../keys/key-bytes.ts';
import { createKeyMapper, groupSlots } from '../keys/key-mapper.ts';
import type { KeyMapping } from '../keys/key-mapping.ts';
import { databasesOf, homeSlot, isWhole, spreadPatterns, spreadsEveryKey } from '../keys/spread.ts';

/** The slot of the keys that a database does not spread, which are all of them if it is whole. */
export interface Home {
  db: number;
  slot: number;
  whole: boolean;
}

/** A database that spreads every key has no home. */
export const homesOf = (mapping: KeyMapping): Home[] =>
  databasesOf(mapping)
    .filter((db) => !spreadsEveryKey(mapping, db))
    .map((db) => ({ db, slot: homeSlot(db), whole: isWhole(mapping, db) }));

/** Such as "database 1" or "the home of database 0". */
export const homeName = ({ db, whole }: Pick<Home, 'db' | 'whole'>): string =>
  `${whole ? '' : 'the home of '}database ${db}`;

/** Says why a slot has more than others, and what parts its keys, if the key mapping gathers them there. */
export function explainGathering(mapping: KeyMapping, slot: number): string | undefined {
  const home = homesOf(mapping).find((each) => each.slot === slot);
  if (home) return `It is ${homeName(home)}, whose keys stay together until a pattern spreads them.`;
  const [group] = [...groupSlots(mapping)].find(([, groupSlot]) => groupSlot === slot) ?? [];
  return group && `It holds the key group ${group}, whose keys stay together.`;
}

export interface KeyReason {
  reason: 'whole' | 'home' | 'group' | 'spread';
  group?: string;
}

/** Why a key has the slot that it has. */
export function reasonForSlot(mapping: KeyMapping, db: number, key: Key, slot: number): KeyReason {
  if (isWhole(mapping, db)) return { reason: 'whole' };
  const group = groupOf(mapping.groups, key);
  if (group !== undefined) return { reason: 'group', group };
  if (slot !== homeSlot(db)) return { reason: 'spread' };
  // A spread key can fall into the home's slot by chance. Unlike the others there, it does so in any database.
  const other = db ^ 1;
  const { slotOf } = createKeyMapper({ ...mapping, spread: { [other]: spreadPatterns(mapping, db)! } }, other);
  return { reason: slotOf(key) === slot ? 'spread' : 'home' };
}
