import { twemproxySlots } from '../twemproxy/slots.ts';
import { crc16SlotOf, crc16SlotOfBytes } from './crc16.ts';
import { NO_GROUP } from './group-matcher.ts';
import { compileGroups } from './groups.ts';
import type { BytesToSlot } from './hash-tag.ts';
import { borrowBytes, type Key } from './key-bytes.ts';
import type { KeyMapping } from './key-mapping.ts';
import { lexicalSlots } from './lexical.ts';
import { numericSlots } from './numeric.ts';

export interface KeyMapper {
  slotOf: (key: Key) => number;
  /** The slot of the key at `bytes[start..end)`. */
  slotOfBytes: BytesToSlot;
}

export function createKeyMapper(mapping: KeyMapping = { type: 'crc16' }): KeyMapper {
  const plain = ungroupedMapper(mapping);
  if (!mapping.groups) return plain;
  const { names, mayMatchText, mayMatchBytes, indexOf, indexOfBytes } = compileGroups(mapping.groups);
  const slots = names.map((name) => plain.slotOf(name));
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

function mapperOf(slotOfBytes: BytesToSlot): KeyMapper {
  return {
    slotOf(key) {
      const bytes = borrowBytes(key);
      return slotOfBytes(bytes, 0, bytes.length);
    },
    slotOfBytes,
  };
}
