import { MAP_KEY, MARKS_KEY, POSITION_KEY, RESERVED_PREFIX } from '@slotwise/protocol/wire';

/** This key is on a node that has left its cluster. Its map stays for stale clients to follow, but any cluster may take it. */
export const RELEASED_KEY = `${RESERVED_PREFIX}released`;

/** The reserved keys that outlive a command. */
export const OUR_KEYS = [MAP_KEY, RELEASED_KEY, POSITION_KEY, MARKS_KEY];

/** The fields that name a stored map, and its stamp, end by this position in its text. */
export const MAP_HEAD_END = 699;

const RESERVED = Buffer.from(RESERVED_PREFIX);
/** MessagePack begins an array or a string with its type and a 32-bit length. */
const [ARRAY, STRING, HEADER_BYTES] = [0xdd, 0xdb, 5];

/** Whether the key at `bytes[start..end)` is one of ours. */
export const isReservedAt = (bytes: Buffer, start: number, end: number): boolean =>
  bytes[start] === RESERVED[0] &&
  bytes[start + 1] === RESERVED[1] &&
  RESERVED.equals(bytes.subarray(start, Math.min(end, start + RESERVED.length)));

/** Lists key names as one MessagePack array of strings: a script takes thousands of them as a single cheap argument. */
export function packKeys(keys: readonly Buffer[]): Buffer {
  const packed = Buffer.allocUnsafe(keys.reduce((sum, { length }) => sum + HEADER_BYTES + length, HEADER_BYTES));
  let at = packed.writeUInt32BE(keys.length, packed.writeUInt8(ARRAY));
  for (const key of keys) {
    packed.set(key, (at = packed.writeUInt32BE(key.length, packed.writeUInt8(STRING, at))));
    at += key.length;
  }
  return packed;
}

/** A key as a string with one character a byte, for use in a Set or Map. */
export const nameOf = (key: Buffer): string => key.toString('latin1');
export const keyOf = (name: string): Buffer => Buffer.from(name, 'latin1');
