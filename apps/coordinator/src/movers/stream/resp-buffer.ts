import type { Word } from '../rdb/command-sink.ts';

const [CR, LF, STAR, DOLLAR, ZERO] = [13, 10, 42, 36, 48];
/** The most that the lines before and after a word take. */
const FRAMING_BYTES = 16;
/** Up to this length a loop copies faster than a call into Node. */
const SHORT_BYTES = 48;
const FIRST_BYTES = 4096;

/** Encodes commands straight into bytes. It runs for every key of a snapshot, so it allocates nothing but its own room. */
export class RespBuffer {
  length = 0;
  #bytes = Buffer.allocUnsafe(FIRST_BYTES);

  command(words: Word[]): void {
    this.begin(words.length);
    for (const word of words) this.word(word);
  }

  begin(words: number): void {
    this.#reserve(FRAMING_BYTES);
    this.#line(STAR, words);
  }

  word(word: Word): void {
    if (typeof word === 'object') return this.slice(word, 0, word.length);
    const text = String(word);
    this.#reserve(text.length + FRAMING_BYTES);
    this.#line(DOLLAR, text.length);
    for (let at = 0; at < text.length; at++) this.#bytes[this.length++] = text.charCodeAt(at);
    this.#lineEnd();
  }

  /** Adds `from[start..end)` as a word. */
  slice(from: Buffer, start: number, end: number): void {
    const length = end - start;
    this.#reserve(length + FRAMING_BYTES);
    this.#line(DOLLAR, length);
    const bytes = this.#bytes;
    let to = this.length;
    if (length <= SHORT_BYTES) for (let at = start; at < end; at++) bytes[to++] = from[at]!;
    else bytes.set(new Uint8Array(from.buffer, from.byteOffset + start, length), to);
    this.length += length;
    this.#lineEnd();
  }

  /** Gives what has been added, and begins anew. */
  take(): Buffer {
    const taken = this.#bytes.subarray(0, this.length);
    this.#bytes = Buffer.allocUnsafe(Math.max(FIRST_BYTES, Math.min(this.#bytes.length, 2 * this.length)));
    this.length = 0;
    return taken;
  }

  #line(type: number, count: number): void {
    const bytes = this.#bytes;
    bytes[this.length++] = type;
    for (let rest = count; rest >= 10; rest = (rest / 10) | 0) this.length++;
    for (let at = this.length++, rest = count; at === this.length - 1 || rest > 0; rest = (rest / 10) | 0) {
      bytes[at--] = ZERO + (rest % 10);
    }
    this.#lineEnd();
  }

  #lineEnd(): void {
    this.#bytes[this.length++] = CR;
    this.#bytes[this.length++] = LF;
  }

  #reserve(count: number): void {
    if (this.length + count <= this.#bytes.length) return;
    const larger = Buffer.allocUnsafe(Math.max(2 * this.#bytes.length, this.length + count));
    this.#bytes.copy(larger, 0, 0, this.length);
    this.#bytes = larger;
  }
}
