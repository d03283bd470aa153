import { SLOT_COUNT, type SlotMove } from '@slotwise/placement';
import { keyText } from '@slotwise/protocol';
import { encodeWords } from '@slotwise/resp';
import { COPY_SHARE, FatalError } from '../model/migration-states.ts';
import { ReplyError } from '../redis/connection.ts';
import { readFormatVersion } from '../redis/format-version.ts';
import { keyOf, nameOf, packKeys } from '../redis/key-list.ts';
import { isReserved } from '../redis/scan.ts';
import type { Worker } from '../redis/worker.ts';
import { CopiedNames } from './copied-names.ts';
import { GIANT_STRING_BYTES, readBatch, withinBudget, writeBatch } from './copy/batch.ts';
import { storeConverted } from './copy/converted-dumps.ts';
import { copyInPieces } from './copy/pieces.ts';
import { streamStates } from './copy/stream-state.ts';
import type { AttemptWorkers } from './attempt-workers.ts';
import { KeysBySlot } from './keys-by-slot.ts';
import type { MemoryBudget } from './memory-budget.ts';
import { readsPayloadsOf } from './rdb/format.ts';
import type { OnStored } from './replica-window.ts';
import type { SpoolSpace } from './spool.ts';
import type { Throttle } from './throttle.ts';

const SAMPLE_EVERY = 50;
const DRAIN_BATCH = { keys: 500, bytes: 512 * 1024 };

/** Work in a freeze holds up clients, so it waits for nothing. */
type Urgency = 'paced' | 'frozen';

/**
 * One source's share of a pass: where its slots go, which keys need a new copy, and the means to copy keys by name.
 * Its mover lists a key in `staleKeys` whenever it cannot keep the copy up to date in another way.
 */
export class Transfer {
  readonly slots: number[];
  /** A key is taken off this list before it is read, so a write that the read missed always puts it back. */
  readonly staleKeys: KeysBySlot;
  /** Keys that have yet to go in pieces. */
  readonly bigKeys: KeysBySlot;
  /** Streams can change in ways that the source does not report. */
  readonly streams: KeysBySlot<{ state: string; bytes: number; big: boolean }>;
  /** A copied key of each slot, for comparing. */
  readonly sample = new Map<number, string>();
  /** It is false only while the mover has seen every key on the source, and all of them move. */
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
  readonly slotOf: (key: Buffer | string) => number;

  private constructor(
    readonly workers: AttemptWorkers,
    readonly throttle: Throttle,
    readonly source: Worker,
    moves: SlotMove[],
    readonly budget: MemoryBudget,
    readonly names: CopiedNames,
  ) {
    const { job } = workers;
    const { mapper } = job.published;
    this.slotOf = (key) => mapper.slotOf(key);
    this.slots = moves.flatMap(({ slots }) => slots);
    const countOwn = (all: SlotMove[]) =>
      all.reduce((sum, move) => sum + (move.from === source.node ? move.slots.length : 0), 0);
    this.#plannedSlots = countOwn(job.moves);
    this.#earlierSlots = this.#plannedSlots - countOwn(job.remainingMoves());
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
  markStale(key: Buffer): void {
    const slot = this.slotOf(key);
    if (this.#targets[slot]) this.staleKeys.set(slot, key, true);
  }

  awaitsCopy(key: Buffer, slot = this.slotOf(key)): boolean {
    return this.staleKeys.has(slot, key) || this.bigKeys.has(slot, key);
  }

  /** Sorts keys by their target, and drops those that do not move. */
  byTarget(keys: readonly Buffer[]): Map<Worker, Buffer[]> {
    const sorted = new Map<Worker, Buffer[]>();
    for (const key of keys) {
      const target = this.#targets[this.slotOf(key)];
      if (!target || isReserved(key)) continue;
      if (!sorted.get(target)?.push(key)) sorted.set(target, [key]);
    }
    return sorted;
  }

  /**
   * Copies those of these keys that move, or lists them in `bigKeys`. Several calls may run at once. `onDone` hears how
   * many more of the keys have been dealt with.
   */
  async send(keys: readonly Buffer[], urgency: Urgency, onDone?: (keys: number) => void): Promise<void> {
    const moving = [...this.byTarget(keys)];
    const keysPerMoving = keys.length / moving.reduce((sum, [, its]) => sum + its.length, 0);
    if (moving.length === 0) onDone?.(keys.length);
    const onRead = (count: number) => onDone?.(count * keysPerMoving);
    await this.workers.all(moving.map(([target, its]) => this.#relay(target, its, urgency, onRead)));
  }

  async #relay(target: Worker, keys: Buffer[], urgency: Urgency, onRead: (keys: number) => void): Promise<void> {
    const { progress } = this.workers.job;
    const { throttle } = this;
    const version = this.versionOf(target);
    const dumpsApart = !readsPayloadsOf(version, this.versionOf(this.source));
    const mayEvict = this.workers.job.cluster.purpose === 'cache';
    let lastWrite: Promise<void> | undefined;
    for (let done = 0; done < keys.length;) {
      if (urgency === 'paced') await throttle.turn(this.node);
      const limit = urgency === 'paced' ? { keys: throttle.pageSize(), bytes: throttle.batchBytes() } : DRAIN_BATCH;
      const asked = withinBudget(keys.slice(done, done + Math.min(limit.keys, 2 * this.#fitted)), limit.bytes);
      const onStored = urgency === 'paced' ? await throttle.roomOn(target.node, limit.bytes) : undefined;
      const batch = await readBatch(this.source.connection, packKeys(asked), limit.bytes, {
        wary: this.#hasGiantString,
        dumpsApart,
      });
      const bytes = batch.dumps.reduce((sum, [, , payload]) => sum + payload.length, batch.blob.length);
      // Nothing is awaited between a read's reply and its write. Both connections keep order, so of two reads of one
      // key, the later is also written later.
      const write = Promise.all([
        writeBatch(this.source.connection, target.connection, batch, mayEvict),
        batch.dumps.length > 0 ? storeConverted(target.connection, version, batch.dumps) : 0,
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

      if (batch.covered > 0) this.names.add(encodeWords(['UNLINK', ...asked.slice(0, batch.covered)]));
      for (let at = 0; at < batch.covered; at += SAMPLE_EVERY)
        this.sample.set(this.slotOf(asked[at]!), nameOf(asked[at]!));
      for (const at of batch.big) this.bigKeys.set(this.slotOf(asked[at]!), asked[at]!, true);
      for (const { position, state, bytes } of batch.streams) {
        this.streams.set(this.slotOf(asked[position]!), asked[position]!, { state, bytes, big: false });
      }
      await lastWrite;
      lastWrite = write;
    }
    await lastWrite;
    this.workers.signal.throwIfAborted();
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
    for (const [slot, name] of this.bigKeys.entries(slots)) {
      const key = keyOf(name);
      const [state] = await streamStates(this.source.connection, [key]);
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
      const stored = await copyInPieces(
        this.source.connection,
        this.targetOf(slot).connection,
        key,
        mayEvict,
        between,
      ).catch(async (error) => {
        if (!(error instanceof ReplyError)) throw error;
        // A key that is replaced midway can make a piece fail.
        await barrier?.();
        if (barrier && this.staleKeys.has(slot, key)) return false;
        if (!/Unknown \w* ?command|payload version|Bad data format/i.test(error.reply)) throw error;
        throw new FatalError(`Node ${this.targetOf(slot).node} cannot hold the key ${keyText(key)}: ${error.reply}`);
      });
      onStored?.();
      if (isFrozen && !isFrozen()) return;
      this.bigKeys.delete(slot, name);
      if (!stored) continue;
      progress.count(this.node, { keysRead: 1, keysStored: 1 });
      this.sample.set(slot, name);
    }
  }
}
