// The names and passwords of the ACL users that Slotwise keeps on a server.
import { createHash } from 'node:crypto';
import type { Cluster } from './records.ts';
import type { TermId } from './lease.ts';

/** Every ACL user of ours, in any cluster, begins with this. */
export const USER_PREFIX = 'slotwise-';

/** On a sealed server the coordinator's own login has no keys, so it reads as this user until it has its term's user. */
export const COORDINATOR_USER = `${USER_PREFIX}coordinator`;

/** Takes the place of `default` where that is switched off: the same passwords and commands, and no keys. */
export const OPERATOR_USER = `${USER_PREFIX}operator`;

/** The user in whose key patterns a server's `ServerNotes` are kept. */
export const NOTES_USER = `${USER_PREFIX}notes`;

/** Our users that belong to a server, whichever cluster it is in. */
export const SERVER_USERS = [COORDINATOR_USER, OPERATOR_USER, NOTES_USER];

/** Caches a function's latest result. Every check asks for its cluster's user names and password rule many times. */
function rememberingLast(compute: (input: string) => string): (input: string) => string {
  let last: { input: string; result: string } | undefined;
  return (input) => (last?.input === input ? last : (last = { input, result: compute(input) })).result;
}

const inCluster = (suffix: string) => rememberingLast((clusterId) => `${USER_PREFIX}${clusterId}-${suffix}`);

/** Each of these takes a cluster's id. */
export const clusterUserPrefix = inCluster('');
export const observerName = inCluster('observer');
export const dataUserPrefix = inCluster('data-');
export const replicaUserPrefix = inCluster('replica-');
export const workerUserPrefix = inCluster('worker-');
export const termUserPrefix = inCluster('term-');

/** Names a data user for the map after `version`. The random part keeps anyone from using it before that map is out. */
export const nextDataUserName = ({ id, version }: { id: string; version: number }, random: string): string =>
  `${dataUserPrefix(id)}${version + 1}-${random}`;

/** The version of the map that a data user was made for. */
export const mapVersionOfUser = (user: string): number =>
  parseInt(user.slice(user.lastIndexOf('-data-') + '-data-'.length));

/** The link that a replica's user belongs to. */
export const linkIdOfUser = (user: string): string | undefined => /-replica-(\w+)-/.exec(user)?.[1];

const SPENT = '-spent';

/** What takes the place of a replica's login once it has served. No server has this user, so the replica's AUTH fails. */
export const spentLogin = (user = `${USER_PREFIX}nobody`) => ({ user: user + SPENT, password: 'none' });

export const isSpent = (user: string): boolean => user.endsWith(SPENT);

/** A password as an ACL rule. Only its hash travels, so the node's slow log and MONITOR never show it. */
export const passwordRule = (password: string): string => `#${createHash('sha256').update(password).digest('hex')}`;

type Passwords = Pick<Cluster, 'password' | 'otherPasswords'>;

const clusterPasswordRule = rememberingLast(passwordRule);

/** Every password that a cluster's data users and observer accept now, as ACL rules. */
export function passwordRules({ password, otherPasswords = [] }: Passwords): string[] {
  return [clusterPasswordRule(password), ...otherPasswords.map(({ rule }) => rule)];
}

/** The user as which a leader changes a cluster's servers. The holder's id is random, so no name is ever used in two terms. */
export const termUserName = (clusterId: string, { number, holder }: TermId): string =>
  `${termUserPrefix(clusterId)}${number}-${holder}`;

export function termOfUser(user: string): TermId {
  const [number, holder] = user.split('-').slice(-2);
  return { number: Number(number), holder: holder! };
}
