import type { KeyMapper, KeyMapping } from '@slotwise/placement';
import type { FormerSlot } from '../../model/records.ts';
import { ByteBuffer, OpenCommand } from '@slotwise/resp';
import { idOf } from '../../redis/db-key.ts';
import { isReservedAt, OUR_KEYS } from '../../redis/key-list.ts';
import { KeySpace } from '../key-space.ts';
import type { KeyHead } from '../rdb/command-sink.ts';
import { UnsupportedValueError } from '../rdb/errors.ts';
import { hasType, TYPE } from '../rdb/format.ts';
import { finish, RdbReader, type Resumable } from '../rdb/reader.ts';
import { rebuildKey, restoreCommand } from '../rdb/rebuild.ts';
import { type KeyVisitor, SnapshotWalker } from '../rdb/walker.ts';
import { type BatchLimits, BatchWriter, type Span, writeBatch } from './batches.ts';

const EXPIRING_HASHES: number[] = [TYPE.valkeyExpiringHash, TYPE.redisExpiringHash, TYPE.redisPackedExpiringHash];
const NAMES_PER_COMMAND = 1000;
const SAMPLE_EVERY = 1000;
const EXPIRING_SOON_MS = 5000;

export interface SnapshotRoute {
  keyMapping: KeyMapping;
  only?: FormerSlot;
  /** For each slot, the position of its target in `versions`, or -1 if it stays. */
  targets: Int16Array;
  /** The format version of each target. */
  versions: number[];
  mayEvict: boolean;
}

/** What a part of a snapshot held. Single keys are given by `idOf`. */
export interface Findings {
  /** The batches for the targets, and those for the source. */
  batches: Uint8Array;
  sourceBatches: Uint8Array;
  /** Keys in databases that are not listed do not count here, nor as other keys. */
  keysSeen: number;
  keysKept: number;
  /** Whether the snapshot so far had keys that were not kept, apart from the map. */
  hasOtherKeys: boolean;
  /** The first key that was kept of each slot, and one in a thousand of the rest. */
  sample: [slot: number, id: string][];
  /** The earliest expiry of a kept key so far. */
  earliestExpiry: number;
  expiringHashes: [id: string, earliestExpiry: number][];
  /** Streams with consumer groups, each with its size, or with 0 if it went in pieces. */
  groupedStreams: [id: string, bytes: number][];
}

const noNotes = (): Omit<Findings, 'batches' | 'sourceBatches' | 'earliestExpiry' | 'hasOtherKeys'> => ({
  keysSeen: 0,
  keysKept: 0,
  sample: [],
  expiringHashes: [],
  groupedStreams: [],
});

/** Turns a snapshot into the commands that store its moving keys on their targets. It does no input or output. */
export class SnapshotFilter implements KeyVisitor {
  readonly #walker = new SnapshotWalker(this);
  readonly #keySpace: KeySpace;
  #db = 0;
  /** It is missing in a database that is not listed. */
  #slotOf: KeyMapper['slotOfBytes'] | undefined;
  readonly #writers: BatchWriter[];
  readonly #limits: BatchLimits = { keys: 0, bytes: 0 };
  readonly #output = new ByteBuffer();
  readonly #sourceOutput = new ByteBuffer();
  readonly #deletion = new OpenCommand('UNLINK');
  readonly #expiryCheck = new OpenCommand('EXISTS');
  readonly #isSampled: Uint8Array;
  #notes = noNotes();
  #earliestExpiry = Infinity;
  #hasOtherKeys = false;
  #now = 0;
  /** The key that was wanted last, with its slot and its writer. */
  readonly #key: Span = { bytes: Buffer.alloc(0), start: 0, end: 0 };
  #slot = 0;
  #writer!: BatchWriter;

  constructor(private readonly route: SnapshotRoute) {
    this.#keySpace = new KeySpace(route.keyMapping, route.only);
    this.#writers = route.versions.map((version, at) => new BatchWriter(at, version, this.#limits, this.#output));
    this.#isSampled = new Uint8Array(route.targets.length);
    this.#slotOf = this.#keySpace.mapperOf(0)!.slotOfBytes;
  }

  /** Takes the next bytes. After the last, it throws unless the snapshot was whole. The next call overwrites the batches. */
  read(chunk: Buffer, isLast: boolean, limits: BatchLimits): Findings {
    Object.assign(this.#limits, limits);
    this.#now = Date.now();
    try {
      this.#walker.push(chunk);
      if (isLast) this.#walker.end();
    } catch (error) {
      throw error instanceof UnsupportedValueError ? error.in(this.#db) : error;
    }
    if (isLast) {
      for (const writer of this.#writers) writer.end();
      this.#flushNames(1);
    }
    const findings = { ...this.#notes, batches: this.#output.lend(), sourceBatches: this.#sourceOutput.lend() };
    this.#notes = noNotes();
    return { ...findings, earliestExpiry: this.#earliestExpiry, hasOtherKeys: this.#hasOtherKeys };
  }

  select(db: number): void {
    for (const writer of this.#writers) writer.select(db);
    this.#flushNames(1);
    this.#db = db;
    this.#slotOf = this.#keySpace.mapperOf(db)?.slotOfBytes;
  }

  wants(bytes: Buffer, start: number, end: number): boolean {
    if (!this.#slotOf) return false;
    this.#notes.keysSeen++;
    const slot = this.#slotOf(bytes, start, end);
    const target = this.route.targets[slot]!;
    if (target < 0 || isReservedAt(bytes, start, end)) {
      this.#hasOtherKeys ||= !OUR_KEYS.includes(bytes.toString('latin1', start, end));
      return false;
    }
    this.#key.bytes = bytes;
    this.#key.start = start;
    this.#key.end = end;
    this.#slot = slot;
    this.#writer = this.#writers[target]!;
    return true;
  }

  plainString(bytes: Buffer, start: number, end: number, expiry: KeyHead['expiry']): void {
    this.#writer.addString(this.#key, bytes, start, end, expiry);
    this.#noteKey(expiry);
  }

  wholeValue(head: KeyHead, value: Buffer, groups: number): void {
    const writer = this.#writer;
    const hasExpiringFields = EXPIRING_HASHES.includes(head.type);
    let fieldExpiry = Infinity;
    if (!hasType(writer.version, head.type)) {
      fieldExpiry = finish(rebuildKey(new RdbReader(value), head, writer)).fieldExpiry;
    } else {
      writer.add(restoreCommand(head, value, writer.version));
      if (hasExpiringFields) fieldExpiry = earliestFieldExpiry(head, value);
    }
    this.#noteValue(head, fieldExpiry, groups, value.length);
  }

  *largeValue(head: KeyHead, reader: RdbReader): Resumable {
    const { groups, fieldExpiry } = yield* rebuildKey(reader, head, this.#writer, this.route.mayEvict);
    this.#noteValue(head, fieldExpiry, groups, 0);
  }

  #noteValue({ key, expiry }: KeyHead, fieldExpiry: number, groups: number, bytes: number): void {
    this.#writer.countKey();
    this.#noteKey(expiry);
    if (fieldExpiry < Infinity) this.#notes.expiringHashes.push([idOf({ db: this.#db, name: key }), fieldExpiry]);
    if (groups > 0) this.#notes.groupedStreams.push([idOf({ db: this.#db, name: key }), bytes]);
  }

  #noteKey(expiry: KeyHead['expiry']): void {
    const { bytes, start, end } = this.#key;
    const notes = this.#notes;
    notes.keysKept++;
    this.#deletion.add(bytes, start, end);
    this.#flushNames(NAMES_PER_COMMAND);
    if (!this.#isSampled[this.#slot] || notes.keysKept % SAMPLE_EVERY === 0) {
      notes.sample.push([this.#slot, idOf({ db: this.#db, name: bytes.subarray(start, end) })]);
    }
    this.#isSampled[this.#slot] = 1;
    if (expiry === undefined) return;
    if (expiry < this.#earliestExpiry) this.#earliestExpiry = Number(expiry);
    if (expiry < this.#now + EXPIRING_SOON_MS) this.#expiryCheck.add(bytes, start, end);
  }

  #flushNames(least: number): void {
    if (this.#deletion.count >= least || this.#deletion.length >= this.#limits.bytes)
      writeBatch(this.#sourceOutput, { kind: 'deletion', db: this.#db }, this.#deletion.lend());
    if (this.#expiryCheck.count >= least)
      writeBatch(this.#sourceOutput, { kind: 'expiry-check', db: this.#db }, this.#expiryCheck.lend());
  }
}

/** Redis stores it first. Valkey does not, so there the fields are read into a sink that keeps nothing. */
function earliestFieldExpiry(head: KeyHead, value: Buffer): number {
  const reader = new RdbReader(value);
  if (head.type !== TYPE.valkeyExpiringHash) return Number(reader.time());
  return finish(rebuildKey(reader, head, { version: Infinity, add() {}, defer() {}, release() {} })).fieldExpiry;
}
