import { ByteBuffer } from './byte-buffer.ts';

export type Word = Buffer | string | number | bigint;

const [CR, LF, STAR, DOLLAR, ZERO] = [13, 10, 42, 36, 48];
/** The most that the lines before and after a word take. */
const FRAMING_BYTES = 16;
/**
 * Up to these lengths, a loop is faster than a call into the runtime. Without the loops, a move of 100-byte strings takes
 * more of the coordinator's processor time: 17% for text where the keys expire, and 18% for slices where all slots move.
 */
const [SHORT_TEXT, SHORT_SLICE] = [40, 320];

const viewOf = ({ buffer, byteOffset, length }: Buffer) => new DataView(buffer, byteOffset, length);

/** Writes a line such as `$12`, and gives where it ends. */
function writeLine(bytes: Buffer, start: number, type: number, count: number): number {
  let end = start + 2;
  for (let limit = 10; limit <= count; limit *= 10) end++;
  bytes[start] = type;
  for (let at = end - 1; at > start; at--, count = (count / 10) | 0) bytes[at] = ZERO + (count % 10);
  return writeLineEnd(bytes, end);
}

function writeLineEnd(bytes: Buffer, at: number): number {
  bytes[at] = CR;
  bytes[at + 1] = LF;
  return at + 2;
}

/** Encodes commands straight into bytes. It runs for every key of a snapshot, so it makes no string of a key or a value. */
export class CommandBuffer extends ByteBuffer {
  #source = { bytes: this.bytes, view: viewOf(this.bytes) };
  #own = this.#source;

  command(words: readonly Word[]): this {
    this.begin(words.length);
    for (const word of words) this.word(word);
    return this;
  }

  begin(words: number): void {
    this.reserve(FRAMING_BYTES);
    this.length = writeLine(this.bytes, this.length, STAR, words);
  }

  word(word: Word): void {
    if (typeof word === 'object') {
      const to = this.#frame(word.length);
      return this.bytes.set(word, to);
    }
    const text = String(word);
    if (text.length > SHORT_TEXT) return this.word(Buffer.from(text));
    const start = this.length;
    const to = this.#frame(text.length);
    const { bytes } = this;
    let allBits = 0;
    for (let at = 0; at < text.length; at++) allBits |= bytes[to + at] = text.charCodeAt(at);
    if (allBits < 0x80) return;
    this.length = start;
    this.word(Buffer.from(text));
  }

  /** Adds `from[start..end)` as a word. It is fastest for many slices of one buffer. */
  slice(from: Buffer, start: number, end: number): void {
    const length = end - start;
    if (length === from.length) return this.word(from);
    if (length < 4 || length > SHORT_SLICE) return this.word(from.subarray(start, end));
    const to = this.#frame(length);
    if (this.#source.bytes !== from) this.#source = { bytes: from, view: viewOf(from) };
    if (this.#own.bytes !== this.bytes) this.#own = { bytes: this.bytes, view: viewOf(this.bytes) };
    const source = this.#source.view;
    const own = this.#own.view;
    // The last four bytes may overlap those before them.
    const last = length - 4;
    for (let at = 0; at < last; at += 4) own.setInt32(to + at, source.getInt32(start + at, true), true);
    own.setInt32(to + last, source.getInt32(start + last, true), true);
  }

  /** Adds the lines around a word of this length, and gives where the word belongs. */
  #frame(length: number): number {
    this.reserve(length + FRAMING_BYTES);
    const to = writeLine(this.bytes, this.length, DOLLAR, length);
    this.length = writeLineEnd(this.bytes, to + length);
    return to;
  }
}

const SCRATCH = new CommandBuffer();

export const encodeCommand = (...words: Word[]): Buffer => encodeWords(words);

/** As `encodeCommand`, for more words than can be spread. */
export const encodeWords = (words: readonly Word[]): Buffer => Buffer.from(SCRATCH.command(words).lend());

/** Gathers the words of one command that takes any number of them, such as the keys of an UNLINK. */
export class OpenCommand {
  count = 0;
  readonly #words = new CommandBuffer();

  constructor(private readonly name: string) {}

  get length(): number {
    return this.#words.length;
  }

  add(from: Buffer, start = 0, end = from.length): void {
    this.#words.slice(from, start, end);
    this.count++;
  }

  /** Gives the command in two parts, and begins a new one. The next `add` overwrites the second part. */
  lend(): [Buffer, Buffer] {
    SCRATCH.begin(1 + this.count);
    SCRATCH.word(this.name);
    this.count = 0;
    return [Buffer.from(SCRATCH.lend()), this.#words.lend()];
  }
}
