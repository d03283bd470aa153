import { isAscii } from 'node:buffer';
import type { Argument } from './argument.ts';
import { type Command, commandNamed } from './command.ts';
import { ProtocolError } from './frame-scanner.ts';
import { LONG_FRAME_BYTES, TEXT_WINDOW_BYTES } from './frame.ts';
import { splitInlineRequest } from './inline-request.ts';
import { borrow, giveBack, isReusable } from './buffer-pool.ts';

const CR = 13;
const LF = 10;
const DOLLAR = 36;
const STAR = 42;
const ZERO = 48;
const NO_BYTES = Buffer.alloc(0);
const MAX_INLINE_BYTES = 64 << 10;
/** Longer names are cut to this length. No real command has one, and names are cached. */
const MAX_NAME_BYTES = 128;
/** At most this much is allocated ahead for a string whose length has arrived but whose bytes have not. */
const MAX_PREALLOCATED_BYTES = 4 << 20;
const NOT_ASCII = /[\x80-\xff]/;

/** Lets the memory of a request's `encoded` bytes be used again. Nothing may read them afterwards. */
export const releaseRequest = (encoded: Buffer): void => giveBack(Buffer.from(encoded.buffer));

export interface RequestLimits {
  bytes: number;
  words: number;
}

const argumentOf = (bytes: string): Argument => (NOT_ASCII.test(bytes) ? Buffer.from(bytes, 'latin1') : bytes);

/**
 * Splits a client's bytes into requests. After `next()` has returned true, the other members describe that request. It
 * accepts no frame that Redis would refuse, because frames are passed on to connections that many clients share.
 */
export class RequestReader {
  command!: Command;
  #bytes: Buffer = NO_BYTES;
  /** Whether `#bytes` is the caller's chunk. */
  #isCallersChunk = false;
  /** The bytes from `#start` to `#end` are unread, or are the present request, which has been checked up to `#at`. */
  #start = 0;
  #at = 0;
  #end = 0;
  /** The words of the request, its name included, and how many of them have been checked. */
  #words = 0;
  #checked = 0;
  /** Where the name and the first argument lie, counted from `#start`. */
  #nameStart = 0;
  #nameEnd = 0;
  #firstStart = 0;
  #firstEnd = 0;
  /** The number that `#readLength` read last. */
  #length = 0;
  /** How much of the string that is being read has not come yet. */
  #missing = 0;
  #inlineArgs: Argument[] | undefined;
  /** The name as the client last wrote it, so that a run of one command needs no lookup. */
  #lastName: string | undefined;
  #text = '';
  #textStart = 0;

  constructor(public limits: RequestLimits) {}

  get unreadBytes(): number {
    return this.#end - (this.#checked === this.#words ? this.#at : this.#start);
  }

  /** Adds the first `length` bytes of the chunk. It may read them in place, so call `keep` before the chunk changes. */
  push(chunk: Buffer, length: number): void {
    if (this.#bytes === NO_BYTES) {
      this.#bytes = chunk;
      this.#end = length;
      this.#isCallersChunk = true;
      return;
    }
    if (this.#end + length > this.#bytes.length) this.#moveToOwnBuffer(length);
    this.#end += chunk.copy(this.#bytes, this.#end, 0, length);
  }

  /** Copies what is still needed of the last chunk. */
  keep(): void {
    if (this.#isCallersChunk) this.#moveToOwnBuffer(0);
  }

  #moveToOwnBuffer(room: number): void {
    const kept = this.#end - this.#start;
    const missing = Math.min(this.#missing, MAX_PREALLOCATED_BYTES);
    const bytes = borrow(kept + Math.max(room, missing, room > 0 ? kept : 0));
    this.#bytes.copy(bytes, 0, this.#start, this.#end);
    if (!this.#isCallersChunk) giveBack(this.#bytes);
    this.#bytes = bytes;
    this.#isCallersChunk = false;
    this.#at -= this.#start;
    this.#start = this.#textStart = 0;
    this.#end = kept;
    this.#text = '';
  }

  /** Forgets everything unread, and lets go of its memory. */
  clear(): void {
    if (!this.#isCallersChunk) giveBack(this.#bytes);
    this.#bytes = NO_BYTES;
    this.#isCallersChunk = false;
    this.#start = this.#at = this.#end = this.#words = this.#checked = this.#textStart = 0;
    this.#text = '';
  }

  /** Moves to the next request, if all of it has arrived. Throws a ProtocolError as soon as one cannot be valid. */
  next(): boolean {
    while (this.#checked === this.#words) {
      this.#start = this.#at;
      this.#inlineArgs = undefined;
      if (this.#at === this.#end) return (this.clear(), false);
      if (this.#bytes[this.#at] !== STAR) {
        const words = this.#readInline();
        if (words?.length === 0) continue;
        return words !== undefined;
      }
      const after = this.#readLength(this.#at, 'multibulk');
      if (after < 0) return false;
      if (this.#length > this.limits.words) throw new ProtocolError(`a request has at most ${this.limits.words} words`);
      this.#at = after;
      this.#words = this.#length;
      this.#checked = 0;
    }
    if (!this.#checkWords()) return false;
    if (!this.#repeatsName()) this.#setCommand(this.#slice(this.#nameStart, this.#nameEnd));
    return true;
  }

  #repeatsName(): boolean {
    const name = this.#lastName;
    if (name?.length !== this.#nameEnd - this.#nameStart) return false;
    const bytes = this.#bytes;
    const start = this.#start + this.#nameStart;
    for (let at = 0; at < name.length; at++) if (bytes[start + at] !== name.charCodeAt(at)) return false;
    return true;
  }

  #checkWords(): boolean {
    const bytes = this.#bytes;
    const start = this.#start;
    for (; this.#checked < this.#words; this.#checked++) {
      const at = this.#at;
      if (at === this.#end) return false;
      if (bytes[at] !== DOLLAR) throw new ProtocolError(`expected '$', got '${String.fromCharCode(bytes[at]!)}'`);
      const from = this.#readLength(at, 'bulk');
      if (from < 0) return false;
      const to = from + this.#length;
      if (to - start > this.limits.bytes) throw new ProtocolError(`a request has at most ${this.limits.bytes} bytes`);
      this.#missing = to + 2 - this.#end;
      if (this.#missing > 0) return false;
      if (bytes[to] !== CR || bytes[to + 1] !== LF) throw new ProtocolError('a string is longer than its length says');
      if (this.#checked === 0) {
        this.#nameStart = from - start;
        this.#nameEnd = to - start;
      } else if (this.#checked === 1) {
        this.#firstStart = from - start;
        this.#firstEnd = to - start;
      }
      this.#at = to + 2;
    }
    return true;
  }

  /**
   * Reads the number on the line that begins at `line`. Returns the start of the next line, or -1 if it has not come.
   */
  #readLength(line: number, kind: string): number {
    const bytes = this.#bytes;
    const end = this.#end;
    let length = 0;
    let at = line + 1;
    for (; at < end && bytes[at] !== CR; at++) {
      const digit = bytes[at]! - ZERO;
      const hasLeadingZero = length === 0 && at > line + 1;
      if (digit < 0 || digit > 9 || hasLeadingZero || at > line + 10) throw new ProtocolError(`invalid ${kind} length`);
      length = length * 10 + digit;
    }
    if (at + 1 >= end) return -1;
    if (at === line + 1 || bytes[at + 1] !== LF) throw new ProtocolError(`invalid ${kind} length`);
    this.#length = length;
    return at + 2;
  }

  #readInline(): string[] | undefined {
    const most = Math.min(MAX_INLINE_BYTES, this.limits.bytes);
    const length = this.#bytes.subarray(this.#at, Math.min(this.#end, this.#at + most)).indexOf(LF);
    if (length < 0 && this.#end - this.#at >= most) throw new ProtocolError(`a line has at most ${most} bytes`);
    if (length < 0) return undefined;
    const words = splitInlineRequest(this.#bytes.toString('latin1', this.#at, this.#at + length));
    this.#at += length + 1;
    if (words.length > 0) this.#setCommand(words[0]!);
    this.#inlineArgs = words.slice(1).map(argumentOf);
    return words;
  }

  #setCommand(name: string): void {
    const command = (this.command = commandNamed(name.slice(0, MAX_NAME_BYTES).toUpperCase()));
    // Keep one of the cached strings, since `name` is a slice that would keep its whole request in memory.
    this.#lastName = name === command.name ? command.name : name === command.spelling ? command.spelling : undefined;
  }

  #slice(from: number, to: number): string {
    const start = this.#start;
    if (this.size >= LONG_FRAME_BYTES) return this.#bytes.toString('latin1', start + from, start + to);
    if (this.#textStart + this.#text.length < this.#at) {
      this.#textStart = start;
      this.#text = this.#bytes.toString('latin1', start, Math.min(this.#end, start + TEXT_WINDOW_BYTES));
    }
    const offset = start - this.#textStart;
    return this.#text.slice(offset + from, offset + to);
  }

  get size(): number {
    return this.#at - this.#start;
  }

  /** Whether `encoded` and `firstArgument` may be used: the request came as a frame, and has an argument. */
  get canForward(): boolean {
    return this.#inlineArgs === undefined && this.#words > 1;
  }

  /** The request's bytes. Like `firstArgument`, it may keep neighbouring requests in memory, so do not store it. */
  get encoded(): string | Buffer {
    const { size } = this;
    if (size < LONG_FRAME_BYTES) return this.#slice(0, size);
    if (!this.#isCallersChunk && this.#bytes.length < 2 * size && !isReusable(this.#bytes))
      return this.#bytes.subarray(this.#start, this.#at);
    const copy = borrow(size);
    return copy.subarray(0, this.#bytes.copy(copy, 0, this.#start, this.#at));
  }

  get firstArgument(): Argument {
    const bytes = this.#bytes;
    const from = this.#start + this.#firstStart;
    const to = this.#start + this.#firstEnd;
    let seen = 0;
    for (let at = from; at < to; at++) seen |= bytes[at]!;
    return seen < 0x80 ? this.#slice(this.#firstStart, this.#firstEnd) : Buffer.from(bytes.subarray(from, to));
  }

  /** Every argument: as text if it is ASCII, and otherwise as bytes. */
  args(): Argument[] {
    if (this.#inlineArgs) return this.#inlineArgs;
    const start = this.#start + this.#nameEnd + 2;
    const text = this.#bytes.toString('latin1', start, this.#at);
    const isText = isAscii(this.#bytes.subarray(start, this.#at));
    const args: Argument[] = [];
    for (let at = start; at < this.#at; at += this.#length + 2) {
      at = this.#readLength(at, 'bulk');
      const arg = text.slice(at - start, at - start + this.#length);
      args.push(isText ? arg : argumentOf(arg));
    }
    return args;
  }
}
