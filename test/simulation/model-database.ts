import { NotLeaderError, RevisionConflictError, UnknownOutcomeError } from '@slotwise/coordinator/for-simulator';
import { hasEnded, SlotwiseError } from '@slotwise/protocol';
import { LEASE_MS } from './coordinator.ts';

const COMMIT_FAULTS = ['refused', 'lost', 'unanswered', 'late', 'twice'];

/** The database of a run, which holds one cluster. A commit can be slow, fail, arrive twice or lose its answer. */
export class ModelDatabase {
  cluster;
  plans = new Map();
  migrations = new Map();
  /** The chance that a commit goes wrong. */
  failureRate = 0;
  /** Until this time it answers nobody. */
  downUntil = 0;
  term = { number: 0, holder: '' };
  /** When each coordinator's lease runs out. */
  #leases = new Map();

  constructor(world) {
    this.world = world;
  }

  #isLatest({ number, holder }) {
    return number === this.term.number && holder === this.term.holder;
  }

  #apply(commit) {
    if (!this.#isLatest(commit.term)) return new NotLeaderError();
    const stored = this.cluster?.revision ?? 'absent';
    if (stored !== commit.expectedRevision) return new RevisionConflictError(commit, stored);
    this.cluster = commit.cluster;
    const { migration } = commit;
    if (migration)
      this.migrations.set(migration.view.id, { text: JSON.stringify(migration), ended: hasEnded(migration.view) });
    this.world.committed(commit);
  }

  #leasePort(run) {
    const { loop, isShared } = this.world;
    const renew = ({ id }) => {
      if (!isShared) this.#leases.clear();
      this.#leases.set(id, loop.time + LEASE_MS);
      for (const [other, until] of this.#leases) if (until <= loop.time) this.#leases.delete(other);
      return { term: this.term, members: [...this.#leases.keys()].map((id) => ({ id })) };
    };
    return {
      isShared,
      renew: (member) => run(() => renew(member)),
      take: (previous, next) => run(() => this.#isLatest(previous) && Boolean((this.term = next))),
      confirm: (term) => run(() => this.#isLatest(term)),
      resign: ({ id }) => run(() => this.#leases.delete(id)),
    };
  }

  /** The ports through which one process uses it. */
  portsFor(process) {
    const { loop } = this.world;
    const isAway = () => loop.time < Math.max(this.downUntil, process.cutOffUntil);
    const answer = (time, { resolve, reject }, result) =>
      process.at(time, () => (result instanceof Error ? reject(result) : resolve(result)));
    const read = (query) =>
      new Promise((resolve, reject) => {
        if (isAway()) answer(loop.time + 50, { reject }, new SlotwiseError('database-unavailable', 'It is away.'));
        else answer(loop.time + (this.world.isShared ? this.world.latency() : 0.1), { resolve }, query());
      });
    const commit = (change) =>
      new Promise((resolve, reject) => {
        const caller = { resolve, reject };
        const fault = isAway()
          ? loop.pick(['refused', 'lost'])
          : loop.chance(this.failureRate) && loop.pick(COMMIT_FAULTS);
        const arrival = loop.time + this.world.latency();
        if (fault === 'refused')
          return answer(arrival, caller, new SlotwiseError('storage-failed', 'The disk is full.'));
        const isAnswered = !fault || fault === 'twice';
        if (!isAnswered) answer(arrival + 5, caller, new UnknownOutcomeError('The database did not answer.'));
        if (fault === 'late' || fault === 'twice')
          loop.at(arrival + loop.between(10, 400), () => void this.#apply(change));
        if (fault === 'lost' || fault === 'late') return;
        loop.at(arrival, () => {
          const error = this.#apply(change);
          if (isAnswered) answer(loop.time + this.world.latency(), caller, error);
        });
      });
    const unfinished = () =>
      [...this.migrations.values()].flatMap(({ text, ended }) => (ended ? [] : JSON.parse(text)));
    return {
      leases: this.#leasePort(read),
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
