import { reasonToDeleteMoved } from '../../decide/clean-up.ts';
import { keyCount } from '../../redis/connection.ts';
import { type DbKey, idOf, keyOfId, keysNamed, namesByDatabase } from '../../redis/db-key.ts';
import { inEachDatabase, scanKeys } from '../../redis/scan.ts';
import { GROUPED, streamStates } from '../copy/stream-state.ts';
import { KeyCopier } from '../key-copier.ts';
import type { Mover } from '../mover.ts';
import { backlogLimiter } from '../steps/catch-up.ts';
import type { Transfer } from '../transfer.ts';
import { Tracker } from './tracker.ts';

/** How many pages are being read and written while the next is scanned. */
const PAGES_IN_FLIGHT = 2;
const STREAMS_PER_QUESTION = 500;

/**
 * Moves keys with ordinary commands: it scans the source once, and copies a key again whenever that has been written.
 * It needs no fork, but learns only that a key changed and not how.
 */
export class ScanMover implements Mover {
  readonly #tracker: Tracker;
  readonly #copier: KeyCopier;

  constructor(readonly transfer: Transfer) {
    this.#tracker = new Tracker(transfer);
    this.#copier = new KeyCopier(transfer);
  }

  async copy(): Promise<void> {
    const { transfer } = this;
    const { workers, throttle, source, node } = transfer;
    await this.#tracker.start();
    workers.job.progress.enter('copy', [node]);
    const total = keyCount(await source.connection.info('keyspace'), transfer.databases);

    const inFlight: Promise<void>[] = [];
    const limitBacklog = backlogLimiter(this);
    let scanned = 0;
    try {
      for (const database of await inEachDatabase(source.connection, transfer.databases)) {
        for await (const page of scanKeys(database, () => throttle.pageSize())) {
          await throttle.turn(node);
          const sent = this.#copier.send(keysNamed(database.db, page), 'paced', (keys) =>
            transfer.showCopied((scanned += keys) / total),
          );
          inFlight.push(sent.catch((error) => workers.fail(error)));
          if (inFlight.length > PAGES_IN_FLIGHT) await inFlight.shift();
          await limitBacklog();
        }
      }
    } catch (error) {
      workers.fail(error);
    }
    await workers.all(inFlight);
    await this.copyBigKeys(transfer.slots);
  }

  catchUp(slots: readonly number[]): Promise<void> {
    return this.#copier.send(this.transfer.staleKeys.take(slots), 'paced');
  }

  copyBigKeys(slots: readonly number[]): Promise<void> {
    return this.#copier.sendBigKeys(slots, () => this.#tracker.barrier());
  }

  async findUnsettled(_keys: readonly DbKey[], read: () => Promise<void>): Promise<(key: DbKey) => boolean> {
    await read();
    await this.#tracker.barrier();
    return (key) => this.transfer.awaitsCopy(key);
  }

  async drain(slots: readonly number[], alone: boolean, isFrozen: () => boolean): Promise<Set<number>> {
    await this.#tracker.barrier();
    await this.#markChangedStreams(slots);
    return this.#copier.sendLastKeys(slots, alone, isFrozen);
  }

  endFreeze(): void {
    // A scan writes only to the slots that it is asked to, so it has nothing to stop.
  }

  async close(): Promise<DbKey[]> {
    const { keySpace, staleKeys, slots, workers } = this.transfer;
    await this.#tracker.barrier();
    this.#tracker.stop();
    const reported = staleKeys.take(slots);
    if (!reasonToDeleteMoved(workers.job.cluster, true)) return reported;
    // No outside write is to be feared here, so a name that has another slot in another database was written there.
    const hasOneSlot = ({ name }: DbKey) =>
      new Set(keySpace.databases.map((db) => keySpace.slotOf({ db, name }))).size === 1;
    return reported.filter(hasOneSlot);
  }

  /** Reading, acknowledging and claiming in a consumer group raise no invalidation, and nor does XSETID. */
  async #markChangedStreams(slots: readonly number[]): Promise<void> {
    const { transfer } = this;
    const copied = new Map(transfer.streams.entries(slots).map(([, id, { state }]) => [id, state]));
    for (const [db, names] of namesByDatabase(Array.from(copied.keys(), keyOfId))) {
      for (let from = 0; from < names.length; from += STREAMS_PER_QUESTION) {
        const some = names.slice(from, from + STREAMS_PER_QUESTION);
        const states = await streamStates(transfer.source.connection.in(db), some);
        for (const [index, key] of keysNamed(db, some).entries()) {
          const state = copied.get(idOf(key));
          if (state === GROUPED || state !== states[index]) transfer.markStale(key);
        }
      }
    }
  }
}
