// What the term users on a server say about the other coordinators that have been there.
import { isForeign } from '../model/identity.ts';
import type { TermId } from '../model/lease.ts';
import type { Cluster } from '../model/records.ts';
import type { Observation } from '../model/servers.ts';
import { termOfUser, termUserName, termUserPrefix } from '../model/user-names.ts';
import { detectStaleDatabase } from './stale-database.ts';

/** The users of a cluster's other terms, whoever held them. */
export const otherTermUsers = ({ users }: Observation, clusterId: string, ours: TermId) =>
  users
    .filter(({ name }) => name.startsWith(termUserPrefix(clusterId)) && name !== termUserName(clusterId, ours))
    .map(({ name }) => ({ name, ...termOfUser(name) }));

/** False for a server of another cluster, or one that is ahead of our database. Another coordinator may be running it. */
export function isOursToClaim(cluster: Cluster, node: string, seen: Observation): boolean {
  return !isForeign(seen.head, cluster) && !cluster.outdated && !detectStaleDatabase(cluster, node, seen);
}

export interface ClaimContext {
  term: TermId;
  isDatabaseShared: boolean;
  /** This term has claimed this very server process before. */
  wasClaimed: boolean;
}

/**
 * The term users that may belong to a running coordinator with another database. Deleting them would only make it delete
 * ours in turn. With SQLite, those are the users of any other process. With a shared database, they are those of whoever
 * has deleted our user although the database still names our term.
 */
export function rivalUsers(seen: Observation, clusterId: string, context: ClaimContext): string[] {
  const { term, isDatabaseShared, wasClaimed } = context;
  const wasReplaced = wasClaimed && !seen.users.some(({ name }) => name === termUserName(clusterId, term));
  return otherTermUsers(seen, clusterId, term)
    .filter(
      ({ number, holder }) => holder !== term.holder && (!isDatabaseShared || (wasReplaced && number >= term.number)),
    )
    .map(({ name }) => name);
}
