import { RESERVED_PREFIX } from '@slotwise/protocol/wire';

const RESERVED = Buffer.from(RESERVED_PREFIX);
const HEADER_BYTES = 5;

/** Whether the key at `bytes[start..end)` is one of ours. */
export const isReservedAt = (bytes: Buffer, start: number, end: number): boolean =>
  bytes[start] === RESERVED[0] &&
  bytes[start + 1] === RESERVED[1] &&
  RESERVED.equals(bytes.subarray(start, Math.min(end, start + RESERVED.length)));

/** Lists key names as one MessagePack array of strings: a script takes thousands of them as a single cheap argument. */
export class KeyPacker {
  count = 0;
  #bytes = Buffer.allocUnsafe(1024);
  #length = HEADER_BYTES;

  add(from: Buffer, start = 0, end = from.length): void {
    const length = end - start;
    const needed = this.#length + HEADER_BYTES + length;
    if (needed > this.#bytes.length) this.#bytes = Buffer.concat([this.#bytes], 2 * needed);
    const bytes = this.#bytes;
    let at = this.#length;
    if (length < 256) {
      bytes[at++] = 0xd9;
      bytes[at++] = length;
      while (start < end) bytes[at++] = from[start++]!;
    } else {
      bytes[at++] = 0xdb;
      at = bytes.writeUInt32BE(length, at);
      at += from.copy(bytes, at, start, end);
    }
    this.#length = at;
    this.count++;
  }

  /** Gives the list in memory of its own, and begins a new one. */
  take(): Buffer {
    const packed = Buffer.allocUnsafeSlow(this.#length);
    this.#bytes.copy(packed, 0, 0, this.#length);
    packed.writeUInt32BE(this.count, packed.writeUInt8(0xdd));
    this.#length = HEADER_BYTES;
    this.count = 0;
    return packed;
  }
}

export function packKeys(keys: readonly Buffer[]): Buffer {
  const packer = new KeyPacker();
  for (const key of keys) packer.add(key);
  return packer.take();
}

/** A key as a string with one character a byte, for use in a Set or Map. */
export const nameOf = (key: Buffer): string => key.toString('latin1');
export const keyOf = (name: string): Buffer => Buffer.from(name, 'latin1');
