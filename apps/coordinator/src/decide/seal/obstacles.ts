// Whom sealing a server would cut off.
import { databasesOf } from '@slotwise/placement';
import { describeKeys, unlistedAmong } from '../../model/databases.ts';
import { firstOf } from '../../model/figures.ts';
import { OPERATOR_USER } from '../../model/user-names.ts';
import type { ObservedClient, SealSettings, ServerUse, UseCounts } from '../../model/seal.ts';
import { mustSwitchOffDefault, usersToSeal } from './rights.ts';
import { visitorsOf } from './visitors.ts';

const CLIENTS_NAMED = 10;

/** Something that sealing a server would break. */
export interface Obstacle {
  /** `monitor` stands for any connection of `default` that uses no data. A `doubt` stops nothing. */
  kind: 'data-client' | 'other-database' | 'replication' | 'monitor' | 'doubt';
  message: string;
}

/** The clients that use the cluster's data without Slotwise: the keys of its databases, or channels, which have no database. */
export const outsideClients = (
  { keyMapping }: Pick<SealSettings, 'keyMapping'>,
  clients: ObservedClient[],
): ObservedClient[] =>
  clients.filter(
    ({ activity, database }) =>
      activity === 'channels' || (activity === 'keys' && databasesOf(keyMapping).includes(database)),
  );

export function describeClients(clients: ObservedClient[]): string {
  const named = clients.map(({ name, address, user, database, lastCommand, activity }) => {
    const doing = activity === 'replica' || activity === 'sentinel' ? `a ${activity}` : `last ran ${lastCommand}`;
    return `${name && `${name} at `}${address} (user ${user}, ${database === 0 ? '' : `database ${database}, `}${doing})`;
  });
  return firstOf(named, CLIENTS_NAMED);
}

/** What an operator has to settle, or accept, before this server is sealed. `earlier` has its counts, oldest first. */
export function sealObstacles(
  cluster: SealSettings,
  nodeId: string,
  server: ServerUse,
  earlier: readonly UseCounts[] = [],
): Obstacle[] {
  const sealing = new Set(usersToSeal(cluster, server).map(({ name }) => name));
  const affected = server.clients.filter(({ user }) => sealing.has(user));
  const losesOtherDatabases = server.databases === undefined && sealing.size > 0;
  const obstacles: Obstacle[] = [];

  const cutOff = losesOtherDatabases
    ? affected.filter(({ activity }) => activity === 'keys' || activity === 'channels')
    : outsideClients(cluster, affected);
  if (cutOff.length > 0) {
    const message = `Sealing node ${nodeId} would cut off clients that use its data without Slotwise: ${describeClients(cutOff)}. Move them to Slotwise, or trust their user.`;
    obstacles.push({ kind: 'data-client', message });
  }

  const visitors = sealing.size > 0 && visitorsOf(cluster, server, earlier);
  if (visitors) {
    const { areCertain, evidence } = visitors;
    const message = areCertain
      ? `Sealing node ${nodeId} would cut off a program that connects for each call: ${evidence}. Move it to Slotwise, trust its user, or accept this check if those were health checks.`
      : `Sealing node ${nodeId} may cut off a program that connects for each call: ${evidence}. Make sure that those were monitors or trusted users.`;
    obstacles.push({ kind: areCertain ? 'data-client' : 'doubt', message });
  }

  // Keys do not say whose they are. A trusted user who is connected to their database is taken for their owner.
  const trusted = server.clients.filter(({ user }) => cluster.trustedUsers?.includes(user));
  const stranded = unlistedAmong(server.keyspace, databasesOf(cluster.keyMapping)).filter(
    (other) => !trusted.some(({ database }) => database === other.database),
  );
  if (losesOtherDatabases && stranded.length > 0) {
    const message = `Node ${nodeId} has keys outside the cluster's databases (${describeKeys(stranded)}), and sealing it takes them from ${[...sealing].join(', ')} too. List their database in the cluster's spread, move them, or connect their program as a trusted user.`;
    obstacles.push({ kind: 'other-database', message });
  }

  if (!sealing.has('default') || !mustSwitchOffDefault(cluster, server)) return obstacles;
  // Every connection is listed as `default` until it has signed in, Slotwise's own too.
  const asDefault = affected.filter(
    ({ user, lastCommand }) => user === 'default' && !/^(nothing|auth)$/.test(lastCommand),
  );
  for (const [kind, activities] of [
    ['replication', ['replica', 'sentinel']],
    ['monitor', ['other']],
  ] as const) {
    const clients = asDefault.filter(({ activity }) => activities.some((is) => is === activity));
    if (clients.length === 0) continue;
    const remedy =
      kind === 'replication'
        ? 'Give each a user of its own first: masteruser for a replica, auth-user for a Sentinel.'
        : `Give each a user of its own first, or sign it in as ${OPERATOR_USER} afterwards.`;
    const message = `Node ${nodeId} has an AOF, so sealing it switches the user default off. These sign in as default: ${describeClients(clients)}. ${remedy}`;
    obstacles.push({ kind, message });
  }
  return obstacles;
}
