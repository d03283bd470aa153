import { PlacementError } from '../errors.ts';
import { twemproxySlots } from '../twemproxy/slots.ts';
import { type KeyMapper, mapperOf } from './byte-mapper.ts';
import { crc16SlotOf, crc16SlotOfBytes } from './crc16.ts';
import { NO_GROUP } from './group-matcher.ts';
import { compileGroups } from './groups.ts';
import { homeMapper } from './home-mapper.ts';
import type { KeyMapping } from './key-mapping.ts';
import { lexicalSlots } from './lexical.ts';
import { numericSlots } from './numeric.ts';
import { homeSlot, spreadPatterns, spreadsEveryKey } from './spread.ts';

/** Maps the keys of one database. It throws if the mapping does not list that database. */
export function createKeyMapper(mapping: KeyMapping = { type: 'crc16' }, db = 0): KeyMapper {
  const patterns = spreadPatterns(mapping, db);
  if (!patterns) throw new PlacementError('invalid-key-mapping', `The key mapping does not list database ${db}.`);
  const home = homeSlot(db);
  if (patterns.length === 0) return { slotOf: () => home, slotOfBytes: () => home };
  const rule = ungroupedMapper(mapping);
  const plain = spreadsEveryKey(mapping, db) ? rule : homeMapper(mapping, rule, patterns, home);
  if (!mapping.groups) return plain;
  const { names, mayMatchText, mayMatchBytes, indexOf, indexOfBytes } = compileGroups(mapping.groups);
  const slots = names.map((name) => rule.slotOf(name));
  return {
    slotOf(key) {
      const mayMatch = typeof key === 'string' ? mayMatchText(key) : mayMatchBytes(key, 0, key.length);
      const group = mayMatch ? indexOf(key) : NO_GROUP;
      return group === NO_GROUP ? plain.slotOf(key) : slots[group]!;
    },
    slotOfBytes(bytes, start, end) {
      const group = mayMatchBytes(bytes, start, end) ? indexOfBytes(bytes, start, end) : NO_GROUP;
      return group === NO_GROUP ? plain.slotOfBytes(bytes, start, end) : slots[group]!;
    },
  };
}

/** The slot of each group, by its name. */
export function groupSlots(mapping: KeyMapping): Map<string, number> {
  const { slotOf } = ungroupedMapper(mapping);
  return new Map(Object.keys(mapping.groups ?? {}).map((name) => [name, slotOf(name)]));
}

function ungroupedMapper(mapping: KeyMapping): KeyMapper {
  switch (mapping.type) {
    case 'crc16':
      return { slotOf: crc16SlotOf, slotOfBytes: crc16SlotOfBytes };
    case 'numeric':
      return mapperOf(numericSlots(mapping.width));
    case 'lexical':
      return mapperOf(lexicalSlots(mapping.splits));
    case 'twemproxy':
      return mapperOf(twemproxySlots(mapping).slotOfBytes);
  }
}
