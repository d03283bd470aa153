import { EventEmitter, setMaxListeners } from 'node:events';
import {
  messageOf,
  type Migration,
  type MigrationState,
  type Page,
  type PageQuery,
  type StartMigration,
} from '@slotwise/protocol';
import { assertStartable, assertWindowAhead, failbackEvent, newMigration, resumed } from '../decide/start-migration.ts';
import { assertUpToDate } from '../model/cluster.ts';
import { assertTransition } from '../model/migration-states.ts';
import type { StoredMigration, StoredPlan } from '../model/records.ts';
import type { HistoryStore } from '../model/store.ts';
import type { Controller } from './controller.ts';
import { Job } from './migration-job.ts';
import { runMigration } from './run-migration.ts';

/** Starts, steers and recovers migrations: at most one a cluster. */
export class Migrations extends EventEmitter<{ progress: [Migration] }> {
  /** Each job, with the promise of its end. */
  readonly #running = new Map<Job, Promise<void>>();
  readonly #shutdown = new AbortController();

  constructor(
    private readonly controller: Controller,
    private readonly history: Pick<HistoryStore, 'plan' | 'migration' | 'migrations'>,
  ) {
    super();
    setMaxListeners(0, this.#shutdown.signal);
    controller.ports.term.ended.addEventListener('abort', () => void this.close());
  }

  /** Takes up the migrations that the last coordinator left. Call it before the controller starts, and so before any sweep. */
  async recover(): Promise<void> {
    for (const record of await this.controller.ports.store.loadUnfinishedMigrations()) {
      const { cluster, planId } = record.view;
      if (record.checked && !record.stopping) record.view.reason = 'Taken up again after the coordinator restarted.';
      this.#run(await this.history.plan(this.controller.cluster(cluster), planId), record);
    }
  }

  async start(name: string, request: StartMigration, actor: string): Promise<Migration> {
    const cluster = this.controller.of(name);
    const { runtime } = cluster.ports;
    assertUpToDate(cluster.record);
    const plan = await this.history.plan(cluster.record, request.planId);
    const migration = newMigration(cluster.record.id, plan, request, {
      id: runtime.randomId(),
      actor,
      now: runtime.now(),
    });
    const queued = { ...migration.view };
    await cluster.commit(
      (latest) => {
        assertStartable(latest, plan, cluster.migration);
        assertWindowAhead(request.window, runtime.now());
        return { cluster: latest, migration, audit: failbackEvent(queued, plan) };
      },
      () => this.#run(plan, migration),
    );
    return queued;
  }

  active(name: string): Migration | undefined {
    return this.controller.of(name).migration;
  }

  async get(name: string, id: string): Promise<Migration> {
    const active = this.active(name);
    return active?.id === id ? active : (await this.history.migration(this.controller.cluster(name), id)).view;
  }

  async list(name: string, query: PageQuery): Promise<Page<Migration>> {
    const { items, next } = await this.history.migrations(this.controller.cluster(name), query);
    const active = this.active(name);
    return { items: items.map((item) => (item.id === active?.id ? active : item)), next };
  }

  pause(name: string, id: string): Promise<Migration> {
    return this.#steer(name, id, 'paused', (job) => job.commit(() => ({ view: { state: 'paused' } })));
  }

  resume(name: string, id: string, window?: Migration['window']): Promise<Migration> {
    return this.#steer(name, id, 'running', (job) =>
      job.commit(() => {
        const view = resumed(job.view, window, this.controller.ports.runtime.now());
        return view && { view };
      }),
    );
  }

  abort(name: string, id: string): Promise<Migration> {
    return this.#steer(name, id, 'aborted', (job) => job.stop('aborted', 'Aborted by an operator.'));
  }

  throttle(name: string, id: string, rate: number | null): Promise<Migration> {
    return this.#steer(name, id, 'running', (job) =>
      job.commit(() => ({ view: { maxBytesPerSecond: rate ?? undefined } })),
    );
  }

  /** Undoes any freeze and leaves the rest to the next start. */
  async close(): Promise<void> {
    this.#shutdown.abort(new Error('The coordinator is shutting down.'));
    for (const { controller } of this.#running.keys()) controller.tasks.cancelAll('The coordinator is shutting down.');
    await Promise.all(this.#running.values());
  }

  async #steer(
    name: string,
    id: string,
    towards: MigrationState,
    act: (job: Job) => Promise<unknown>,
  ): Promise<Migration> {
    const migration = await this.get(name, id);
    assertTransition(migration, towards);
    const job = [...this.#running.keys()].find(({ view }) => view === migration);
    if (job) await act(job);
    return migration;
  }

  #run(plan: StoredPlan, record: StoredMigration): void {
    const { view } = record;
    const cluster = this.controller.of(view.cluster);
    const { signal } = this.#shutdown;
    const job = new Job(cluster, this.controller.admission, plan, record, signal, () => this.emit('progress', view));
    cluster.migration = view;
    const ended = runMigration(job).catch((error) => {
      if (!signal.aborted) job.log.error({ migration: view.id }, messageOf(error));
    });
    this.#running.set(job, ended);
    void ended.then(() => this.#running.delete(job));
  }
}
