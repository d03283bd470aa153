import { crc16SlotOf, crc16SlotOfBytes } from './crc16.ts';
import { borrowBytes, type Key } from './key-bytes.ts';
import type { KeyMapping } from './key-mapping.ts';
import { lexicalSlots } from './lexical.ts';
import { numericSlots } from './numeric.ts';

export interface KeyMapper {
  slotOf: (key: Key) => number;
  /** The slot of the key at `bytes[start..end)`. */
  slotOfBytes: (bytes: Uint8Array, start: number, end: number) => number;
}

export function createKeyMapper(mapping: KeyMapping = { type: 'crc16' }): KeyMapper {
  if (mapping.type === 'crc16') return { slotOf: crc16SlotOf, slotOfBytes: crc16SlotOfBytes };
  const slotOfBytes = mapping.type === 'numeric' ? numericSlots(mapping.width) : lexicalSlots(mapping.splits);
  return {
    slotOf(key) {
      const bytes = borrowBytes(key);
      return slotOfBytes(bytes, 0, bytes.length);
    },
    slotOfBytes,
  };
}
