// Which replicas may acknowledge a node's writes, and whether writes wait for one. It is decided on a fresh observation
// of the primary, so no replica is given up while it may be the only one left with the data.
import { serverOf, shownAddress } from '../model/address.ts';
import type { Change, Transition } from '../model/change.ts';
import { nodeOf, withNode } from '../model/cluster.ts';
import { isLinked, isStillPrimary } from '../model/identity.ts';
import { keepsPosition, progressOf, supersedes } from '../model/position.ts';
import type { Cluster, ClusterNode } from '../model/records.ts';
import {
  notInSync,
  type Replica,
  type ReplicaLink,
  type ReplicaState,
  wantsReplicatedWrites,
  withoutLink,
  withoutLinks,
} from '../model/replicas.ts';
import type { Observation, ReplicaSettings } from '../model/servers.ts';
import { spentLogin } from '../model/user-names.ts';
import { applying, type ServerAction } from './actions.ts';
import { findFreeze } from './freezes.ts';
import { datasetOf } from './succession.ts';
import { deleteReplicaUsers } from './users.ts';

export interface LinkContext {
  cluster: Cluster;
  node: ClusterNode;
  /** The primary, whose former data users are all retired. */
  seen: Observation;
  stateOf: (replica: Replica) => ReplicaState;
  /** No replica has acknowledged anything for too long. */
  isUnacknowledged: boolean;
  downAfterMs: number;
  now: number;
  elapsed: number;
}

type LinkedReplica = Replica & { link: ReplicaLink };

/** A change to a node's replication, which is dropped if that has changed since it was decided. */
export function changeReplication(
  node: ClusterNode,
  change: Partial<ClusterNode>,
  audit?: Change['audit'],
): Transition {
  return (cluster) => {
    const latest = nodeOf(cluster, node.id);
    const fields = ['replicas', 'failover', 'waitsForReplica'] as const;
    if (
      !isStillPrimary({ runId: node.primary.runId }, latest.primary) ||
      fields.some((field) => latest[field] !== node[field])
    )
      return undefined;
    const waits = { ...latest, ...change }.waitsForReplica;
    const reason = `Writes on node ${node.id} ${waits ? 'wait' : 'no longer wait'} for a replica`;
    return {
      cluster: withNode(cluster, node.id, change),
      audit,
      reason: waits === node.waitsForReplica ? undefined : reason,
    };
  };
}

export const withLink = ({ replicas }: ClusterNode, replica: Replica, link: ReplicaLink): Partial<ClusterNode> => ({
  replicas: replicas!.map((each) => (each === replica ? { ...serverOf(each), link } : each)),
});

export function decideLinks(context: LinkContext): ServerAction[] {
  const { cluster, node, seen, stateOf } = context;
  const { replicas = [], failover } = node;
  const commit = (change: Partial<ClusterNode>, audit?: Change['audit']): ServerAction[] => [
    { type: 'commit', transition: changeReplication(node, change, audit) },
  ];
  const nameOf = (replica: Replica) => `Replica ${shownAddress(replica)} of node ${node.id}`;

  const unsaving = unsaveLogins(context);
  if (unsaving.length > 0) return unsaving;
  if (failover) {
    const detail = `Node ${node.id} keeps its primary, which answers.`;
    return findFreeze(cluster, failover.id) ? [] : commit(withoutLinks(node), { action: 'cancelFailover', detail });
  }
  const linked = replicas.filter((replica): replica is LinkedReplica => replica.link !== undefined);
  const cutOff = deleteReplicaUsers(
    seen.users,
    cluster.id,
    linked.map(({ link }) => link.id),
  );
  if (cutOff.length > 0) return applying(cutOff);

  for (const replica of linked) {
    const fault = faultOf(replica.link, stateOf(replica), context);
    if (!fault) continue;
    const detached = { ...withoutLink(replica), notBefore: context.now + context.downAfterMs };
    // This replica may have acknowledged writes that the others lack, so they count again only once they have caught up.
    const others = replicas.map((each) => (each === replica ? detached : notInSync(each)));
    const waitsForReplica = linked.length > 1 ? node.waitsForReplica : undefined;
    const audit = { action: 'detachReplica', detail: `${nameOf(replica)} ${fault}, and was cut off.` };
    return commit({ replicas: others, waitsForReplica }, audit);
  }

  const wantsWait = wantsReplicatedWrites(cluster, node);
  if (node.waitsForReplica && (!wantsWait || linked.length === 0 || context.isUnacknowledged)) {
    return commit({ replicas: node.replicas?.map(notInSync), waitsForReplica: undefined });
  }
  for (const replica of replicas) {
    const server = stateOf(replica).seen;
    if (!server || !needsLogin(replica, server, context) || reasonToKeepDetached(cluster, node, seen, replica, server))
      continue;
    return [{ type: 'link-replica', replica, runId: server.runId }];
  }
  const isUnbounded = ({ link, cutOffBefore }: Replica) => !link && !cutOffBefore;
  const progress = progressOf(datasetOf(cluster, node, seen));
  if (keepsPosition(cluster, node) && progress.version > 0 && replicas.some(isUnbounded)) {
    // Should the primary restart with this count or a later one, the node need not wait for these replicas.
    const cutOffBefore = { ...progress, count: progress.count + 1 };
    const bounded = replicas.map((each) => (isUnbounded(each) ? { ...each, cutOffBefore } : each));
    return [...applying([{ type: 'advance-position' }]), ...commit({ replicas: bounded })];
  }

  const following = linked.filter((replica) => isFollowing(replica.link, stateOf(replica), seen));
  if (wantsWait && !node.waitsForReplica) {
    if (following.length === 0 || seen.replication.acknowledged.length === 0 || context.isUnacknowledged) return [];
    // Only a fence makes every client wait.
    const transition = changeReplication(node, { replicas: replicas.map(notInSync), waitsForReplica: true });
    return [{ type: 'fence', transition }];
  }
  for (const replica of following) {
    const { link } = replica;
    const { id: replicationId, offset } = seen.replication;
    if (link.catchUpTo?.replicationId !== replicationId) {
      return commit(withLink(node, replica, { ...link, catchUpTo: { replicationId, offset }, inSync: undefined }));
    }
    const hasCaughtUp = stateOf(replica).seen!.replication.offset >= link.catchUpTo.offset;
    if (link.inSync || !hasCaughtUp) continue;
    const audit = { action: 'attachReplica', detail: `${nameOf(replica)} is in sync.` };
    return commit(withLink(node, replica, { ...link, inSync: true }), audit);
  }
  return [];
}

/** Whether a replica is known to have given up its login. Until then it can copy any server that has its user. */
const hasSpentLogin = (link: ReplicaLink, { seen }: ReplicaState): boolean => seen?.user === spentLogin(link.user).user;

/** The user of a replica that has yet to give up its login or to catch up. */
export const connectingLogin = ({ link }: Replica, state: ReplicaState): string | undefined =>
  link && !(link.inSync && hasSpentLogin(link, state)) ? link.user : undefined;

/** Takes the users of connecting replicas out of a save of the operator's, since they would work after a restart. */
function unsaveLogins({ node, seen, stateOf }: LinkContext): ServerAction[] {
  const users = (node.replicas ?? []).flatMap((replica) => {
    const { link } = replica;
    const isSaved = link && link.aclSaves !== seen.acl.saves && isEnabled(seen, link.user);
    return isSaved && !hasSpentLogin(link, stateOf(replica)) ? link.user : [];
  });
  // CONFIG RESETSTAT changes the count too, and is no save.
  return applying(
    users.length > 0 && seen.acl.saves > 0 ? [{ type: 'unsave-users', users, save: seen.acl.savedWith }] : [],
  );
}

const isEnabled = ({ users }: Observation, user: string) => users.some(({ name, enabled }) => enabled && name === user);

const isFollowing = (link: ReplicaLink, { seen }: ReplicaState, primary: Observation): boolean =>
  isLinked(link, seen) && seen!.replication.isConnected && seen!.replication.id === primary.replication.id;

/** Why a link has to end, if it does. There is no time limit on a replica's first full sync. */
function faultOf(link: ReplicaLink, state: ReplicaState, context: LinkContext): string | undefined {
  const { seen, disconnectedSince = Infinity } = state;
  if (state.isDown && (state.isSilent || link.inSync)) return 'is down';
  if (seen && !isLinked(link, seen)) return 'has restarted';
  if (seen?.priority === 0) return 'has replica-priority 0';
  if (!seen || !link.inSync) return undefined;
  if (!seen.replicaOf) return 'was promoted by somebody else';
  if (seen.replication.isConnected && seen.replication.id !== link.catchUpTo!.replicationId)
    return 'follows another server';
  return context.elapsed - disconnectedSince > context.downAfterMs ? 'cannot reach its primary' : undefined;
}

/** Whether a replica needs a user on the primary: its first, or one in place of a user that was lost or has served. */
function needsLogin(replica: Replica, server: NonNullable<ReplicaState['seen']>, context: LinkContext) {
  const { link, notBefore = 0 } = replica;
  if (!link) return context.now >= notBefore;
  const { isConnected, isCopying } = server.replication;
  return (
    !isEnabled(context.seen, link.user) || (hasSpentLogin(link, context.stateOf(replica)) && !isConnected && !isCopying)
  );
}

/** Why a server may not be given a login, with which it would copy the primary. */
export function reasonToKeepDetached(
  cluster: Cluster,
  node: ClusterNode,
  primary: Observation,
  { cutOffBefore }: Replica,
  seen: Observation & ReplicaSettings,
): 'has-lost-writes' | 'priority-0' | 'failed-disk' | undefined {
  const [ours, theirs] = [datasetOf(cluster, node, primary), datasetOf(cluster, node, seen)];
  // Keys without a reign are of unknown age. An operator has given them up if the server was cut off before that order.
  const isGivenUp = !theirs.reign && (cutOffBefore?.version ?? Infinity) < (node.lossAcceptedAt ?? 0);
  if (keepsPosition(cluster, node) && !supersedes(ours, theirs, node) && !isGivenUp) return 'has-lost-writes';
  // Any replica can satisfy a WAIT, and the write would be lost if that one could not be promoted.
  if (seen.priority === 0) return 'priority-0';
  // Redis ends a replica that gets a write which it cannot save.
  return seen.refusesWrites === 'disk' ? 'failed-disk' : undefined;
}
