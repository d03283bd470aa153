// What to do about the server at a replica's address, given a fresh observation of it.
import { counted, SlotwiseError } from '@slotwise/protocol';
import { advertisedAddress, primaryAddress, replicaAddress, shownAddress } from '../model/address.ts';
import { assertNoneMissing } from '../model/databases.ts';
import { assertMayBecome, isCopyOf, isLinked, type OwnerOfServer } from '../model/identity.ts';
import type { Cluster, ClusterNode } from '../model/records.ts';
import type { Replica, ReplicaLink } from '../model/replicas.ts';
import { dataKeysOf, type Observation, type ReplicaSettings } from '../model/servers.ts';
import { isSpent, spentLogin } from '../model/user-names.ts';
import { applying, type ServerAction } from './actions.ts';
import { keepSealed } from './seal/keep-sealed.ts';
import { mayHaveWrongOffset, restorePsync } from './psync.ts';
import {
  dataUsersThrough,
  deleteWorkerUsers,
  deleteReplicaUsers,
  deleteUsers,
  retire,
  type ServerMemory,
} from './users.ts';

export interface ReplicaContext {
  cluster: Cluster;
  node: ClusterNode;
  replica: Replica;
  seen: Observation & ReplicaSettings;
  memory: ServerMemory;
  ownerOf: OwnerOfServer;
  /** The primary passed its latest check, and has not fallen silent since. */
  isPrimaryUp: boolean;
  /** The latest observation of the primary, however old. */
  primary: Observation | undefined;
}

/** Whether a failover needs this replica to stop replicating. A switchover needs that only of the one that it promotes. */
export const mustStop = ({ failover }: ClusterNode, { url }: Replica): boolean =>
  failover !== undefined && (failover.planned?.url ?? url) === url;

/** The next steps for the server, or none. Throws if it may not be made a replica, which would delete its keys. */
export function decideReplica(context: ReplicaContext): ServerAction[] {
  const { cluster, node, replica, seen, memory, ownerOf } = context;
  if (cluster.outdated) return [];
  const address = replicaAddress(node, replica);
  assertMayBecome(cluster, node.id, seen, ownerOf);
  if (seen.runId === node.primary.runId || seen.runId === node.primary.successor) {
    throw new SlotwiseError('node-duplicate', `${shownAddress(address)} is the primary of node ${node.id} itself.`);
  }
  // The server may be a former primary, which stale clients and other replicas still reach.
  const shutting = [
    ...retire(dataUsersThrough(seen.users, cluster.id, node.primary.user), memory),
    ...deleteWorkerUsers(seen.users, cluster.id),
    ...deleteReplicaUsers(seen.users, cluster.id, []),
  ];
  if (shutting.length > 0) return applying(shutting);

  assertNoneMissing(node.id, seen);
  const link = isLinked(replica.link, seen) ? replica.link : undefined;
  const keys = dataKeysOf(seen);
  // A copy that was flushed has lost its map, and still shows the counts of the clients that have written since.
  const isFlushedCopy = !seen.head && (seen.position !== undefined || seen.runId === replica.formerRunId);
  if (!link && keys > 0 && !isCopyOf(seen.head, cluster, node.id) && !isFlushedCopy) {
    throw new SlotwiseError(
      'node-not-empty',
      `${shownAddress(address)} holds ${counted(keys, 'key')} and is no copy of node ${node.id}, so it was left untouched. Empty it, or take it off the node's replicas.`,
    );
  }
  if (!link?.inSync && mayHaveWrongOffset(node, seen, context.primary)) return [{ type: 'replicate' }];
  const login = decideLogin(link, context);
  if (login.length > 0) return login;
  if (mustStop(node, replica)) {
    // Clients may still be connected from when it was a primary. Once it is one again, their WAITs could be answered
    // for writes that it no longer has, so their users are deleted.
    const users = dataUsersThrough(seen.users, cluster.id, node.primary.user);
    const stopping: ServerAction[] = seen.replicaOf ? [{ type: 'replicate' }] : [];
    return [...applying(deleteUsers(users)), ...stopping];
  }
  const restoring = seen.replicaOf ? restorePsync(seen.acl) : [];
  return restoring.length > 0 ? restoring : keepSealed(cluster, address, seen, memory);
}

/**
 * A replica that could sign in whenever it liked would copy a primary that has restarted empty. So its login is spoiled as
 * soon as it has connected. Redis checks a login only then, so the open connection goes on.
 */
function decideLogin(link: ReplicaLink | undefined, { node, seen, isPrimaryUp }: ReplicaContext): ServerAction[] {
  const { isConnected, isCopying } = seen.replication;
  // A replica that was in sync and that somebody has promoted may not reconnect on this link. It gets a new one.
  const mayConnect = link && isPrimaryUp && !node.failover && (seen.replicaOf !== undefined || !link.inSync);
  const hasLogin = seen.user === link?.user;
  if (mayConnect && seen.user !== spentLogin(link.user).user && !(hasLogin && seen.replicaOf)) {
    const from = { ...advertisedAddress(primaryAddress(node)), user: link.user, password: link.password };
    return [{ type: 'replicate', from }];
  }
  if (!seen.replicaOf || isSpent(seen.user) || (mayConnect && !isConnected && !isCopying)) return [];
  return applying([{ type: 'set-replication-login', ...spentLogin(hasLogin ? link.user : undefined) }]);
}
