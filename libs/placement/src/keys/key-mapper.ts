import { PlacementError } from '../errors.ts';
import { twemproxySlots } from '../twemproxy/slots.ts';
import { crc16SlotOf, crc16SlotOfBytes } from './crc16.ts';
import { parseGlob } from './glob.ts';
import { createGroupMatcher, NO_GROUP, NO_MATCH } from './group-matcher.ts';
import { compileGroups } from './groups.ts';
import { byHashTag, type BytesToSlot } from './hash-tag.ts';
import { borrowBytes, type Key } from './key-bytes.ts';
import type { KeyMapping } from './key-mapping.ts';
import { lexicalSlots } from './lexical.ts';
import { numericSlots } from './numeric.ts';
import { homeSlot, spreadPatterns, spreadsEveryKey } from './spread.ts';

export interface KeyMapper {
  slotOf: (key: Key) => number;
  /** The slot of the key at `bytes[start..end)`. */
  slotOfBytes: BytesToSlot;
}

/** Maps the keys of one database. It throws if the mapping does not list that database. */
export function createKeyMapper(mapping: KeyMapping = { type: 'crc16' }, db = 0): KeyMapper {
  const patterns = spreadPatterns(mapping, db);
  if (!patterns) throw new PlacementError('invalid-key-mapping', `The key mapping does not list database ${db}.`);
  const home = homeSlot(db);
  if (patterns.length === 0) return { slotOf: () => home, slotOfBytes: () => home };
  const rule = ungroupedMapper(mapping);
  const plain = spreadsEveryKey(mapping, db) ? rule : withHome(mapping, rule, patterns, home);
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

function withHome(mapping: KeyMapping, rule: KeyMapper, patterns: string[], home: number): KeyMapper {
  const { next, columnOf, start: first, groupAt } = createGroupMatcher([patterns.map(parseGlob)]);
  const marks = mapping.type === 'twemproxy' ? mapping.hashTag : '{}';
  const [opener, closer] = Array.from(marks ?? '', (mark) => mark.charCodeAt(0));
  const [yes, no] = [() => true, () => false];
  return mapperOf((bytes, start, end) => {
    let state = first;
    for (let i = start; i < end && state !== NO_MATCH; i++) state = next[state + columnOf[bytes[i]!]!]!;
    const isSpread =
      groupAt(state) !== NO_GROUP || (marks !== undefined && byHashTag(bytes, start, end, yes, no, opener, closer));
    return isSpread ? rule.slotOfBytes(bytes, start, end) : home;
  });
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

function mapperOf(slotOfBytes: BytesToSlot): KeyMapper {
  return {
    slotOf(key) {
      const bytes = borrowBytes(key);
      return slotOfBytes(bytes, 0, bytes.length);
    },
    slotOfBytes,
  };
}
