import { CorruptDataError } from './errors.ts';

/** An element of a collection. Redis stores one that looks like an integer as that integer. */
export type Element = Buffer | number | bigint;

const HEADER_BYTES = 6;
const END = 0xff;
/** The width of the integer that follows each of the bytes from 0xf1 on. */
const INTEGER_WIDTHS = [2, 3, 4, 8];

const integerAt = (bytes: Buffer, at: number, width: number) =>
  width === 8 ? bytes.readBigInt64LE(at) : bytes.readIntLE(at, width);

/** Each entry ends with its own size, seven bits to a byte, for walking backwards. */
const trailerBytes = (size: number) =>
  size <= 127 ? 1 : size < 16_383 ? 2 : size < 2_097_151 ? 3 : size < 268_435_455 ? 4 : 5;

/** The elements of a listpack, in which Redis keeps small collections and the nodes of lists and streams. */
export function listpackElements(bytes: Buffer): Element[] {
  const elements: Element[] = [];
  const corrupt = () => new CorruptDataError('a listpack is malformed');
  let at = HEADER_BYTES;
  while (at < bytes.length - 1) {
    const first = bytes[at]!;
    let head = 1;
    let size = 0;
    let small: number | undefined;
    if (first < 0x80) small = first;
    else if (first < 0xc0) size = first & 0x3f;
    else if (first < 0xe0) [head, small] = [2, (((first << 8) | bytes[at + 1]!) << 19) >> 19];
    else if (first < 0xf0) [head, size] = [2, ((first & 0x0f) << 8) | bytes[at + 1]!];
    else if (first === 0xf0 && at + 5 < bytes.length) [head, size] = [5, bytes.readUInt32LE(at + 1)];
    else size = INTEGER_WIDTHS[first - 0xf1] ?? Infinity;
    const start = at + head;
    at = start + size + trailerBytes(head + size);
    if (at >= bytes.length) throw corrupt();
    elements.push(small ?? (first > 0xf0 ? integerAt(bytes, start, size) : bytes.subarray(start, start + size)));
  }
  if (bytes[at] !== END) throw corrupt();
  return elements;
}

/** The members of a set that holds only integers. */
export function intsetElements(bytes: Buffer): Element[] {
  const [width, count] = bytes.length < 8 ? [0, 0] : [bytes.readUInt32LE(0), bytes.readUInt32LE(4)];
  if (![2, 4, 8].includes(width) || bytes.length !== 8 + width * count) {
    throw new CorruptDataError('an integer set is malformed');
  }
  return Array.from({ length: count }, (_, index) => integerAt(bytes, 8 + index * width, width));
}
