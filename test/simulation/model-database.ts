import { RevisionConflictError, UnknownOutcomeError } from '@slotwise/coordinator/core';
import { hasEnded, SlotwiseError } from '@slotwise/protocol';

/** The database of a run, which holds one cluster. A commit can be slow, fail, arrive twice or lose its answer. */
export class ModelDatabase {
  cluster;
  plans = new Map();
  migrations = new Map();
  /** The chance that a commit goes wrong. */
  failureRate = 0;
  /** The process that opened it last. No commit of an earlier one lands after that. */
  #holder;

  constructor(world) {
    this.world = world;
  }

  #apply(process, commit) {
    if (process !== this.#holder) return new Error('Another coordinator has the database.');
    const stored = this.cluster?.revision ?? 'absent';
    if (stored !== commit.expectedRevision) return new RevisionConflictError(commit, stored);
    this.cluster = commit.cluster;
    const { migration } = commit;
    if (migration)
      this.migrations.set(migration.view.id, { text: JSON.stringify(migration), ended: hasEnded(migration.view) });
    this.world.committed(commit);
  }

  /** The ports through which one process uses it. */
  portsFor(process) {
    const { loop } = this.world;
    this.#holder = process;
    const answer = (time, { resolve, reject }, result) =>
      process.at(time, () => (result instanceof Error ? reject(result) : resolve(result)));
    const read = (query) => new Promise((resolve) => answer(loop.time + 0.1, { resolve }, query()));
    const commit = (change) =>
      new Promise((resolve, reject) => {
        const caller = { resolve, reject };
        const fault = loop.chance(this.failureRate) && loop.pick(['refused', 'lost', 'unanswered', 'late', 'twice']);
        const arrival = loop.time + this.world.latency();
        if (fault === 'refused')
          return answer(arrival, caller, new SlotwiseError('storage-failed', 'The disk is full.'));
        const isAnswered = !fault || fault === 'twice';
        if (!isAnswered) answer(arrival + 5, caller, new UnknownOutcomeError('The database did not answer.'));
        if (fault === 'late' || fault === 'twice')
          loop.at(arrival + loop.between(10, 400), () => void this.#apply(process, change));
        if (fault === 'lost' || fault === 'late') return;
        loop.at(arrival, () => {
          const error = this.#apply(process, change);
          if (isAnswered) answer(loop.time + this.world.latency(), caller, error);
        });
      });
    const unfinished = () =>
      [...this.migrations.values()].flatMap(({ text, ended }) => (ended ? [] : JSON.parse(text)));
    return {
      store: {
        commit,
        loadClusters: () => read(() => (this.cluster ? [this.cluster] : [])),
        loadCluster: () => read(() => this.cluster),
        loadUnfinishedMigrations: () => read(unfinished),
      },
      history: {
        plan: (_, id) => read(() => this.plans.get(id)),
        migration: (_, id) => read(() => JSON.parse(this.migrations.get(id).text)),
      },
    };
  }
}
