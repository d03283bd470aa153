import { PlacementError, quote } from '../errors.ts';
import { SLOT_COUNT } from '../table/slot-table.ts';
import { crc16OfSpan } from './crc16.ts';
import { byHashTag, type BytesToSlot } from './hash-tag.ts';

const ZERO = 0x30;
const COLON = 0x3a;
const NOT_AN_ID = -1;
const EXACT_DIGITS = 15;

/** Ten times the width must be exact in a double, for the long division below. */
export const MAX_WIDTH = 900_000_000_000_000;

export function numericSlots(width: number): BytesToSlot {
  function slotOfId(bytes: Uint8Array, start: number, end: number): number {
    if (start === end) return NOT_AN_ID;
    let id = 0;
    for (let i = start; i < end; i++) {
      const digit = bytes[i]! - ZERO;
      if (digit < 0 || digit > 9) return NOT_AN_ID;
      id = id * 10 + digit;
    }
    if (end - start <= EXACT_DIGITS) return Math.floor(id / width) & (SLOT_COUNT - 1);

    // 64-bit ids do not fit a double.
    let slot = 0;
    let rest = 0;
    for (let i = start; i < end; i++) {
      const part = rest * 10 + (bytes[i]! - ZERO);
      rest = part % width;
      slot = (slot * 10 + (part - rest) / width) & (SLOT_COUNT - 1);
    }
    return slot;
  }

  const slotOfTag: BytesToSlot = (bytes, start, end) => {
    const slot = slotOfId(bytes, start, end);
    return slot === NOT_AN_ID ? crc16OfSpan(bytes, start, end) : slot;
  };

  const slotOfSegments: BytesToSlot = (bytes, start, end) => {
    for (let from = start, to = start; to <= end; to++) {
      if (to < end && bytes[to] !== COLON) continue;
      const slot = slotOfId(bytes, from, to);
      if (slot !== NOT_AN_ID) return slot;
      from = to + 1;
    }
    return crc16OfSpan(bytes, start, end);
  };

  return (bytes, start, end) => byHashTag(bytes, start, end, slotOfTag, slotOfSegments);
}

/** Reads an id as people write it: 1500000, "1,500,000", "1 500 000" or "1_500_000". */
export function parseId(id: number | bigint | string): bigint {
  if (typeof id === 'number' && id > Number.MAX_SAFE_INTEGER) {
    throw new PlacementError('invalid-ranges', `The id ${id} is too large to be exact as a number: give it as text.`);
  }
  const text = String(id).trim();
  if (!/^(\d{1,40}|\d{1,3}([\s,_']\d{3}){1,13})$/.test(text)) {
    throw new PlacementError('invalid-ranges', `${quote(text)} is not an id: give a whole number, 0 or more.`);
  }
  return BigInt(text.replace(/\D/g, ''));
}
