// A batch is a run of encoded commands for one database of one target. Batches cross threads and wait in a spool, so each is plain bytes:
// a header of six numbers, and then the commands.
import { type ByteBuffer, CommandBuffer, OpenCommand, type Word } from '@slotwise/resp';
import type { CommandSink } from '../rdb/command-sink.ts';

/**
 * A `deferred` batch waits until a `release`, which has no commands of its own. The last two kinds are one command for the
 * source: an UNLINK of keys that were kept, and an EXISTS of those that may expire before they are stored.
 */
const KINDS = ['now', 'deferred', 'release', 'deletion', 'expiry-check'] as const;
const HEADER_BYTES = 24;

export interface Batch {
  kind: (typeof KINDS)[number];
  /** The position of its target among those of the snapshot. */
  target: number;
  db: number;
  replies: number;
  /** How many keys are whole once it has run. */
  keys: number;
  commands: Buffer;
  /** The header and the commands. */
  bytes: Buffer;
}

export interface Span {
  bytes: Buffer;
  start: number;
  end: number;
}

export interface BatchLimits {
  keys: number;
  bytes: number;
}

type Header = Pick<Batch, 'kind' | 'db'> & Partial<Pick<Batch, 'target' | 'replies' | 'keys'>>;

export function writeBatch(
  output: ByteBuffer,
  { kind, db, target = 0, replies = 0, keys = 0 }: Header,
  commands: Buffer[],
): void {
  const header = output.extend(HEADER_BYTES);
  const length = commands.reduce((sum, part) => sum + part.length, 0);
  [KINDS.indexOf(kind), target, db, replies, keys, length].forEach((field, at) => header.writeUInt32LE(field, 4 * at));
  for (const part of commands) output.append(part);
}

export function* batchesIn(bytes: Buffer): Generator<Batch> {
  for (let at = 0; at < bytes.length;) {
    const [start, field] = [at, (index: number) => bytes.readUInt32LE(start + 4 * index)];
    at += HEADER_BYTES + field(5);
    yield {
      kind: KINDS[field(0)]!,
      target: field(1),
      db: field(2),
      replies: field(3),
      keys: field(4),
      commands: bytes.subarray(start + HEADER_BYTES, at),
      bytes: bytes.subarray(start, at),
    };
  }
}

/** Gathers one target's commands, and adds them to `output` a batch at a time. */
export class BatchWriter implements CommandSink {
  /** The keys and values of one MSET. Each key of a snapshot comes once, so it does not matter what they overtake. */
  readonly #pairs = new OpenCommand('MSET');
  readonly #commands = new CommandBuffer();
  readonly #deferred = new CommandBuffer();
  #db = 0;
  #commandCount = 0;
  #deferredCount = 0;
  #keyCount = 0;

  constructor(
    private readonly target: number,
    readonly version: number,
    private readonly limits: BatchLimits,
    private readonly output: ByteBuffer,
  ) {}

  /** The keys that follow are in this database. */
  select(db: number): void {
    this.end();
    this.#db = db;
  }

  addString(key: Span, bytes: Buffer, value: number, end: number, expiry: Word | undefined): void {
    if (expiry === undefined) {
      const pairs = this.#pairs;
      pairs.add(key.bytes, key.start, key.end);
      pairs.add(bytes, value, end);
      if (pairs.count >= 2 * this.limits.keys || pairs.length >= this.limits.bytes) this.#flushPairs();
      return;
    }
    const commands = this.#commands;
    this.#makeRoom();
    commands.begin(5);
    commands.word('SET');
    commands.slice(key.bytes, key.start, key.end);
    commands.slice(bytes, value, end);
    commands.word('PXAT');
    commands.word(expiry);
    this.#commandCount++;
    this.#keyCount++;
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
    if (this.#pairs.count > 0) this.#emit('now', 1, this.#pairs.count / 2, ...this.#pairs.lend());
  }

  #flushCommands(): void {
    if (this.#commandCount > 0) this.#emit('now', this.#commandCount, this.#keyCount, this.#commands.lend());
    this.#commandCount = this.#keyCount = 0;
  }

  #flushDeferred(): void {
    if (this.#deferredCount > 0) this.#emit('deferred', this.#deferredCount, 0, this.#deferred.lend());
    this.#deferredCount = 0;
  }

  #emit(kind: Batch['kind'], replies: number, keys: number, ...commands: Buffer[]): void {
    writeBatch(this.output, { kind, target: this.target, db: this.#db, replies, keys }, commands);
  }
}
