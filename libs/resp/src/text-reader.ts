import { isAscii } from 'node:buffer';

/** V8 copies a slice of a string up to this length. A longer slice would keep the whole string alive. */
const LONGEST_COPIED_SLICE = 12;
/**
 * Up to this length, making a string from its codes is faster than a call into Node. There is one reusable array for
 * each length.
 */
const CODES = Array.from({ length: 25 }, (_, length) => Array.from({ length }, () => 0));
const WINDOW_BYTES = 4096;
/**
 * Between these lengths, checking for ASCII and copying is faster than decoding UTF-8. Above them Node puts such a copy
 * outside the heap, where it causes full garbage collections.
 */
const [LONG_TEXT, HUGE_TEXT] = [2048, 1e6];

export function textOf(bytes: Buffer, start: number, end: number): string {
  const isLongAscii = end - start >= LONG_TEXT && end - start < HUGE_TEXT && isAscii(bytes.subarray(start, end));
  return bytes.toString(isLongAscii ? 'latin1' : undefined, start, end);
}

function shortTextOf(bytes: Buffer, start: number, end: number): string {
  const codes = CODES[end - start]!;
  let seen = 0;
  for (let i = 0; i < codes.length; i++) seen |= codes[i] = bytes[start + i]!;
  return seen < 0x80 ? String.fromCharCode.apply(null, codes) : textOf(bytes, start, end);
}

/** A reply with each of its Buffers turned into text. */
export const asText = (reply: unknown): unknown =>
  Buffer.isBuffer(reply) ? textOf(reply, 0, reply.length) : Array.isArray(reply) ? reply.map(asText) : reply;

/**
 * Makes strings from the parts of one chunk, in order. A call into Node costs four times as much as slicing a string,
 * so short ones are cut from a window of the chunk that is turned into text once. That halves the processor time of
 * a reply with 2,000 short strings (98 µs, not 203).
 */
export class TextReader {
  #start = 0;
  #end = 0;
  /** The text of the bytes from `#start` to `#end`, or undefined if they are not ASCII. */
  #window: string | undefined;

  reset(): void {
    this.#end = 0;
  }

  read(bytes: Buffer, start: number, end: number, chunkLength: number): string {
    if (end - start >= CODES.length) return textOf(bytes, start, end);
    if (end - start > LONGEST_COPIED_SLICE) return shortTextOf(bytes, start, end);
    if (end > this.#end) {
      // The last string of a chunk is not worth a window.
      if (end + 2 >= chunkLength) return shortTextOf(bytes, start, end);
      this.#start = start;
      this.#end = Math.min(chunkLength, start + WINDOW_BYTES);
      const text = bytes.toString(undefined, start, this.#end);
      this.#window = text.length === this.#end - start && !text.includes('\uFFFD') ? text : undefined;
    }
    return this.#window?.slice(start - this.#start, end - this.#start) ?? textOf(bytes, start, end);
  }
}
