// A batch is a run of encoded commands for one target. Batches cross threads and wait in a spool, so each is plain bytes:
// a header of five numbers, and then the commands.
import type { CommandSink, Word } from '../rdb/command-sink.ts';
import { RespBuffer } from './resp-buffer.ts';

/** A `deferred` batch waits until a `release`, which has no commands of its own. */
const KINDS = ['now', 'deferred', 'release'] as const;
const HEADER_BYTES = 20;

export interface Batch {
  kind: (typeof KINDS)[number];
  /** The position of its target among those of the snapshot. */
  target: number;
  replies: number;
  /** How many keys are whole once it has run. */
  keys: number;
  commands: Buffer;
  /** The header and the commands. */
  bytes: Buffer;
}

export interface BatchLimits {
  keys: number;
  bytes: number;
}

export function* batchesIn(bytes: Buffer): Generator<Batch> {
  for (let at = 0; at < bytes.length;) {
    const [start, field] = [at, (index: number) => bytes.readUInt32LE(start + 4 * index)];
    at += HEADER_BYTES + field(4);
    yield {
      kind: KINDS[field(0)]!,
      target: field(1),
      replies: field(2),
      keys: field(3),
      commands: bytes.subarray(start + HEADER_BYTES, at),
      bytes: bytes.subarray(start, at),
    };
  }
}

/** Gathers one target's commands, and adds them to `output` a batch at a time. */
export class BatchWriter implements CommandSink {
  /** The keys and values of one MSET. Each key of a snapshot comes once, so it does not matter what they overtake. */
  readonly #pairs = new RespBuffer();
  readonly #commands = new RespBuffer();
  readonly #deferred = new RespBuffer();
  #pairCount = 0;
  #commandCount = 0;
  #deferredCount = 0;
  #keyCount = 0;

  constructor(
    private readonly target: number,
    readonly version: number,
    private readonly limits: BatchLimits,
    private readonly output: Buffer[],
  ) {}

  addString(bytes: Buffer, key: number, keyEnd: number, value: number, end: number, expiry: Word | undefined): void {
    const buffer = expiry === undefined ? this.#pairs : this.#commands;
    if (expiry !== undefined) {
      this.#makeRoom();
      buffer.begin(5);
      buffer.word('SET');
    }
    buffer.slice(bytes, key, keyEnd);
    buffer.slice(bytes, value, end);
    if (expiry !== undefined) {
      buffer.word('PXAT');
      buffer.word(expiry);
      this.#commandCount++;
      this.#keyCount++;
    } else if (++this.#pairCount >= this.limits.keys || buffer.length >= this.limits.bytes) this.#flushPairs();
  }

  add(words: Word[]): void {
    this.#makeRoom();
    this.#commands.command(words);
    this.#commandCount++;
  }

  /** The command that was added last completes a key. */
  countKey(): void {
    this.#keyCount++;
  }

  defer(words: Word[]): void {
    this.#deferred.command(words);
    if (++this.#deferredCount >= this.limits.keys || this.#deferred.length >= this.limits.bytes) this.#flushDeferred();
  }

  release(): void {
    this.#flushCommands();
    this.#flushDeferred();
    this.#emit('release', 0, 0);
  }

  end(): void {
    this.#flushPairs();
    this.#flushCommands();
  }

  #makeRoom(): void {
    if (this.#commandCount >= this.limits.keys || this.#commands.length >= this.limits.bytes) this.#flushCommands();
  }

  #flushPairs(): void {
    if (this.#pairCount === 0) return;
    const start = Buffer.from(`*${1 + 2 * this.#pairCount}\r\n$4\r\nMSET\r\n`);
    this.#emit('now', 1, this.#pairCount, start, this.#pairs.take());
    this.#pairCount = 0;
  }

  #flushCommands(): void {
    if (this.#commandCount > 0) this.#emit('now', this.#commandCount, this.#keyCount, this.#commands.take());
    this.#commandCount = this.#keyCount = 0;
  }

  #flushDeferred(): void {
    if (this.#deferredCount > 0) this.#emit('deferred', this.#deferredCount, 0, this.#deferred.take());
    this.#deferredCount = 0;
  }

  #emit(kind: Batch['kind'], replies: number, keys: number, ...commands: Buffer[]): void {
    const header = Buffer.allocUnsafe(HEADER_BYTES);
    const length = commands.reduce((sum, part) => sum + part.length, 0);
    [KINDS.indexOf(kind), this.target, replies, keys, length].forEach((field, at) =>
      header.writeUInt32LE(field, 4 * at),
    );
    this.output.push(header, ...commands);
  }
}
