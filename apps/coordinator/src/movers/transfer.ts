import { databasesRemapped, SLOT_COUNT, type SlotMove } from '@slotwise/placement';
import { encodeWords } from '@slotwise/resp';
import { formerSlotOf } from '../decide/leftovers.ts';
import { COPY_SHARE, FatalError } from '../model/migration-states.ts';
import { ReplyError } from '../redis/connection.ts';
import { type DbKey, describeKey, idOf, keyOfId, namesByDatabase } from '../redis/db-key.ts';
import { readFormatVersion } from '../redis/format-version.ts';
import { packKeys } from '../redis/key-list.ts';
import { isReserved } from '../redis/scan.ts';
import type { Worker } from '../redis/worker.ts';
import { CopiedNames } from './copied-names.ts';
import { type Batch, GIANT_STRING_BYTES, readBatch, withinBudget, writeBatch } from './copy/batch.ts';
import { storeConverted } from './copy/converted-dumps.ts';
import { copyInPieces } from './copy/pieces.ts';
import { streamStates } from './copy/stream-state.ts';
import type { AttemptWorkers } from './attempt-workers.ts';
import { databasesWithSlots, KeySpace } from './key-space.ts';
import { KeysBySlot } from './keys-by-slot.ts';
import type { MemoryBudget } from './memory-budget.ts';
import { readsPayloadsOf } from './rdb/format.ts';
import type { OnStored } from './replica-window.ts';
import { Sample } from './sample.ts';
import type { SpoolSpace } from './spool.ts';
import type { Throttle } from './throttle.ts';

const SAMPLE_EVERY = 50;
const DRAIN_BATCH = { keys: 500, bytes: 512 * 1024 };

/** Work in a freeze holds up clients, so it waits for nothing. */
type Urgency = 'paced' | 'frozen';

/** Keys of one database that go to one target. */
interface Shipment {
  target: Worker;
  db: number;
  names: Buffer[];
}

/**
 * One source's share of a pass: where its slots go, which keys need a new copy, and the means to copy keys by name.
 * Its mover lists a key in `staleKeys` whenever it cannot keep the copy up to date in another way.
 */
export class Transfer {
  readonly slots: number[];
  /** Both movers learn from this alone which databases there are, and which slot a key has. */
  readonly keySpace: KeySpace;
  /** The databases in which keys may move. */
  readonly databases: number[];
  /** A key is taken off this list before it is read, so a write that the read missed always puts it back. */
  readonly staleKeys: KeysBySlot;
  /** Keys that have yet to go in pieces. */
  readonly bigKeys: KeysBySlot;
  /** Streams can change in ways that the source does not report. */
  readonly streams: KeysBySlot<{ state: string; bytes: number; big: boolean }>;
  readonly sample: Sample;
  /** It is false only while the mover has seen every key in the source's listed databases, and all of them move. */
  sourceHasOtherKeys = true;
  /** Whether a key that was read by name had a type outside `CORE_TYPES`. */
  hasModuleKeys = false;
  /** How many keys the last batch had room for, if not for all that were asked. */
  #fitted = Infinity;
  /** Whether the source is known to hold a string so long that reading it whole would stall it. */
  #hasGiantString: boolean;
  readonly #targets = new Array<Worker | undefined>(SLOT_COUNT).fill(undefined);
  readonly #versions = new Map<Worker, number>();
  readonly #plannedSlots: number;
  /** How many of the planned slots earlier passes have moved. */
  readonly #earlierSlots: number;

  private constructor(
    readonly workers: AttemptWorkers,
    readonly throttle: Throttle,
    readonly source: Worker,
    moves: SlotMove[],
    readonly budget: MemoryBudget,
    readonly names: CopiedNames,
  ) {
    const { job } = workers;
    this.slots = moves.flatMap(({ slots }) => slots);
    this.keySpace = new KeySpace(job.remap?.after ?? job.cluster.keyMapping, formerSlotOf(job.plan));
    this.databases = job.remap
      ? databasesRemapped(job.remap)
      : databasesWithSlots(this.keySpace.mapping, (slot) => this.slots.includes(slot));
    this.sample = new Sample(this.databases);
    const countOwn = (all: SlotMove[]) =>
      all.reduce((sum, move) => sum + (move.from === source.node ? move.slots.length : 0), 0);
    this.#plannedSlots = job.remap ? this.slots.length : countOwn(job.moves);
    this.#earlierSlots = countOwn(job.moves) - countOwn(job.remainingMoves());
    this.staleKeys = new KeysBySlot(budget);
    this.bigKeys = new KeysBySlot(budget);
    this.streams = new KeysBySlot(budget);
    this.#hasGiantString = job.plan.view.biggestKeys.some(
      ({ node, type, bytes }) => node === source.node && type === 'string' && bytes > GIANT_STRING_BYTES,
    );
  }

  static async begin(
    workers: AttemptWorkers,
    throttle: Throttle,
    moves: SlotMove[],
    budget: MemoryBudget,
    space: SpoolSpace,
  ): Promise<Transfer> {
    const names = new CopiedNames(space, workers.signal);
    const transfer = new Transfer(workers, throttle, await workers.workerOf(moves[0]!.from), moves, budget, names);
    for (const { to, slots } of moves) {
      const worker = await workers.workerOf(to);
      for (const slot of slots) transfer.#targets[slot] = worker;
    }
    const ends = new Set([transfer.source, ...transfer.#targets.filter((target) => target !== undefined)]);
    await workers.all(
      Array.from(ends, async (end) => transfer.#versions.set(end, await readFormatVersion(end.connection))),
    );
    return transfer;
  }

  get node(): string {
    return this.source.node;
  }

  slotOf(key: DbKey): number {
    return this.keySpace.slotOf(key);
  }

  targetOf(slot: number): Worker {
    return this.#targets[slot]!;
  }

  /** The format version of the source or of a target. */
  versionOf(end: Worker): number {
    return this.#versions.get(end)!;
  }

  /** Shows what share of this pass's first copy is done. */
  showCopied(share: number): void {
    const slots = this.#earlierSlots + this.slots.length * Math.min(1, share || 0);
    this.workers.job.progress.show(this.node, { progress: (COPY_SHARE * slots) / this.#plannedSlots });
  }

  /** Lists a key for a new copy, if it moves. */
  markStale(key: DbKey): void {
    const slot = this.slotOf(key);
    if (this.#targets[slot]) this.staleKeys.set(slot, key, true);
  }

  /** Lists a name that was written in an unknown database. */
  noteWrite(name: Buffer): void {
    for (const db of this.databases) this.markStale({ db, name });
  }

  awaitsCopy(key: DbKey, slot = this.slotOf(key)): boolean {
    return this.staleKeys.has(slot, key) || this.bigKeys.has(slot, key);
  }

  /** Sorts keys by their database and their target, and drops those that do not move. */
  shipmentsOf(keys: readonly DbKey[]): Shipment[] {
    return [...namesByDatabase(keys)].flatMap(([db, all]) => {
      const { slotOf } = this.keySpace.mapperOf(db)!;
      const sorted = new Map<Worker, Buffer[]>();
      for (const name of all) {
        const target = this.#targets[slotOf(name)];
        if (!target || isReserved(name)) continue;
        if (!sorted.get(target)?.push(name)) sorted.set(target, [name]);
      }
      return Array.from(sorted, ([target, names]) => ({ target, db, names }));
    });
  }

  /**
   * Copies those of these keys that move, or lists them in `bigKeys`. Several calls may run at once. `onDone` hears how
   * many more of the keys have been dealt with.
   */
  async send(keys: readonly DbKey[], urgency: Urgency, onDone?: (keys: number) => void): Promise<void> {
    const moving = this.shipmentsOf(keys);
    const keysPerMoving = keys.length / moving.reduce((sum, { names }) => sum + names.length, 0);
    if (moving.length === 0) onDone?.(keys.length);
    const onRead = (count: number) => onDone?.(count * keysPerMoving);
    await this.workers.all(moving.map((shipment) => this.#relay(shipment, urgency, onRead)));
  }

  async #relay({ target, db, names }: Shipment, urgency: Urgency, onRead: (keys: number) => void): Promise<void> {
    const { progress } = this.workers.job;
    const { throttle } = this;
    const [from, to] = [this.source.connection.in(db), target.connection.in(db)];
    const version = this.versionOf(target);
    const dumpsApart = !readsPayloadsOf(version, this.versionOf(this.source));
    const mayEvict = this.workers.job.cluster.purpose === 'cache';
    let lastWrite: Promise<void> | undefined;
    for (let done = 0; done < names.length;) {
      if (urgency === 'paced') await throttle.turn(this.node);
      const limit = urgency === 'paced' ? { keys: throttle.pageSize(), bytes: throttle.batchBytes() } : DRAIN_BATCH;
      const asked = withinBudget(names.slice(done, done + Math.min(limit.keys, 2 * this.#fitted)), limit.bytes);
      const onStored = urgency === 'paced' ? await throttle.roomOn(target.node, limit.bytes) : undefined;
      const batch = await readBatch(from, packKeys(asked), limit.bytes, {
        wary: this.#hasGiantString,
        dumpsApart,
      });
      const bytes = batch.dumps.reduce((sum, [, , payload]) => sum + payload.length, batch.blob.length);
      // Nothing is awaited between a read's reply and its write. Both connections keep order, so of two reads of one
      // key, the later is also written later.
      const write = Promise.all([
        writeBatch(from, to, batch, mayEvict),
        batch.dumps.length > 0 ? storeConverted(to, version, batch.dumps) : 0,
      ])
        .then(([direct, converted]) => {
          onStored?.(bytes);
          const stored = direct + converted;
          progress.count(this.node, { keysRead: batch.values, keysStored: stored, bytes });
          if (stored === batch.values) return;
          throw new FatalError(`Node ${target.node} stored ${stored} of ${batch.values} keys read from ${this.node}.`);
        })
        .catch((error) => this.workers.fail(error));
      this.#hasGiantString ||= batch.longestString > GIANT_STRING_BYTES;
      this.hasModuleKeys ||= batch.hasModuleKeys;
      throttle.spend(bytes);
      done += batch.covered;
      onRead(batch.covered);
      this.#fitted = batch.covered < asked.length ? batch.covered : 2 * this.#fitted;

      this.#noteRead(db, asked, batch);
      await lastWrite;
      lastWrite = write;
    }
    await lastWrite;
    this.workers.signal.throwIfAborted();
  }

  #noteRead(db: number, asked: Buffer[], { covered, big, streams }: Batch): void {
    const keyAt = (at: number): DbKey => ({ db, name: asked[at]! });
    if (covered > 0) this.names.add(db, encodeWords(['UNLINK', ...asked.slice(0, covered)]));
    for (let at = 0; at < covered; at += SAMPLE_EVERY) this.sample.add(this.slotOf(keyAt(at)), idOf(keyAt(at)));
    for (const key of big.map(keyAt)) this.bigKeys.set(this.slotOf(key), key, true);
    for (const { position, state, bytes } of streams) {
      this.streams.set(this.slotOf(keyAt(position)), keyAt(position), { state, bytes, big: false });
    }
  }

  /** Copies the stale keys of frozen slots, and answers as `Mover.drain`. */
  async sendLastKeys(slots: readonly number[], alone: boolean, isFrozen: () => boolean): Promise<Set<number>> {
    await this.send(this.staleKeys.take(slots), 'frozen');
    if (alone) await this.#sendInPieces(slots, { isFrozen });
    return new Set(this.bigKeys.entries(slots).map(([slot]) => slot));
  }

  /**
   * Copies the big keys of these slots. No `send` may run meanwhile. One that changes on the way stays for later.
   * `barrier` resolves once `staleKeys` shows every write so far.
   */
  sendBigKeys(slots: readonly number[], barrier: () => Promise<void>): Promise<void> {
    return this.#sendInPieces(slots, { barrier });
  }

  async #sendInPieces(
    slots: readonly number[],
    { isFrozen, barrier }: { isFrozen?: () => boolean; barrier?: () => Promise<void> },
  ): Promise<void> {
    const { progress } = this.workers.job;
    // An eviction on a store's target fails the commit.
    const mayEvict = this.workers.job.cluster.purpose === 'cache';
    for (const [slot, id] of this.bigKeys.entries(slots)) {
      const key = keyOfId(id);
      const [from, to] = [this.source.connection.in(key.db), this.targetOf(slot).connection.in(key.db)];
      const [state] = await streamStates(from, [key.name]);
      if (state) this.streams.set(slot, key, { state, bytes: 0, big: true });
      let onStored: OnStored | undefined;
      const between = async (bytes: number) => {
        onStored?.();
        progress.count(this.node, { bytes });
        this.throttle.spend(bytes);
        if (isFrozen) return isFrozen();
        await this.throttle.turn(this.node);
        onStored = await this.throttle.roomOn(this.targetOf(slot).node, bytes);
        return !this.staleKeys.has(slot, key);
      };
      const stored = await copyInPieces(from, to, key.name, mayEvict, between).catch(async (error) => {
        if (!(error instanceof ReplyError)) throw error;
        // A key that is replaced midway can make a piece fail.
        await barrier?.();
        if (barrier && this.staleKeys.has(slot, key)) return false;
        if (!/Unknown \w* ?command|payload version|Bad data format/i.test(error.reply)) throw error;
        throw new FatalError(`Node ${to.node} cannot hold the key ${describeKey(key)}: ${error.reply}`);
      });
      onStored?.();
      if (isFrozen && !isFrozen()) return;
      this.bigKeys.delete(slot, id);
      if (!stored) continue;
      progress.count(this.node, { keysRead: 1, keysStored: 1 });
      this.sample.add(slot, id);
    }
  }
}
