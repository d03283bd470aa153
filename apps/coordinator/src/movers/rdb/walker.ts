import { ByteBuffer } from '@slotwise/resp';
import type { KeyHead } from './command-sink.ts';
import { CorruptDataError, ModuleValueError, UnknownFormatError } from './errors.ts';
import { hasType, isKnownVersion, TYPE } from './format.ts';
import { NEEDS_MORE, RdbReader, type Resumable } from './reader.ts';
import { isOneString, skipModuleData, skipValue } from './skip-value.ts';
import { SnapshotChecksum } from './snapshot-checksum.ts';

const OPCODE = {
  library: 0xf5,
  moduleData: 0xf7,
  idleTime: 0xf8,
  frequency: 0xf9,
  property: 0xfa,
  tableSizes: 0xfb,
  expiry: 0xfc,
  database: 0xfe,
  end: 0xff,
};

/** A larger value is not gathered, but handed on as it arrives. */
const WHOLE_VALUE_BYTES = 128 * 1024;
/** No element that a target would take is longer, so a length past this is corrupt. */
const MOST_HELD_BYTES = 2 ** 30;

/** Is told of a snapshot's keys. Each key is first offered to `wants`, and the call that follows is about it. Bytes are overwritten after that call. */
export interface KeyVisitor {
  /** The keys that follow are in this database. */
  select(db: number): void;
  wants(bytes: Buffer, start: number, end: number): boolean;
  /** A short string with no eviction history, of which there may be many millions: little is allocated for it. */
  plainString(bytes: Buffer, start: number, end: number, expiry: KeyHead['expiry']): void;
  /** A small value, as it is stored. `groups` counts a stream's consumer groups. */
  wholeValue(head: KeyHead, value: Buffer, groups: number): void;
  /** A large value, which the visitor reads to its end. */
  largeValue(head: KeyHead, reader: RdbReader): Resumable;
}

/** Walks an RDB snapshot that arrives in any pieces, and holds little more of it than one piece. */
export class SnapshotWalker {
  readonly #reader = new RdbReader();
  readonly #checksum = new SnapshotChecksum();
  readonly #walk = this.#walkAll();
  #arrived: Buffer[] = [];
  #arrivedBytes = 0;
  /** The reader's memory between records, when nothing else refers to it. A large value is read in memory of its own. */
  readonly #reused = new ByteBuffer();
  #isBetweenRecords = false;
  #version = 0;
  #isDone = false;

  constructor(private readonly visitor: KeyVisitor) {}

  /** The walker keeps no view of the chunk. */
  push(chunk: Buffer): void {
    this.#arrivedBytes += chunk.length;
    const { bytes, at, wanted } = this.#reader;
    const isEnough = at >= bytes.length || bytes.length + this.#arrivedBytes >= wanted;
    this.#arrived.push(isEnough ? chunk : Buffer.from(chunk));
    if (isEnough) this.#resume();
  }

  /** Throws unless the snapshot was whole and its checksum right. */
  end(): void {
    this.#resume();
    if (!this.#isDone) throw new CorruptDataError('it ends too early');
  }

  #resume(): void {
    if (this.#isDone) return;
    const reader = this.#reader;
    const passed = Math.min(reader.at, reader.bytes.length);
    this.#checksum.add(reader.bytes, passed);
    const parts = [reader.bytes.subarray(passed), ...this.#arrived];
    if (this.#isBetweenRecords) for (const part of parts) this.#reused.append(part);
    reader.bytes = this.#isBetweenRecords ? this.#reused.lend() : Buffer.concat(parts);
    reader.at -= passed;
    this.#arrived = [];
    this.#arrivedBytes = 0;
    this.#isDone = this.#walk.next().done!;
    if (reader.at < reader.bytes.length && reader.wanted - reader.at > MOST_HELD_BYTES) {
      throw new CorruptDataError('a value is longer than any server takes');
    }
  }

  *#walkAll(): Resumable {
    const reader = this.#reader;
    const magic = (yield* reader.once(() => reader.raw(9))).toString('latin1');
    const digits = /^(?:REDIS|VALKEY)(\d+)$/.exec(magic)?.[1];
    if (!digits) throw new CorruptDataError('it does not begin as a snapshot');
    this.#version = Number(digits);
    if (!isKnownVersion(this.#version)) throw new UnknownFormatError(`its format has version ${this.#version}`);

    for (;;) {
      const next = this.#walkRecords();
      this.#isBetweenRecords = next === 'more';
      if (next === 'end') break;
      if (next === 'more') yield;
      else yield* next;
    }
    const stored = yield* reader.once(() => reader.raw(8));
    this.#checksum.add(reader.bytes, reader.at);
    // A server with `rdbchecksum no` stores zero.
    if (stored.some(Boolean) && !this.#checksum.isRight()) throw new CorruptDataError('its checksum is wrong');
  }

  /** The hot loop, kept out of the generator. It goes on until the bytes run out or a record needs resumable work. */
  #walkRecords(): Resumable<unknown> | 'more' | 'end' {
    const reader = this.#reader;
    let start = reader.at;
    try {
      for (; ; start = reader.at) {
        const next = this.#walkRecord();
        if (next) return next;
      }
    } catch (error) {
      if (error !== NEEDS_MORE) throw error;
      reader.at = start;
      return 'more';
    }
  }

  #walkRecord(): Resumable<unknown> | 'end' | void {
    const reader = this.#reader;
    let expiry: KeyHead['expiry'];
    let history: KeyHead['history'];
    for (;;) {
      const byte = reader.byte();
      if (byte < OPCODE.library) return this.#walkKey(byte, expiry, history);
      switch (byte) {
        case OPCODE.expiry:
          expiry = reader.time();
          continue;
        case OPCODE.idleTime:
          history = ['IDLETIME', reader.length()];
          continue;
        case OPCODE.frequency:
          history = ['FREQ', reader.byte()];
          continue;
        case OPCODE.database:
          return this.visitor.select(reader.length());
        case OPCODE.tableSizes:
          return void [reader.length(), reader.length()];
        case OPCODE.property:
          return reader.repeat(2, () => reader.skipString());
        case OPCODE.library:
          return reader.skipString();
        case OPCODE.moduleData:
          return skipModuleData(reader);
        case OPCODE.end:
          return 'end';
        default:
          throw new UnknownFormatError(`it has a record of kind ${byte}`);
      }
    }
  }

  #walkKey(type: number, expiry: KeyHead['expiry'], history: KeyHead['history']): Resumable<unknown> | void {
    const reader = this.#reader;
    if (type !== TYPE.string && !hasType(this.#version, type)) {
      throw new UnknownFormatError(`it has a value of type ${type}`);
    }
    const { bytes } = reader;
    const keyBytes = reader.hasPlainString() ? bytes : reader.string();
    const keyStart = keyBytes === bytes ? reader.advance(reader.length()) : 0;
    const keyEnd = keyBytes === bytes ? reader.at : keyBytes.length;
    if (!this.visitor.wants(keyBytes, keyStart, keyEnd)) {
      return isOneString(type) ? reader.skipString() : skipValue(reader, type);
    }

    if (type === TYPE.module) throw new ModuleValueError();
    const start = reader.at;
    if (type === TYPE.string && !history && reader.hasInteger()) {
      const digits = reader.string();
      return this.visitor.plainString(digits, 0, digits.length, expiry);
    }
    if (type === TYPE.string && !history && reader.hasPlainString()) {
      const length = reader.length();
      if (length <= WHOLE_VALUE_BYTES)
        return this.visitor.plainString(bytes, reader.advance(length), reader.at, expiry);
      reader.at = start;
    }

    const head = { key: keyBytes.subarray(keyStart, keyEnd), type, expiry, history };
    const { done, value: groups } = isOneString(type)
      ? { done: true, value: reader.skipString() }
      : skipValue(reader, type).next();
    const size = (done ? reader.at : Math.max(reader.at, bytes.length)) - start;
    if (size > WHOLE_VALUE_BYTES) {
      reader.at = start;
      return this.visitor.largeValue(head, reader);
    }
    if (done && reader.at <= bytes.length) {
      return this.visitor.wholeValue(head, bytes.subarray(start, reader.at), groups ?? 0);
    }
    // The size of a value with many elements is known only at its end. Doubling keeps the repeated attempts linear.
    reader.wanted = done ? reader.at : start + 2 * size;
    throw NEEDS_MORE;
  }
}
