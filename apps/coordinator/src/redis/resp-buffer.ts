import { ByteBuffer } from './byte-buffer.ts';

export type Word = Buffer | string | number | bigint;

const [CR, LF, STAR, DOLLAR, ZERO] = [13, 10, 42, 36, 48];
/** The most that the lines before and after a word take. */
const FRAMING_BYTES = 16;
/** Up to the first length a loop over bytes copies fastest, and up to the second a loop over 32-bit words. */
const [SHORT_BYTES, MEDIUM_BYTES] = [40, 320];

const viewOf = ({ buffer, byteOffset, length }: Buffer) => new DataView(buffer, byteOffset, length);

/** Encodes commands straight into bytes. It runs for every key of a snapshot, so it allocates nothing but its own room. */
export class RespBuffer extends ByteBuffer {
  #source = { bytes: this.bytes as Buffer, view: viewOf(this.bytes) };
  #own = this.#source;

  command(words: readonly Word[]): this {
    this.begin(words.length);
    for (const word of words) this.word(word);
    return this;
  }

  begin(words: number): void {
    this.reserve(FRAMING_BYTES);
    this.#line(STAR, words);
  }

  word(word: Word): void {
    if (typeof word === 'object') return this.slice(word, 0, word.length);
    const text = String(word);
    const start = this.length;
    if (text.length > SHORT_BYTES) return this.word(Buffer.from(text));
    this.reserve(text.length + FRAMING_BYTES);
    this.#line(DOLLAR, text.length);
    let allBits = 0;
    for (let at = 0; at < text.length; at++) allBits |= this.bytes[this.length++] = text.charCodeAt(at);
    this.#lineEnd();
    if (allBits < 0x80) return;
    this.length = start;
    this.word(Buffer.from(text));
  }

  /** Adds `from[start..end)` as a word. */
  slice(from: Buffer, start: number, end: number): void {
    const length = end - start;
    this.reserve(length + FRAMING_BYTES);
    this.#line(DOLLAR, length);
    const { bytes } = this;
    let to = this.length;
    this.length += length;
    this.#lineEnd();
    if (length > MEDIUM_BYTES) return void from.copy(bytes, to, start, end);
    if (length > SHORT_BYTES) {
      if (this.#source.bytes !== from) this.#source = { bytes: from, view: viewOf(from) };
      if (this.#own.bytes !== bytes) this.#own = { bytes, view: viewOf(bytes) };
      const source = this.#source.view;
      const own = this.#own.view;
      for (; start + 4 <= end; start += 4, to += 4) own.setInt32(to, source.getInt32(start, true), true);
    }
    while (start < end) bytes[to++] = from[start++]!;
  }

  #line(type: number, count: number): void {
    const { bytes } = this;
    bytes[this.length++] = type;
    for (let rest = count; rest >= 10; rest = (rest / 10) | 0) this.length++;
    for (let at = this.length++, rest = count; at === this.length - 1 || rest > 0; rest = (rest / 10) | 0) {
      bytes[at--] = ZERO + (rest % 10);
    }
    this.#lineEnd();
  }

  #lineEnd(): void {
    this.bytes[this.length++] = CR;
    this.bytes[this.length++] = LF;
  }
}

const SCRATCH = new RespBuffer();

export const encodeCommand = (...words: Word[]): Buffer => encodeWords(words);

/** As `encodeCommand`, for more words than can be spread. */
export const encodeWords = (words: readonly Word[]): Buffer => Buffer.from(SCRATCH.command(words).lend());

/** Gathers the words of one command that takes any number of them, such as the keys of an UNLINK. */
export class OpenCommand {
  count = 0;
  readonly #words = new RespBuffer();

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

  /** As `lend`, but whole and in memory of its own. */
  take(): Buffer {
    for (const part of this.lend()) SCRATCH.append(part);
    return SCRATCH.take();
  }
}
