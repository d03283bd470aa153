import { encodeWords } from '@slotwise/resp';
import { FatalError } from '../model/migration-states.ts';
import { ReplyError } from '../redis/connection.ts';
import { type DbKey, describeKey, idOf, keyOfId } from '../redis/db-key.ts';
import { packKeys } from '../redis/key-list.ts';
import { type Batch, GIANT_STRING_BYTES, readBatch, withinBudget, writeBatch } from './copy/batch.ts';
import { storeConverted } from './copy/converted-dumps.ts';
import { copyInPieces } from './copy/pieces.ts';
import { streamStates } from './copy/stream-state.ts';
import { readsPayloadsOf } from './rdb/format.ts';
import type { OnStored } from './replica-window.ts';
import type { Shipment, Transfer } from './transfer.ts';

const SAMPLE_EVERY = 50;
const DRAIN_BATCH = { keys: 500, bytes: 512 * 1024 };

/** Work in a freeze holds up clients, so it waits for nothing. */
type Urgency = 'paced' | 'frozen';

/** Copies a transfer's keys by name: small ones in batches, and big ones in pieces. */
export class KeyCopier {
  /** Whether a key that was read by name had a type outside `CORE_TYPES`. */
  hasModuleKeys = false;
  /** How many keys the last batch had room for, if not for all that were asked. */
  #fitted = Infinity;
  /** Whether the source is known to hold a string so long that reading it whole would stall it. */
  #hasGiantString: boolean;

  constructor(private readonly transfer: Transfer) {
    this.#hasGiantString = transfer.workers.job.plan.view.biggestKeys.some(
      ({ node, type, bytes }) => node === transfer.node && type === 'string' && bytes > GIANT_STRING_BYTES,
    );
  }

  /**
   * Copies those of these keys that move, or lists them in `bigKeys`. Several calls may run at once. `onDone` hears how
   * many more of the keys have been dealt with.
   */
  async send(keys: readonly DbKey[], urgency: Urgency, onDone?: (keys: number) => void): Promise<void> {
    const { transfer } = this;
    const moving = transfer.shipmentsOf(keys);
    const keysPerMoving = keys.length / moving.reduce((sum, { names }) => sum + names.length, 0);
    if (moving.length === 0) onDone?.(keys.length);
    const onRead = (count: number) => onDone?.(count * keysPerMoving);
    await transfer.workers.all(moving.map((shipment) => this.#relay(shipment, urgency, onRead)));
  }

  async #relay({ target, db, names }: Shipment, urgency: Urgency, onRead: (keys: number) => void): Promise<void> {
    const { transfer } = this;
    const { workers, throttle } = transfer;
    const { cluster, progress } = workers.job;
    const [from, to] = [transfer.source.connection.in(db), target.connection.in(db)];
    const version = transfer.versionOf(target);
    const dumpsApart = !readsPayloadsOf(version, transfer.versionOf(transfer.source));
    const mayEvict = cluster.purpose === 'cache';
    let lastWrite: Promise<void> | undefined;
    for (let done = 0; done < names.length;) {
      if (urgency === 'paced') await throttle.turn(transfer.node);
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
          progress.count(transfer.node, { keysRead: batch.values, keysStored: stored, bytes });
          if (stored === batch.values) return;
          throw new FatalError(
            `Node ${target.node} stored ${stored} of ${batch.values} keys read from ${transfer.node}.`,
          );
        })
        .catch((error) => workers.fail(error));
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
    workers.signal.throwIfAborted();
  }

  #noteRead(db: number, asked: Buffer[], { covered, big, streams }: Batch): void {
    const { transfer } = this;
    const keyAt = (at: number): DbKey => ({ db, name: asked[at]! });
    if (covered > 0) transfer.names.add(db, encodeWords(['UNLINK', ...asked.slice(0, covered)]));
    for (let at = 0; at < covered; at += SAMPLE_EVERY) transfer.sample.add(transfer.slotOf(keyAt(at)), idOf(keyAt(at)));
    for (const key of big.map(keyAt)) transfer.bigKeys.set(transfer.slotOf(key), key, true);
    for (const { position, state, bytes } of streams) {
      transfer.streams.set(transfer.slotOf(keyAt(position)), keyAt(position), { state, bytes, big: false });
    }
  }

  /** Copies the stale keys of frozen slots, and answers as `Mover.drain`. */
  async sendLastKeys(slots: readonly number[], alone: boolean, isFrozen: () => boolean): Promise<Set<number>> {
    const { transfer } = this;
    await this.send(transfer.staleKeys.take(slots), 'frozen');
    if (alone) await this.#sendInPieces(slots, { isFrozen });
    return new Set(transfer.bigKeys.entries(slots).map(([slot]) => slot));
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
    const { transfer } = this;
    const { cluster, progress } = transfer.workers.job;
    // An eviction on a store's target fails the commit.
    const mayEvict = cluster.purpose === 'cache';
    for (const [slot, id] of transfer.bigKeys.entries(slots)) {
      const key = keyOfId(id);
      const [from, to] = [transfer.source.connection.in(key.db), transfer.targetOf(slot).connection.in(key.db)];
      const [state] = await streamStates(from, [key.name]);
      if (state) transfer.streams.set(slot, key, { state, bytes: 0, big: true });
      let onStored: OnStored | undefined;
      const between = async (bytes: number) => {
        onStored?.();
        progress.count(transfer.node, { bytes });
        transfer.throttle.spend(bytes);
        if (isFrozen) return isFrozen();
        await transfer.throttle.turn(transfer.node);
        onStored = await transfer.throttle.roomOn(transfer.targetOf(slot).node, bytes);
        return !transfer.staleKeys.has(slot, key);
      };
      const stored = await copyInPieces(from, to, key.name, mayEvict, between).catch(async (error) => {
        if (!(error instanceof ReplyError)) throw error;
        // A key that is replaced midway can make a piece fail.
        await barrier?.();
        if (barrier && transfer.staleKeys.has(slot, key)) return false;
        if (!/Unknown \w* ?command|payload version|Bad data format/i.test(error.reply)) throw error;
        throw new FatalError(`Node ${to.node} cannot hold the key ${describeKey(key)}: ${error.reply}`);
      });
      onStored?.();
      if (isFrozen && !isFrozen()) return;
      transfer.bigKeys.delete(slot, id);
      if (!stored) continue;
      progress.count(transfer.node, { keysRead: 1, keysStored: 1 });
      transfer.sample.add(slot, id);
    }
  }
}
