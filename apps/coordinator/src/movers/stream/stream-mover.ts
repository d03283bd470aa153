import { megabytes } from '../../model/figures.ts';
import { sleep } from '../../model/runtime.ts';
import { systemRuntime } from '../../model/system-runtime.ts';
import { type DbKey, idOf, keyOfId } from '../../redis/db-key.ts';
import { writeMarker } from '../../redis/marker.ts';
import { ReplicationLink } from '../../redis/replication-link.ts';
import { KeyCopier } from '../key-copier.ts';
import type { Mover } from '../mover.ts';
import { ModuleValueError } from '../rdb/errors.ts';
import { hasFieldExpiries } from '../rdb/format.ts';
import type { Transfer } from '../transfer.ts';
import { Expiries } from './expiries.ts';
import { judgeFailure, ScanInsteadError } from './fallback.ts';
import { SnapshotLoader } from './load-snapshot.ts';
import { ReplayLedger } from './replay-ledger.ts';
import { Replay } from './replay.ts';
import type { SnapshotThread } from './snapshot-thread.ts';
import { Spool, type SpoolSpace } from '../spool.ts';
import { syncGroups } from './sync-groups.ts';
import { WriteRouter } from './write-router.ts';

/** A backlog this small is replayed in a millisecond or two. */
const CAUGHT_UP_BYTES = 32 * 1024;
/** A backlog that stays above this would keep a freeze going for a tenth of a second or more. */
const HOPELESS_BYTES = 4 * 1024 * 1024;
const MOST_FRUITLESS_ROUNDS = 3;
const WATCH_FORK_EVERY_MS = 200;

/** What the stream movers of one attempt share. */
export interface StreamResources {
  thread: SnapshotThread;
  space: SpoolSpace;
}

/**
 * Moves keys as a replica gets them: from a snapshot that a fork of the source writes, and then by replaying the source's
 * writes. The source's own thread reads no key for it, and a big key that is being written is never copied twice.
 */
export class StreamMover implements Mover {
  readonly #spools: Record<'batches' | 'deferred' | 'commands', Spool>;
  readonly #router: WriteRouter;
  readonly #expiries: Expiries;
  readonly #ledger: ReplayLedger;
  readonly #replay: Replay;
  readonly #copier: KeyCopier;
  #link: ReplicationLink | undefined;
  #isClosed = false;
  /** The keys that the present freeze copies by name. */
  #drained: [slot: number, id: string, ...unknown[]][] = [];

  constructor(
    readonly transfer: Transfer,
    private readonly resources: StreamResources,
  ) {
    const { space } = resources;
    this.#spools = { batches: new Spool(space), deferred: new Spool(space), commands: new Spool(space) };
    this.#router = new WriteRouter(transfer);
    this.#expiries = new Expiries(transfer.budget);
    this.#ledger = new ReplayLedger(transfer, this.#expiries, hasFieldExpiries(transfer.versionOf(transfer.source)));
    this.#replay = new Replay(transfer, this.#router, this.#ledger, this.#spools.commands);
    this.#copier = new KeyCopier(transfer);
    transfer.workers.signal.addEventListener('abort', () => this.#release());
  }

  async copy(): Promise<void> {
    const { transfer } = this;
    const { workers, source, throttle } = transfer;
    const { targets, positions } = this.#router;
    const mayEvict = workers.job.cluster.purpose === 'cache';
    const versions = targets.map((target) => transfer.versionOf(target));
    const { mapping: keyMapping, only } = transfer.keySpace;
    const route = { keyMapping, only, targets: positions, versions, mayEvict };
    const loader = new SnapshotLoader(transfer, this.#expiries, this.#spools);

    const receive = async () => {
      await throttle.obeyControls(transfer.node);
      const wait = () =>
        workers.job.progress.waiting(`node ${transfer.node} to finish saving`, sleep(systemRuntime, 50), transfer.node);
      const link = (this.#link = await ReplicationLink.open(source, wait));
      workers.job.progress.enter('copy', [transfer.node]);
      await writeMarker(source.connection, 'linked');
      const forkEnded = new AbortController();
      void this.#guarded(this.#watchFork(forkEnded.signal));
      await loader.receive(link.snapshot(), this.resources.thread, route).finally(() => forkEnded.abort());
      void this.#guarded(this.#replay.receive(link.commands()));
    };
    await workers.all([
      this.#guarded(receive()),
      this.#guarded(loader.store(targets)),
      this.#router.listCommandsOfTargets(),
    ]);
    void this.#guarded(this.#replay.run());
  }

  async catchUp(slots: readonly number[]): Promise<void> {
    const { transfer } = this;
    await this.#shrinkBacklog();
    if (transfer.staleKeys.count(slots) === 0) return;
    const keys = transfer.staleKeys.take(slots);
    await this.#copyByName(keys.map(idOf), () => this.#copier.send(keys, 'paced'));
  }

  async copyBigKeys(slots: readonly number[]): Promise<void> {
    const ids = this.transfer.bigKeys.entries(slots).map(([, id]) => id);
    if (ids.length > 0)
      await this.#copyByName(ids, () => this.#copier.sendBigKeys(slots, () => this.#replay.barrier()));
  }

  async findUnsettled(keys: readonly DbKey[], read: () => Promise<void>): Promise<(key: DbKey) => boolean> {
    const written = (this.#ledger.beingCompared = new Map(keys.map((key) => [idOf(key), false])));
    await this.#replay.barrier();
    await read();
    await this.#replay.barrier();
    this.#ledger.beingCompared = new Map();
    return (key) => written.get(idOf(key))! || this.transfer.awaitsCopy(key);
  }

  async drain(slots: readonly number[], alone: boolean, isFrozen: () => boolean): Promise<Set<number>> {
    const { transfer } = this;
    await this.#replay.halt();
    await syncGroups(transfer, slots);
    this.#drained = [...transfer.staleKeys.entries(slots), ...transfer.bigKeys.entries(slots)];
    return this.#copier.sendLastKeys(slots, alone, isFrozen);
  }

  endFreeze(committed: readonly number[]): void {
    this.#router.handOver(committed);
    // Once a freeze is undone, these copies may hold writes that have yet to be replayed.
    const handedOver = new Set(committed);
    for (const [slot, id] of this.#drained.splice(0)) if (!handedOver.has(slot)) this.transfer.markStale(keyOfId(id));
    this.#ledger.flushNames();
    this.#replay.resume();
  }

  async close(): Promise<DbKey[]> {
    await this.#replay.barrier();
    this.#release();
    return this.transfer.staleKeys.take(this.transfer.slots);
  }

  /**
   * The first barrier lets earlier writes to these keys land before their copies do. Any write from then until the second
   * lists its key again.
   */
  async #copyByName(ids: string[], send: () => Promise<void>): Promise<void> {
    this.#ledger.beingCopied = new Set(ids);
    await this.#replay.barrier();
    await send();
    // RESTORE or RENAME can bring a module's value into a moving slot.
    if (this.#copier.hasModuleKeys) throw await judgeFailure(this.transfer, new ModuleValueError());
    await this.#replay.barrier();
    this.#ledger.beingCopied = new Set();
  }

  /** Replays until little is left. Freezing fewer slots would not help, since the stream is replayed in order. */
  async #shrinkBacklog(): Promise<void> {
    const replay = this.#replay;
    for (let [least, fruitless] = [Infinity, 0]; fruitless < MOST_FRUITLESS_ROUNDS;) {
      await replay.barrier();
      if (replay.backlog <= CAUGHT_UP_BYTES) return;
      fruitless = replay.backlog < least ? 0 : fruitless + 1;
      least = Math.min(least, replay.backlog);
    }
    if (replay.backlog <= HOPELESS_BYTES) return;
    throw await judgeFailure(
      this.transfer,
      new ScanInsteadError('It is written faster than its writes can be replayed.'),
    );
  }

  /** While the fork lives, the source copies each page that is written, and buffers its writes for us. */
  async #watchFork(signal: AbortSignal): Promise<void> {
    while (
      await sleep(systemRuntime, WATCH_FORK_EVERY_MS, signal).then(
        () => true,
        () => false,
      )
    ) {
      const info = await this.transfer.source.connection.info('memory', 'persistence');
      const limit = Number(info.maxmemory) || Number(info.total_system_memory) || Infinity;
      if (Number(info.used_memory) + Number(info.current_cow_size) <= limit) continue;
      throw new ScanInsteadError(`With its fork it was about to outgrow its ${megabytes(limit)}.`);
    }
  }

  /** Lets a failure end the attempt, once it has been judged. */
  #guarded(work: Promise<void>): Promise<void> {
    return work.catch(async (error) => {
      if (!this.#isClosed) this.transfer.workers.fail(await judgeFailure(this.transfer, error));
    });
  }

  #release(): void {
    if (this.#isClosed) return;
    this.#isClosed = true;
    this.#link?.close();
    for (const spool of Object.values(this.#spools)) spool.close().catch(() => {});
  }
}
