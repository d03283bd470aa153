import { SLOT_COUNT, type SlotMove } from '@slotwise/placement';
import { ReplyError } from '../redis/connection.ts';
import { keyOf, nameOf, packKeys } from '../redis/key-list.ts';
import { isReserved } from '../redis/scan.ts';
import type { Worker } from '../redis/worker.ts';
import type { Allowance } from './allowance.ts';
import { GIANT_STRING_BYTES, readBatch, withinBudget, writeBatch } from './copy/batch.ts';
import { copyInPieces } from './copy/pieces.ts';
import { streamStates } from './copy/stream-state.ts';
import type { Crew } from './crew.ts';
import { KeysBySlot } from './keys-by-slot.ts';
import type { Throttle } from './throttle.ts';
import { Tracker } from './tracker.ts';
import { FatalError } from './transitions.ts';

const SAMPLE_EVERY = 50;
const DRAIN_BATCH = { keys: 500, bytes: 512 * 1024 };

/** Work in a freeze holds up clients, so it waits for nothing. */
export type Urgency = 'paced' | 'frozen';

/**
 * One source's share of a pass. Every key of its slots is at all times either the same on its target, or listed in
 * `tracker` or `bigKeys`, or still ahead of the scan; `streams` adds what changes without notice.
 */
export class Transfer {
  readonly slots: number[];
  readonly tracker: Tracker;
  /** Keys that have yet to go in pieces. */
  readonly bigKeys: KeysBySlot<true>;
  readonly streams: KeysBySlot<{ state: string; bytes: number; big: boolean }>;
  /** A copied key of each slot, for comparing. */
  readonly sample = new Map<number, string>();
  /** Every key sent, packed, while they are few enough to keep. */
  names: Buffer[] | undefined = [];
  /** How many keys the last batch had room for, if not for all that were asked. */
  #fitted = Infinity;
  /** Whether the source is known to hold a string so long that reading it whole would stall it. */
  #hasGiantString: boolean;
  readonly #targets = new Array<Worker | undefined>(SLOT_COUNT).fill(undefined);
  readonly slotOf: (key: Buffer) => number;

  private constructor(
    readonly crew: Crew,
    readonly throttle: Throttle,
    readonly source: Worker,
    moves: SlotMove[],
    private readonly allowance: Allowance,
  ) {
    const { job } = crew;
    const { mapper } = job.core.publisher.current(job.name);
    this.slotOf = (key) => mapper.slotOf(key);
    this.slots = moves.flatMap(({ slots }) => slots);
    const movingSlot = (key: Buffer) => {
      const slot = mapper.slotOf(key);
      return this.#targets[slot] ? slot : -1;
    };
    this.tracker = new Tracker(crew, source, movingSlot, allowance);
    this.bigKeys = new KeysBySlot(allowance);
    this.streams = new KeysBySlot(allowance);
    this.#hasGiantString = job.plan.view.biggestKeys.some(
      ({ node, type, bytes }) => node === source.node && type === 'string' && bytes > GIANT_STRING_BYTES,
    );
  }

  static async begin(crew: Crew, throttle: Throttle, moves: SlotMove[], allowance: Allowance): Promise<Transfer> {
    const transfer = new Transfer(crew, throttle, (await crew.hand(moves[0]!.from)).worker, moves, allowance);
    for (const { to, slots } of moves) {
      const { worker } = await crew.hand(to);
      for (const slot of slots) transfer.#targets[slot] = worker;
    }
    await transfer.tracker.start();
    return transfer;
  }

  get node(): string {
    return this.source.node;
  }

  targetOf(slot: number): Worker {
    return this.#targets[slot]!;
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

  /** Copies those of these keys that move, or lists them in `bigKeys`. Several calls may run at once. */
  async send(keys: readonly Buffer[], urgency: Urgency): Promise<void> {
    await this.crew.all(Array.from(this.byTarget(keys), ([target, its]) => this.#relay(target, its, urgency)));
  }

  async #relay(target: Worker, keys: Buffer[], urgency: Urgency): Promise<void> {
    const { progress, record } = this.crew.job;
    const { throttle } = this;
    let lastWrite: Promise<void> | undefined;
    for (let done = 0; done < keys.length;) {
      if (urgency === 'paced') await throttle.turn(this.node);
      const limit = urgency === 'paced' ? { keys: throttle.pageSize(), bytes: throttle.batchBytes() } : DRAIN_BATCH;
      const asked = withinBudget(keys.slice(done, done + Math.min(limit.keys, 2 * this.#fitted)), limit.bytes);
      const packed = packKeys(asked);
      const batch = await readBatch(this.source.connection, packed, limit.bytes, this.#hasGiantString);
      // Nothing is awaited between a read's reply and its write. Both connections keep order, so of two reads of one
      // key, the later is also written later.
      const write = writeBatch(target.connection, batch)
        .then((stored) => {
          record.report.verified.keysRead += batch.values;
          record.report.verified.keysStored += stored;
          if (stored === batch.values) return progress.copied(this.node, stored, batch.blob.length);
          throw new FatalError(`Node ${target.node} stored ${stored} of ${batch.values} keys read from ${this.node}.`);
        })
        .catch((error) => this.crew.fail(error));
      this.#hasGiantString ||= batch.longestString > GIANT_STRING_BYTES;
      throttle.spend(batch.blob.length);
      done += batch.covered;
      this.#fitted = batch.covered < asked.length ? batch.covered : 2 * this.#fitted;

      this.#keepNames(batch.covered === asked.length ? packed : packKeys(asked.slice(0, batch.covered)));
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
    this.crew.signal.throwIfAborted();
  }

  #keepNames(packed: Buffer): void {
    if (this.names && !this.allowance.keepsNames(packed.length)) this.names = undefined;
    this.names?.push(packed);
  }

  /** Copies the big keys of these slots. No `send` may run meanwhile. One that changes on the way stays for later. */
  async sendBigKeys(slots: readonly number[], urgency: Urgency, wanted = () => true): Promise<void> {
    const { progress, record } = this.crew.job;
    // An eviction on a store's target fails the commit.
    const mayEvict = this.crew.job.cluster.purpose === 'cache';
    for (const [slot, name] of this.bigKeys.entries(slots)) {
      const key = keyOf(name);
      const [state] = await streamStates(this.source.connection, [key]);
      if (state) this.streams.set(slot, key, { state, bytes: 0, big: true });
      const between = async (bytes: number) => {
        progress.copied(this.node, 0, bytes);
        this.throttle.spend(bytes);
        if (urgency === 'frozen') return wanted();
        await this.throttle.turn(this.node);
        return !this.tracker.has(key);
      };
      const stored = await copyInPieces(
        this.source.connection,
        this.targetOf(slot).connection,
        key,
        mayEvict,
        between,
      ).catch(async (error) => {
        // A key that is replaced midway can make a piece fail.
        if (error instanceof ReplyError && urgency === 'paced') await this.tracker.barrier();
        if (error instanceof ReplyError && urgency === 'paced' && this.tracker.has(key)) return false;
        throw error;
      });
      if (!wanted()) return;
      this.bigKeys.delete(slot, name);
      if (!stored) continue;
      progress.copied(this.node, 1, 0);
      record.report.verified.keysRead++;
      record.report.verified.keysStored++;
      this.sample.set(slot, name);
    }
  }
}
