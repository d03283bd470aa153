// Its ReplyError is the class that ioredis exports. Importing that from ioredis would load the whole client.
import redisErrors from 'redis-errors';
import { ProtocolError } from './frame-scanner.ts';
import { borrow, giveBack } from './buffer-pool.ts';
import { textOf, TextReader } from './text-reader.ts';

export interface ReplySink {
  /** Is called as each reply begins, to ask whether its strings should be Buffers. */
  wantsBuffers(): boolean;
  reply(value: unknown): void;
  errorReply(error: Error): void;
  /** Receives a RESP3 push, whose strings are always Buffers. */
  pushed(message: unknown[]): void;
}

/** The one buffer that every connection to a node reads into. Nothing that is decoded may refer to its memory. */
export const INBOX = Buffer.allocUnsafeSlow(2 << 20);

const codesOf = <Text extends string[]>(...characters: Text) =>
  characters.map((character) => character.charCodeAt(0)) as { [Place in keyof Text]: number };

const [CR, LF, MINUS, ZERO, LETTER_O, LETTER_K, TRUE] = codesOf('\r', '\n', '-', '0', 'O', 'K', 't');
const [STRING, VERBATIM, LONG_ERROR, ARRAY, SET, MAP, PUSH, ATTRIBUTES] = codesOf(
  '$',
  '=',
  '!',
  '*',
  '~',
  '%',
  '>',
  '|',
);
const [STATUS, ERROR, INTEGER, NULL, BOOLEAN, DOUBLE, BIG_NUMBER] = codesOf('+', '-', ':', '_', '#', ',', '(');

/** No Redis sends a longer string or list. */
const MAX_SIZE = 2 ** 32 - 3;
/** A longer list grows as its items arrive, so that a wrong count cannot take memory. */
const MAX_PRESIZED_LIST = 1 << 16;
const MAX_EXACT_DIGITS = 15;

interface OpenList {
  type: number;
  items: unknown[];
  size: number;
  filled: number;
  parent: OpenList | undefined;
}

const errorOf = (message: string) => new redisErrors.ReplyError(message);

/**
 * Turns RESP2 and RESP3 into JavaScript values in one pass, from bytes that arrive in any pieces. RESP3's types get the
 * shapes that RESP2 gives them: a map is a flat list, a double is a string and a boolean is 1 or 0.
 */
export class ReplyDecoder {
  /** The innermost list that is still being filled. */
  #list: OpenList | undefined;
  #wantsBuffers = false;
  /** The pieces of a line that has not ended yet. */
  #line: Buffer[] = [];
  /** A string that has not ended yet. Its `size` includes its line end. */
  #string: { type: number; bytes: Buffer; size: number; filled: number } | undefined;
  readonly #text = new TextReader();

  constructor(
    private readonly sink: ReplySink,
    private readonly stringNumbers: boolean,
  ) {}

  /** Decodes the first `length` of `bytes`, and does not refer to them afterwards. It throws on anything but RESP. */
  write(bytes: Buffer, length: number): void {
    let at = this.#line.length > 0 ? this.#continueLine(bytes, length) : 0;
    if (this.#string !== undefined) at = this.#continueString(bytes, at, length);
    this.#decode(bytes, at, length);
  }

  #continueLine(bytes: Buffer, length: number): number {
    const end = bytes.subarray(0, length).indexOf(LF) + 1;
    this.#line.push(Buffer.from(bytes.subarray(0, end || length)));
    if (end === 0) return length;
    const line = Buffer.concat(this.#line.splice(0));
    this.#decode(line, 0, line.length);
    return end;
  }

  #continueString(bytes: Buffer, at: number, length: number): number {
    const string = this.#string!;
    const copied = bytes.copy(string.bytes, string.filled, at, Math.min(length, at + string.size - string.filled));
    if ((string.filled += copied) < string.size) return length;
    this.#string = undefined;
    const isBorrowed = !this.#wantsBuffers;
    this.#addString(string.type, string.bytes, 0, string.size - 2, string.size, true);
    if (isBorrowed) giveBack(string.bytes);
    return at + copied;
  }

  #decode(bytes: Buffer, at: number, length: number): void {
    this.#text.reset();
    while (at < length) {
      const type = bytes[at]!;
      const start = at + 1;
      // Most lines hold a number, so each is read as one on the way to its end.
      let number = 0;
      let end = start;
      for (let digit; end < length && (digit = bytes[end]! - ZERO) >= 0 && digit <= 9; end++)
        number = 10 * number + digit;
      const digitsEnd = end;
      while (end < length && bytes[end] !== LF) end++;
      if (end === length) return void this.#line.push(Buffer.from(bytes.subarray(at, length)));
      at = end-- + 1;
      if (bytes[end] !== CR) throw new ProtocolError('a line of a reply does not end in CR LF');
      const isNumber = end === digitsEnd && end > start;
      if (this.#list === undefined) this.#wantsBuffers = type === PUSH || this.sink.wantsBuffers();

      if (type === STRING || type === VERBATIM || type === LONG_ERROR) {
        if (!isNumber || number > MAX_SIZE) {
          this.#addNull(bytes, start, end);
        } else if (at + number + 2 <= length) {
          this.#addString(type, bytes, at, at + number, length, false);
          at += number + 2;
        } else {
          this.#string = {
            type,
            bytes: this.#wantsBuffers ? Buffer.allocUnsafe(number + 2) : borrow(number + 2),
            size: number + 2,
            filled: 0,
          };
          at = this.#continueString(bytes, at, length);
        }
      } else if (type === ARRAY || type === SET || type === PUSH || type === MAP || type === ATTRIBUTES) {
        if (!isNumber || number > MAX_SIZE) this.#addNull(bytes, start, end);
        else this.#openList(type, type === MAP || type === ATTRIBUTES ? 2 * number : number);
      } else if (type === INTEGER && isNumber && end - start <= MAX_EXACT_DIGITS && !this.stringNumbers) {
        this.#add(number);
      } else {
        this.#addLine(type, bytes, start, end, length);
      }
    }
  }

  #addNull(bytes: Buffer, start: number, end: number): void {
    const isMinusOne = end - start === 2 && bytes[start] === MINUS && bytes[start + 1] === ZERO + 1;
    if (!isMinusOne) throw new ProtocolError('the length of a reply is not a valid number');
    this.#add(null);
  }

  #addLine(type: number, bytes: Buffer, start: number, end: number, length: number): void {
    if (type === STATUS || type === DOUBLE || type === BIG_NUMBER) {
      if (this.#wantsBuffers) return this.#add(copyOf(bytes, start, end));
      const isOk = end - start === 2 && bytes[start] === LETTER_O && bytes[start + 1] === LETTER_K;
      return this.#add(isOk ? 'OK' : this.#text.read(bytes, start, end, length));
    }
    if (type === NULL) return this.#add(null);
    if (type === ERROR) return this.#addError(textOf(bytes, start, end));
    if (type !== INTEGER && type !== BOOLEAN) throw new ProtocolError(`a reply cannot begin with byte ${type}`);
    const digits =
      type === BOOLEAN ? String(Number(bytes[start] === TRUE)) : this.#text.read(bytes, start, end, length);
    if (!/^[-+]?\d+$/.test(digits)) throw new ProtocolError('an integer reply is not a number');
    this.#add(this.stringNumbers ? digits : Number(digits));
  }

  /** `isOwn` says that `bytes` holds this string alone, and so can be handed out without a copy. */
  #addString(type: number, bytes: Buffer, start: number, end: number, length: number, isOwn: boolean): void {
    if (bytes[end] !== CR || bytes[end + 1] !== LF) throw new ProtocolError('a string is longer than its length says');
    if (type === LONG_ERROR) return this.#addError(textOf(bytes, start, end));
    // A verbatim string begins with its format, such as "txt:".
    if (type === VERBATIM) start = Math.min(start + 4, end);
    if (this.#wantsBuffers) this.#add(isOwn ? bytes.subarray(start, end) : copyOf(bytes, start, end));
    else this.#add(isOwn ? textOf(bytes, start, end) : this.#text.read(bytes, start, end, length));
  }

  #addError(message: string): void {
    if (this.#list === undefined) this.sink.errorReply(errorOf(message));
    else this.#add(errorOf(message));
  }

  #openList(type: number, size: number): void {
    if (size === 0) return void (type !== ATTRIBUTES && type !== PUSH && this.#add([]));
    const items = size <= MAX_PRESIZED_LIST ? new Array<unknown>(size) : [];
    this.#list = { type, items, size, filled: 0, parent: this.#list };
  }

  /** Puts a value into the open list, and closes each list that this fills. */
  #add(value: unknown): void {
    for (let list = this.#list; list !== undefined; list = this.#list) {
      list.items[list.filled++] = value;
      if (list.filled < list.size) return;
      this.#list = list.parent;
      if (list.type === PUSH) return this.sink.pushed(list.items);
      // Attributes describe the value that follows them, and nothing here uses them.
      if (list.type === ATTRIBUTES) return;
      value = list.items;
    }
    this.sink.reply(value);
  }
}

function copyOf(bytes: Buffer, start: number, end: number): Buffer {
  const copy = Buffer.allocUnsafe(end - start);
  bytes.copy(copy, 0, start, end);
  return copy;
}
