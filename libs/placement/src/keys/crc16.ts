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

/** The slot of a key whose bytes before `from` have no brace, and the 16-bit checksum `crc`. */
export function crc16SlotOfBytesFrom(bytes: Uint8Array, start: number, end: number, from: number, crc: number): number {
  if ((end - from) & 1) {
    const byte = bytes[from++]!;
    if (byte === OPEN_BRACE) return byHashTag(bytes, start, end, crc16OfSpan);
    crc = ((crc & 0xff) << 8) ^ TABLE[(crc >> 8) ^ byte]!;
  }
  for (let i = from; i < end; i += 2) {
    const first = bytes[i]!;
    const second = bytes[i + 1]!;
    if (first === OPEN_BRACE || second === OPEN_BRACE) return byHashTag(bytes, start, end, crc16OfSpan);
    crc = FIRST_OF_TWO[(crc >> 8) ^ first]! ^ TABLE[(crc & 0xff) ^ second]!;
  }
  return crc & SLOT_MASK;
}

/** The same for a key whose characters before `from` are also all ASCII. */
export function crc16SlotOfTextFrom(key: string, from: number, crc: number): number {
  for (let i = from; i < key.length; i++) {
    const code = key.charCodeAt(i);
    if (code === OPEN_BRACE || code > 0x7f) {
      const bytes = borrowBytes(key);
      return code === OPEN_BRACE ? byHashTag(bytes, 0, bytes.length, crc16OfSpan) : crc16SlotOf(bytes);
    }
    crc = (crc << 8) ^ TABLE[((crc >> 8) ^ code) & 0xff]!;
  }
  return crc & SLOT_MASK;
}

export const crc16SlotOfBytes: BytesToSlot = (bytes, start, end) => crc16SlotOfBytesFrom(bytes, start, end, start, 0);

export const crc16SlotOf = (key: Key): number =>
  typeof key === 'string' ? crc16SlotOfTextFrom(key, 0, 0) : crc16SlotOfBytes(key, 0, key.length);
