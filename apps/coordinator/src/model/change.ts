import type { Migration } from '@slotwise/protocol';
import type { Cluster, StoredMigration } from './records.ts';

/** The actor, in the audit log and on a migration, of what the coordinator does unasked. */
export const COORDINATOR_ACTOR = 'coordinator';

/** What one commit stores. */
export interface Change {
  cluster: Cluster;
  /** Given when the change makes a new version of the map. The map history shows it. */
  reason?: string;
  migration?: StoredMigration;
  /** The migration that the map history credits with the change, if `migration` is not given. */
  madeBy?: Pick<Migration, 'id' | 'startedBy'>;
  /** An audit entry for something that the coordinator did unasked. */
  audit?: { action: string; detail: string };
}

/**
 * Works out a change from the latest record, at its turn to be committed. It is pure: it gives undefined if there is
 * nothing left to do, and throws to refuse.
 */
export type Transition = (cluster: Cluster) => Change | undefined;

/** Marks a transition's change as a migration's, for the map history. */
export const madeBy =
  (migration: Change['madeBy'], transition: Transition): Transition =>
  (cluster) => {
    const change = transition(cluster);
    return change && { ...change, madeBy: migration };
  };
