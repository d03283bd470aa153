import { messageOf, SlotwiseError } from '@slotwise/protocol';
import { type Change, COORDINATOR_ACTOR, type Transition } from '../model/change.ts';
import { assertUpToDate } from '../model/cluster.ts';
import { NotLeaderError } from '../model/lease.ts';
import { hasSameMap } from '../model/map-document.ts';
import { Published } from '../model/published.ts';
import type { Cluster } from '../model/records.ts';
import { sleep } from '../model/runtime.ts';
import { type Commit, RevisionConflictError, UnknownOutcomeError } from '../model/store.ts';
import type { Ports } from './ports.ts';

const RETRY_MS = 100;

/**
 * Stores a commit, and settles only once its outcome is known. One that may still be on its way is sent again: its
 * expected revision lets it take effect only once, and a conflict then shows whether it has.
 */
export async function commitUntilKnown(
  { store, term, runtime, log }: Ports,
  commit: Omit<Commit, 'term'>,
): Promise<void> {
  for (let inDoubt = false; ; inDoubt = true) {
    term.ended.throwIfAborted();
    try {
      return await store.commit({ term: term.id, ...commit });
    } catch (error) {
      if (error instanceof NotLeaderError) {
        // If the term only got a higher number meanwhile, the commit is sent again. If it has ended, the loop throws.
        await term.confirm().catch(() => term.end(error));
        continue;
      }
      if (!(inDoubt || error instanceof UnknownOutcomeError)) throw error;
      if (!inDoubt) log.warn({ clusterId: commit.clusterId }, `A commit is in doubt. ${messageOf(error)}`);
      const stored =
        error instanceof RevisionConflictError && (await store.loadCluster(commit.clusterId).catch(() => false));
      if (stored !== false) {
        if (JSON.stringify(stored ?? 'deleted') === JSON.stringify(commit.cluster)) return;
        throw error;
      }
    }
    await sleep(runtime, RETRY_MS);
  }
}

/** The only writer of one cluster's record. Changes take turns, and nobody hears of one that a crash could take back. */
export class RecordWriter {
  /** When the latest transition took its turn, by `Runtime.elapsed`. */
  turnBeganAt = 0;
  #published: Published;
  #queue: Promise<unknown> = Promise.resolve();
  #deleted = false;

  constructor(
    private readonly ports: Ports,
    cluster: Cluster,
    private readonly onCommit: (before: Cluster, change: Change) => void,
  ) {
    this.#published = new Published(cluster);
  }

  get published(): Published {
    return this.#published;
  }

  /** Gives false if the transition had nothing to change. `committed` runs before anyone else hears of the change. */
  commit(transition: Transition, committed?: () => void): Promise<boolean> {
    return this.#inTurn(async () => {
      const before = this.#published;
      this.turnBeganAt = this.ports.runtime.elapsed();
      const change = transition(before.cluster);
      if (!change) return false;
      const after = nextRevision(before, change);
      const { id: clusterId, name, version } = after.cluster;
      const { reason, migration, audit, madeBy = migration?.view } = change;
      await commitUntilKnown(this.ports, {
        clusterId,
        expectedRevision: before.cluster.revision,
        cluster: after.cluster,
        map: reason === undefined ? undefined : { text: after.mapText, reason, migration: madeBy },
        migration,
        audit: audit && [{ actor: COORDINATOR_ACTOR, cluster: name, ...audit }],
      });
      this.#published = after;
      committed?.();
      this.onCommit(before.cluster, change);
      if (reason) this.ports.log.debug({ cluster: name, version }, reason);
      if (audit) this.ports.log.warn({ cluster: name, action: audit.action }, audit.detail);
      return true;
    });
  }

  /** Ends this record: it is deleted, or another takes its place. Gives false if it is not due at its turn. */
  end(replacement: Pick<Commit, 'cluster'> & Partial<Commit>, isDue: () => boolean): Promise<boolean> {
    return this.#inTurn(async () => {
      const { id: clusterId, revision: expectedRevision } = this.#published.cluster;
      if (!isDue()) return false;
      const { cluster: given } = replacement;
      const cluster = given === 'deleted' ? given : { ...given, revision: expectedRevision + 1 };
      await commitUntilKnown(this.ports, { ...replacement, clusterId, expectedRevision, cluster });
      this.#deleted = true;
      return true;
    });
  }

  #inTurn<T>(work: () => Promise<T>): Promise<T> {
    const result = this.#queue.then(() => {
      if (!this.#deleted) return work();
      throw new SlotwiseError('cluster-not-found', `Cluster ${this.#published.cluster.name} has just been deleted.`);
    });
    this.#queue = result.catch(() => {});
    return result;
  }
}

function nextRevision(before: Published, { cluster, reason }: Change): Published {
  const revision = before.cluster.revision + 1;
  if (reason !== undefined) {
    assertUpToDate(cluster);
    return new Published({ ...cluster, revision, version: Math.max(before.cluster.version, cluster.version) + 1 });
  }
  if (!hasSameMap(before.cluster, cluster))
    throw new Error('A change to the map needs a reason, and so a new version.');
  return new Published({ ...cluster, revision }, before);
}
