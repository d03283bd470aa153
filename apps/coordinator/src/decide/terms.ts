// When a coordinator takes the lead, and what the term users on a server say about the others that have been there.
import { isForeign } from '../model/identity.ts';
import type { TermId } from '../model/lease.ts';
import type { Cluster } from '../model/records.ts';
import type { Observation } from '../model/servers.ts';
import { termOfUser, termUserName, termUserPrefix } from '../model/user-names.ts';
import { detectStaleDatabase } from './stale-database.ts';

/** The users of a cluster's other terms, whichever coordinator led in them. */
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

/** What a coordinator knows when the lease of the latest term's holder has run out. */
export interface Vacancy {
  forMs: number;
  /** The latest term was this coordinator's own. */
  wasOurs: boolean;
  /** The time since one of this coordinator's own renewals came late. */
  sinceOwnDelayMs: number;
}

/**
 * Whatever delayed our own renewal, such as a restart of the database, may have delayed the leader's too. The leader then
 * gets time to renew, so that its migrations need not start again.
 */
export const fillsVacancy = ({ forMs, wasOurs, sinceOwnDelayMs }: Vacancy, leaseMs: number): boolean =>
  wasOurs || sinceOwnDelayMs >= leaseMs || forMs >= leaseMs / 2;
