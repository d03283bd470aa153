import { setTimeout as sleep } from 'node:timers/promises';
import type { Pace } from '../redis/worker.ts';
import { type Activity, clientCalls, probe, sawSharedCalls } from './activity.ts';
import type { Crew } from './crew.ts';

/** A batch holds up a node's clients for as long as it runs, so batches are small while it has any. */
const BATCH = { idle: { keys: 4000, bytes: 512 * 1024 }, serving: { keys: 1000, bytes: 128 * 1024 } };
const SERVING_CALLS_PER_SECOND = 20;
const SERVING_LINGERS_MS = 1000;
const PROBE_EVERY_MS = 25;
/** A node's answer that takes this much longer than before the copy makes the copy rest between batches. */
const TOLERATED_DELAY_MS = 3;
const LONGEST_REST_MS = 8;
const TURN_MS = 1;
/** Time for clients to catch up after one freeze before the next. */
const BETWEEN_FREEZES_MS = 25;

/** Paces an attempt by the operator's controls and byte rate, and by how the nodes' own clients fare. */
export class Throttle implements Pace {
  #watched: Activity[] = [];
  #servingUntil = 0;
  /** Whether clients were seen whose commands later probes take for ours. */
  #hasHiddenClients = false;
  #blindUntil = 0;
  #restMs = 0;
  #lastTurnAt = 0;
  #slowNode = '';
  /** Bytes sent ahead of the byte rate. */
  #debt = 0;
  #debtAt = 0;

  constructor(
    private readonly crew: Crew,
    /** Tidying up goes on through a pause or an abort. */
    private readonly obeysControls = true,
  ) {
    this.#probeInTurn().catch(() => {});
  }

  /** Whether the nodes have clients at work. */
  get serving(): boolean {
    return this.#hasHiddenClients || performance.now() < this.#servingUntil;
  }

  get #batch() {
    return this.serving ? BATCH.serving : BATCH.idle;
  }

  pageSize(): number {
    return this.#batch.keys;
  }

  batchBytes(): number {
    return Math.min(this.#batch.bytes, Math.ceil((this.crew.job.view.maxBytesPerSecond ?? Infinity) / 20));
  }

  /** Measures these nodes before work on them begins, and watches them from then on. */
  async watch(nodes: Iterable<string>): Promise<void> {
    this.#hasHiddenClients = false;
    this.#watched = await this.crew.all(
      Array.from(new Set(nodes), async (node) => {
        const first = await probe(this.crew, node);
        await sleep(PROBE_EVERY_MS);
        const second = await probe(this.crew, node);
        if (clientCalls(first, second) > 0) this.#servingUntil = second.at + SERVING_LINGERS_MS;
        else if (sawSharedCalls(first, second)) this.#hasHiddenClients = true;
        return { ...second, calmMs: Math.min(first.calmMs, second.calmMs) };
      }),
    );
  }

  /** Runs brief work whose commands look like a client's. Probes that overlap it never turn `serving` on. */
  async unobserved(work: () => Promise<void>): Promise<void> {
    this.#blindUntil = Infinity;
    await work().finally(() => (this.#blindUntil = performance.now()));
  }

  spend(bytes: number): void {
    this.#debt = this.#owed() + bytes;
  }

  async turn(source?: string): Promise<void> {
    const { job, signal } = this.crew;
    if (this.serving) {
      // Batches take turns across all nodes, which may share a host's processors with each other and with their clients.
      const now = performance.now();
      this.#lastTurnAt = Math.max(now, this.#lastTurnAt + TURN_MS + this.#restMs);
      const turn = sleep(this.#lastTurnAt - now);
      const reason = `node ${this.#slowNode}, which answers its clients more slowly than before`;
      await (this.#restMs >= 1 ? job.progress.waiting(reason, turn, source) : turn);
    }
    signal.throwIfAborted();
    while (this.obeysControls) {
      await job.proceed(signal);
      const waitMs = (1000 * this.#owed()) / (job.view.maxBytesPerSecond ?? Infinity);
      if (waitMs < 1) return;
      await job.progress.waiting('the byte-rate limit', job.sleep(waitMs, signal), source);
    }
  }

  async beforeFreeze(): Promise<void> {
    if (this.serving) await sleep(BETWEEN_FREEZES_MS);
    await this.crew.job.proceed(this.crew.signal);
  }

  #owed(): number {
    const rate = this.crew.job.view.maxBytesPerSecond;
    const now = performance.now();
    this.#debt = rate ? Math.max(0, this.#debt - (rate * (now - this.#debtAt)) / 1000) : 0;
    this.#debtAt = now;
    return this.#debt;
  }

  async #probeInTurn(): Promise<void> {
    for (let round = 0; ; round++) {
      await sleep(PROBE_EVERY_MS, null, { signal: this.crew.signal });
      const watched = this.#watched[round % this.#watched.length];
      if (!watched || this.crew.job.view.state !== 'running') continue;
      // A node that cannot be probed fails the copy by itself.
      const now = await probe(this.crew, watched.node).catch(() => undefined);
      if (!now) continue;
      const perSecond = (1000 * clientCalls(watched, now)) / (now.at - watched.at);
      const mayBeOurs = watched.at < this.#blindUntil && !this.serving;
      if (perSecond > SERVING_CALLS_PER_SECOND && !mayBeOurs) this.#servingUntil = now.at + SERVING_LINGERS_MS;
      Object.assign(watched, { ...now, calmMs: watched.calmMs });
      const slow = this.serving && now.calmMs > watched.calmMs + TOLERATED_DELAY_MS;
      if (slow) this.#slowNode = watched.node;
      this.#restMs = slow ? Math.min(this.#restMs * 1.5 + 1, LONGEST_REST_MS) : this.#restMs * 0.9;
    }
  }
}
