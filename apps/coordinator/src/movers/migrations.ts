import { randomUUID } from 'node:crypto';
import { EventEmitter, setMaxListeners } from 'node:events';
import {
  messageOf,
  type Migration,
  type MigrationState,
  type Page,
  type PageQuery,
  SlotwiseError,
  type StartMigration,
} from '@slotwise/protocol';
import { layoutOf, sameLayout } from '../model/layout.ts';
import type { Core } from '../publish/core.ts';
import { assertUpToDate } from '../publish/publisher.ts';
import type { HistoryStore } from '../model/store.ts';
import type { SynchronousWrites } from '../store/synchronous-writes.ts';
import type { StoredMigration, StoredPlan } from '../model/records.ts';
import { Job } from './job.ts';
import { runJob } from './runner.ts';
import { thaw } from './steps/freeze.ts';
import { assertTransition, inProgress } from './transitions.ts';

/** Below the SDK's default deadline, so that a call on a frozen slot waits and does not fail. */
const DEFAULT_MAX_FREEZE_MS = 5000;

/** Starts, steers and recovers migrations: at most one a cluster. */
export class Migrations extends EventEmitter<{ progress: [Migration] }> {
  readonly #running = new Map<string, { job: Job; ended: Promise<void> }>();
  readonly #shutdown = new AbortController();

  constructor(
    private readonly core: Core,
    private readonly store: SynchronousWrites,
    private readonly history: HistoryStore,
  ) {
    super();
    setMaxListeners(0, this.#shutdown.signal);
  }

  /** Call before anything else acts. A slot that SQLite still shows frozen was never committed, so its source has it all. */
  async recover(unfinished: StoredMigration[]): Promise<void> {
    for (const { name, outdated } of this.core.publisher.clusters()) if (!outdated) void thaw(this.core, name);
    for (const record of unfinished) {
      if (record.checked && !record.stopping) record.view.reason = 'Taken up again after the coordinator restarted.';
      this.#run(await this.history.plan(this.core.publisher.cluster(record.view.cluster), record.view.planId), record);
    }
  }

  async start(name: string, request: StartMigration, actor: string): Promise<Migration> {
    assertUpToDate(this.core.publisher.cluster(name));
    const plan = await this.history.plan(this.core.publisher.cluster(name), request.planId);
    const cluster = this.core.publisher.cluster(name);
    const active = this.active(name);
    if (active) throw inProgress(active);
    if (!sameLayout(plan.from, layoutOf(cluster))) {
      throw new SlotwiseError('plan-stale', 'The cluster has changed since this plan was made. Make a new one.');
    }
    const failed = plan.view.checks.filter(({ verdict }) => verdict === 'fail').map(({ message }) => message);
    if (failed.length > 0)
      throw new SlotwiseError('plan-not-startable', `This plan is bound to fail. ${failed.join(' ')}`);
    const { from, until } = request.window ?? {};
    if (until && Date.parse(until) <= Math.max(Date.parse(from!), Date.now())) {
      throw new SlotwiseError('invalid-request', 'The time window must end after it begins, and in the future.');
    }
    const record = newRecord(cluster.id, plan, request, actor);
    this.store.saveMigration(record);
    return structuredClone(this.#run(plan, record).view);
  }

  active(name: string): Migration | undefined {
    return this.#running.get(name)?.job.view;
  }

  async get(name: string, id: string): Promise<Migration> {
    const active = this.active(name);
    return active?.id === id ? active : (await this.history.migration(this.core.publisher.cluster(name), id)).view;
  }

  async list(name: string, query: PageQuery): Promise<Page<Migration>> {
    const { items, next } = await this.history.migrations(this.core.publisher.cluster(name), query);
    const active = this.active(name);
    return { items: items.map((item) => (item.id === active?.id ? active : item)), next };
  }

  pause(name: string, id: string): Promise<Migration> {
    return this.#steer(name, id, 'paused', (job) => job.update({ state: 'paused' }));
  }

  resume(name: string, id: string): Promise<Migration> {
    return this.#steer(name, id, 'running', (job) => {
      if (job.view.state === 'paused') job.update({ state: job.view.startedAt ? 'running' : 'queued' });
    });
  }

  abort(name: string, id: string): Promise<Migration> {
    return this.#steer(name, id, 'aborted', (job) => job.stop('aborted', 'Aborted by an operator.'));
  }

  throttle(name: string, id: string, rate: number | null): Promise<Migration> {
    return this.#steer(name, id, 'running', (job) => job.update({ maxBytesPerSecond: rate ?? undefined }));
  }

  /** Fails the cluster's migration, if it has one, and resolves once that has tidied up. */
  async interrupt(name: string, reason: string): Promise<void> {
    const running = this.#running.get(name);
    running?.job.stop('failed', reason);
    await running?.ended;
  }

  /** Undoes any freeze and leaves the rest to the next start. */
  async close(): Promise<void> {
    this.#shutdown.abort(new Error('The coordinator is shutting down.'));
    for (const { job } of this.#running.values()) job.interrupt();
    await Promise.all(Array.from(this.#running.values(), ({ ended }) => ended));
  }

  async #steer(name: string, id: string, towards: MigrationState, act: (job: Job) => void): Promise<Migration> {
    const migration = await this.get(name, id);
    assertTransition(migration, towards);
    const job = this.#running.get(name)?.job;
    if (job?.view === migration) act(job);
    return migration;
  }

  #run(plan: StoredPlan, record: StoredMigration): Job {
    const { view } = record;
    const job = new Job(this.core, this.store, plan, record, this.#shutdown.signal, () => {
      // Whoever hears that it has ended may start the next one at once.
      if (view.finishedAt && this.active(view.cluster) === view) this.#running.delete(view.cluster);
      this.emit('progress', view);
    });
    const ended = runJob(job).catch((error) => {
      if (!this.#shutdown.signal.aborted) this.core.log.error({ migration: view.id }, messageOf(error));
    });
    this.#running.set(view.cluster, { job, ended });
    return job;
  }
}

function newRecord(
  clusterId: string,
  { view: plan }: StoredPlan,
  request: StartMigration,
  actor: string,
): StoredMigration {
  return {
    clusterId,
    handovers: [],
    view: {
      ...request,
      id: randomUUID(),
      cluster: plan.cluster,
      summary: plan.summary,
      state: 'queued',
      phase: 'check',
      startedBy: actor,
      createdAt: new Date().toISOString(),
      verify: request.verify ?? 'sample',
      maxFreezeMs: request.maxFreezeMs ?? DEFAULT_MAX_FREEZE_MS,
      slotsTotal: plan.slotsMoved,
      slotsMoved: 0,
      keysCopied: 0,
      bytesCopied: 0,
      progress: 0,
      bytesPerSecond: 0,
      sources: [],
    },
    report: {
      planned: { slots: plan.slotsMoved, keys: plan.keysMoved, bytes: plan.bytesMoved, seconds: plan.estimatedSeconds },
      actual: { slots: 0, keys: 0, bytes: 0, seconds: 0 },
      freezes: 0,
      longestFreezeMs: 0,
      verified: { keysRead: 0, keysStored: 0, valuesCompared: 0 },
      kept: [],
      safeToSwitchOff: [],
    },
  };
}
