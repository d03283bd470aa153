import { CorruptDataError } from './errors.ts';
import { expandLzf } from './lzf.ts';

/** Thrown when a read runs past the bytes at hand. It is made once, since it ends nearly every chunk. */
export const NEEDS_MORE = new Error('The data ends too early.');

/** Work that pauses, by yielding, whenever its reader needs more bytes. */
export type Resumable<T = void> = Generator<void, T, void>;

/** Runs work whose bytes are all at hand. */
export function finish<T>(work: Resumable<T>): T {
  const { done, value } = work.next();
  if (!done) throw new CorruptDataError('a value ends too early');
  return value;
}

/** The first byte of a string that is stored as an integer of 1, 2 or 4 bytes, or compressed. */
const [INT_8, INT_32, COMPRESSED] = [0xc0, 0xc2, 0xc3];
const [LENGTH_32, LENGTH_64] = [0x80, 0x81];

/** Reads the primitives of Redis's RDB format from the part of a snapshot that has arrived. */
export class RdbReader {
  /** Skipping can take this past the end of `bytes`, so what is skipped need never be held. */
  at = 0;
  /** After `NEEDS_MORE`, how far `bytes` must reach for the failed read to succeed. */
  wanted = 0;

  constructor(public bytes: Buffer = Buffer.alloc(0)) {}

  /** Moves past `count` bytes that are at hand, and gives where they begin. */
  advance(count: number): number {
    const { at } = this;
    if (at + count > this.bytes.length) {
      this.wanted = at + count;
      throw NEEDS_MORE;
    }
    this.at += count;
    return at;
  }

  byte(): number {
    return this.bytes[this.advance(1)]!;
  }

  raw(count: number): Buffer {
    return this.bytes.subarray(this.advance(count), this.at);
  }

  /** Exact up to 2^53. */
  length(): number {
    const first = this.byte();
    if (first < 0x40) return first;
    if (first < 0x80) return ((first & 0x3f) << 8) | this.byte();
    if (first === LENGTH_32) return this.bytes.readUInt32BE(this.advance(4));
    if (first === LENGTH_64) return Number(this.bytes.readBigUInt64BE(this.advance(8)));
    throw new CorruptDataError(`a length cannot begin with byte ${first}`);
  }

  /** A length that may need all its 64 bits, such as half of a stream id. */
  exactLength(): bigint {
    return this.bytes[this.at] === LENGTH_64 ? this.bytes.readBigUInt64BE(this.advance(9) + 1) : BigInt(this.length());
  }

  /** Milliseconds since 1970. */
  time(): number | bigint {
    const at = this.advance(8);
    const high = this.bytes.readInt32LE(at + 4);
    return high < 2 ** 21 ? high * 2 ** 32 + this.bytes.readUInt32LE(at) : this.bytes.readBigInt64LE(at);
  }

  /** Whether the next string is stored as its length and then its bytes. */
  hasPlainString(): boolean {
    this.at = this.advance(1);
    return this.bytes[this.at]! < INT_8;
  }

  /** Whether the next string is a number, which is stored in binary. */
  hasInteger(): boolean {
    return !this.hasPlainString() && this.bytes[this.at]! <= INT_32;
  }

  string(): Buffer {
    if (this.hasPlainString()) return this.raw(this.length());
    const encoding = this.#encoding();
    if (encoding === COMPRESSED) {
      const [stored, length] = [this.length(), this.length()];
      return expandLzf(this.raw(stored), length);
    }
    const width = 1 << (encoding - INT_8);
    return Buffer.from(String(this.bytes.readIntLE(this.advance(width), width)), 'latin1');
  }

  skipString(): void {
    let stored;
    if (this.hasPlainString()) stored = this.length();
    else if (this.#encoding() !== COMPRESSED) stored = 1 << (this.bytes[this.at - 1]! - INT_8);
    else [stored] = [this.length(), this.length()];
    this.at += stored;
  }

  #encoding(): number {
    const encoding = this.byte();
    if (encoding > INT_32 && encoding !== COMPRESSED) throw new CorruptDataError(`no string is encoded as ${encoding}`);
    return encoding;
  }

  /**
   * Calls `read` until it has succeeded `count` times. A call that runs out of bytes is made again from its start, so
   * it must have no effect before its last read.
   */
  *repeat(count: number, read: () => void): Resumable {
    for (let done = 0; done < count;) {
      let start = this.at;
      try {
        for (; done < count; done++, start = this.at) read();
      } catch (error) {
        if (error !== NEEDS_MORE) throw error;
        this.at = start;
        yield;
      }
    }
  }

  /** As `repeat`, for one call and its result. */
  *once<T>(read: () => T): Resumable<T> {
    let result!: T;
    yield* this.repeat(1, () => void (result = read()));
    return result;
  }

  /** Reads a count, and then repeats `read` that often. Gives the count. */
  *counted(read: () => void): Resumable<number> {
    const count = yield* this.once(() => this.length());
    yield* this.repeat(count, read);
    return count;
  }
}
