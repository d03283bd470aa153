// Bytes that end in their own CRC-64 are, as a polynomial, a multiple of the CRC's polynomial. That stays true of their
// remainder after division by any multiple of it. The multiple used here has only eight terms, so the division takes
// seven XORs for every eight bytes, which is faster than the tables. The tables then check the remainder alone.
// With the tables alone, moving a quarter of a node of 4 KB strings takes 11% more of the coordinator's processor time.
import { appendCrc64 } from './crc64.ts';

/** The degree of the multiple, in words of 64 bits. Its other exponents are in `carriedTo`. */
const DEGREE = 3306;
const BLOCK_WORDS = 8192;
const [BLOCK_START, BLOCK_END] = [8 * DEGREE, 8 * (DEGREE + BLOCK_WORDS)];

/** The last words of the quotient so far, and then the next block. V8 is faster with one array for all snapshots. */
const WORDS = new BigInt64Array(DEGREE + BLOCK_WORDS);
const BYTES = Buffer.from(WORDS.buffer);

/** What the quotient adds to this word of the block. */
const carriedTo = (at: number): bigint =>
  WORDS[at]! ^
  WORDS[at + 165]! ^
  WORDS[at + 1126]! ^
  WORDS[at + 1417]! ^
  WORDS[at + 1428]! ^
  WORDS[at + 2023]! ^
  WORDS[at + 2454]!;

function divideBlock(): void {
  for (let at = 0; at < BLOCK_WORDS; at++) WORDS[DEGREE + at]! ^= carriedTo(at);
  WORDS.copyWithin(0, BLOCK_WORDS);
}

/** Checks a snapshot, which may have many gigabytes, against the CRC-64 that ends it. */
export class SnapshotChecksum {
  /** This holds the snapshot's state between calls, since all snapshots share `BYTES`. */
  readonly #saved = Buffer.alloc(BLOCK_END);
  #filled = BLOCK_START;

  add(bytes: Buffer, end: number): void {
    this.#saved.copy(BYTES, 0, 0, this.#filled);
    for (let at = 0; at < end;) {
      const copied = bytes.copy(BYTES, this.#filled, at, end);
      at += copied;
      if ((this.#filled += copied) < BLOCK_END) break;
      divideBlock();
      this.#filled = BLOCK_START;
    }
    BYTES.copy(this.#saved, 0, 0, this.#filled);
  }

  /** Whether the bytes that were added end in their checksum. */
  isRight(): boolean {
    // Padding with zeros does not change whether the bytes are a multiple.
    BYTES.fill(0, this.#saved.copy(BYTES, 0, 0, this.#filled));
    divideBlock();
    BYTES.fill(0, BLOCK_START);
    const remainder = BigInt64Array.from({ length: DEGREE + 1 }, (_, at) => carriedTo(at));
    appendCrc64(Buffer.from(remainder.buffer), BLOCK_START);
    return remainder[DEGREE] === 0n;
  }
}
