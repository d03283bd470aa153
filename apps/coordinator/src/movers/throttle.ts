import { primaryAddress } from '../model/address.ts';
import { nodeOf } from '../model/cluster.ts';
import { sleep } from '../model/runtime.ts';
import { systemRuntime } from '../model/system-runtime.ts';
import { dataUserPrefix } from '../model/user-names.ts';
import { listClients } from '../redis/clients.ts';
import type { Pace } from '../redis/worker.ts';
import type { AttemptWorkers } from './attempt-workers.ts';
import { type OnStored, ReplicaWindow, writesWaitOn } from './replica-window.ts';

/** A batch holds up a node's clients for as long as it runs, so batches are small while it has any. */
const BATCH = { idle: { keys: 4000, bytes: 512 * 1024 }, serving: { keys: 1000, bytes: 128 * 1024 } };
/** A client that has been silent for this long is not at work. */
const IDLE_CLIENT_SECONDS = 3;
const PROBE_EVERY_MS = 25;
const PROBES_PER_CLIENT_LIST = 20;
/** A node's answer that takes this much longer than before the copy makes the copy rest between batches. */
const TOLERATED_DELAY_MS = 8;
const LONGEST_REST_MS = 8;
/** A long wait for the byte rate is cut short this often, so that the end of a time window is noticed. */
const LONGEST_SLEEP_MS = 250;
/** Time for clients to catch up after one freeze before the next. */
const BETWEEN_FREEZES_MS = 25;

/** Paces an attempt by the operator's controls and byte rate, by how the nodes' own clients fare, and by their replicas. */
export class Throttle {
  /** Whether clients have been seen at work on the watched nodes. */
  serving = false;
  /** Each watched node with the time that it took to answer before our work began. */
  #watched: { node: string; calmMs: number }[] = [];
  readonly #windows = new Map<string, ReplicaWindow>();
  #restMs = 0;
  #lastTurnAt = 0;
  #lastFreezeAt = -Infinity;
  #slowNode = '';
  /** Bytes sent ahead of the byte rate. */
  #debt = 0;
  #debtAt = 0;

  constructor(
    private readonly workers: AttemptWorkers,
    /** Tidying up goes on through a pause or an abort. */
    private readonly obeysControls = true,
  ) {
    this.#probeInTurn().catch(() => {});
  }

  get #batch() {
    // The first client to come would have to wait until a whole batch had reached the replica.
    return this.serving || this.#watched.some(({ node }) => this.#waitsForReplica(node)) ? BATCH.serving : BATCH.idle;
  }

  #waitsForReplica(node: string): boolean {
    return writesWaitOn(this.workers.job.cluster, node);
  }

  pageSize(): number {
    return this.#batch.keys;
  }

  batchBytes(): number {
    const ofRate = Math.ceil((this.workers.job.view.maxBytesPerSecond ?? Infinity) / 20);
    const ofReplicas = Array.from(this.#windows.values(), (window) => window.batchBytes);
    return Math.min(this.#batch.bytes, ofRate, ...ofReplicas);
  }

  /** Measures these nodes before work on them begins, and watches them from then on. */
  async watch(nodes: Iterable<string>): Promise<void> {
    this.serving = false;
    this.#watched = await this.workers.all(
      Array.from(new Set(nodes), async (node) => {
        await this.#lookForClients(node);
        return { node, calmMs: Math.min(await this.#timeAnswer(node), await this.#timeAnswer(node)) };
      }),
    );
  }

  spend(bytes: number): void {
    this.#debt = this.#owed() + bytes;
  }

  /** Resolves when the next batch may go. */
  async turn(source?: string): Promise<void> {
    if (this.#restMs >= 1) {
      // Batches take turns across all nodes, which may share a host's processors with each other and with their clients.
      const now = performance.now();
      this.#lastTurnAt = Math.max(now, this.#lastTurnAt + this.#restMs);
      const reason = `node ${this.#slowNode}, which answers its clients more slowly than before`;
      await this.workers.job.progress.waiting(reason, sleep(systemRuntime, this.#lastTurnAt - now), source);
    }
    await this.obeyControls(source);
  }

  /** Resolves when a node's replica can take this many more bytes. It gives nothing where no write waits for a replica. */
  roomOn(node: string, bytes: number, hurry?: AbortSignal): Promise<OnStored> | undefined {
    return this.#waitsForReplica(node) ? this.#windowOf(node).admit(bytes, hurry) : undefined;
  }

  #windowOf(node: string): ReplicaWindow {
    if (!this.#windows.has(node)) this.#windows.set(node, new ReplicaWindow(this.workers, node));
    return this.#windows.get(node)!;
  }

  /** The pace of a sweep of one node, which goes on only once a replica has the deletions of its last page. */
  paceOf(node: string): Pace {
    return {
      pageSize: () => this.pageSize(),
      turn: async (mayHaveWritten) => {
        await this.turn();
        if (mayHaveWritten && this.#waitsForReplica(node)) await this.#windowOf(node).awaitReplica();
      },
    };
  }

  /** Waits out a pause and the byte rate. */
  async obeyControls(source?: string, signal = this.workers.signal): Promise<void> {
    const { job } = this.workers;
    signal.throwIfAborted();
    while (this.obeysControls) {
      await job.proceed(signal);
      const waitMs = (1000 * this.#owed()) / (job.view.maxBytesPerSecond ?? Infinity);
      if (waitMs < 1) return;
      await job.progress.waiting('the byte-rate limit', job.sleep(Math.min(waitMs, LONGEST_SLEEP_MS), signal), source);
    }
  }

  async beforeFreeze(): Promise<void> {
    const restMs = this.#lastFreezeAt + BETWEEN_FREEZES_MS - performance.now();
    if (this.serving && restMs > 0) await sleep(systemRuntime, restMs);
    await this.workers.job.proceed(this.workers.signal);
  }

  afterFreeze(): void {
    this.#lastFreezeAt = performance.now();
  }

  #owed(): number {
    const rate = this.workers.job.view.maxBytesPerSecond;
    const now = performance.now();
    this.#debt = rate ? Math.max(0, this.#debt - (rate * (now - this.#debtAt)) / 1000) : 0;
    this.#debtAt = now;
    return this.#debt;
  }

  #adminOf(node: string) {
    return this.workers.environment.admins.get(primaryAddress(nodeOf(this.workers.job.cluster, node)));
  }

  async #timeAnswer(node: string): Promise<number> {
    const admin = await this.#adminOf(node);
    const started = performance.now();
    await admin.whoAmI();
    return performance.now() - started;
  }

  async #lookForClients(node: string): Promise<void> {
    const prefix = dataUserPrefix(this.workers.job.cluster.id);
    const clients = await listClients(await this.#adminOf(node));
    this.serving ||= clients.some(({ user, idle }) => user.startsWith(prefix) && Number(idle) < IDLE_CLIENT_SECONDS);
  }

  async #probeInTurn(): Promise<void> {
    for (let round = 1; ; round++) {
      await sleep(systemRuntime, PROBE_EVERY_MS * (this.serving ? 1 : PROBES_PER_CLIENT_LIST), this.workers.signal);
      const watched = this.#watched[round % this.#watched.length];
      if (!watched || this.workers.job.view.state !== 'running') continue;
      // A node that cannot be probed fails the copy by itself.
      await (this.serving ? this.#adjustRest(watched) : this.#lookForClients(watched.node)).catch(() => {});
    }
  }

  async #adjustRest({ node, calmMs }: { node: string; calmMs: number }): Promise<void> {
    const isSlow = (await this.#timeAnswer(node)) > calmMs + TOLERATED_DELAY_MS;
    if (isSlow) this.#slowNode = node;
    this.#restMs = isSlow ? Math.min(this.#restMs * 1.5 + 0.5, LONGEST_REST_MS) : this.#restMs * 0.7;
  }
}
