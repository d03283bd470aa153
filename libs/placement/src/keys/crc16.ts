import crc16xmodem from 'crc/calculators/crc16xmodem';
import { SLOT_COUNT } from '../table/slot-table.ts';
import { byHashTag, type BytesToSlot, OPEN_BRACE } from './hash-tag.ts';
import { borrowBytes, type Key } from './key-bytes.ts';

// `crc` defines the checksum. Tabulating it lets the walks below take a string, or part of a buffer, without a copy.
const TABLE = /* @__PURE__ */ Int32Array.from({ length: 256 }, (_, byte) => crc16xmodem(Uint8Array.of(byte)));
/** What a byte adds to the checksum when one more byte follows it. With it, a step takes two bytes. */
const FIRST_OF_TWO = /* @__PURE__ */ TABLE.map((_, byte) => crc16xmodem(Uint8Array.of(byte, 0)));
const SLOT_MASK = SLOT_COUNT - 1;

/** The checksum is the low 16 bits. The bits above them are what the last shifts left there, which twemproxy keeps. */
export function unmaskedCrc16(bytes: Uint8Array, start: number, end: number): number {
  let crc = 0;
  for (let i = start; i < end; i++) crc = (crc << 8) ^ TABLE[((crc >> 8) ^ bytes[i]!) & 0xff]!;
  return crc;
}

/** The slot of exactly these bytes, whatever braces they hold. */
export const crc16OfSpan: BytesToSlot = (bytes, start, end) => unmaskedCrc16(bytes, start, end) & SLOT_MASK;

export function crc16SlotOfBytes(bytes: Uint8Array, start: number, end: number): number {
  let crc = 0;
  // Zeros in front leave the checksum as it is, so a key of odd length begins with one.
  for (let i = start + ((end - start + 1) & 1); i < end; i += 2) {
    const first = i > start ? bytes[i - 1]! : 0;
    const second = bytes[i]!;
    if (first === OPEN_BRACE || second === OPEN_BRACE) return byHashTag(bytes, start, end, crc16OfSpan);
    crc = FIRST_OF_TWO[(crc >> 8) ^ first]! ^ TABLE[(crc & 0xff) ^ second]!;
  }
  return crc & SLOT_MASK;
}

export function crc16SlotOf(key: Key): number {
  if (typeof key !== 'string') return crc16SlotOfBytes(key, 0, key.length);
  let crc = 0;
  for (let i = 0; i < key.length; i++) {
    const code = key.charCodeAt(i);
    if (code === OPEN_BRACE || code > 0x7f) {
      const bytes = borrowBytes(key);
      return code === OPEN_BRACE ? byHashTag(bytes, 0, bytes.length, crc16OfSpan) : crc16SlotOf(bytes);
    }
    crc = (crc << 8) ^ TABLE[((crc >> 8) ^ code) & 0xff]!;
  }
  return crc & SLOT_MASK;
}
