// Which replicas may acknowledge a node's writes, and whether writes wait for one. It is decided on a fresh observation
// of the primary, so no replica is given up while it may be the only one left with the data.
import { replicaAddress, serverOf, shownAddress } from '../model/address.ts';
import type { Change, Transition } from '../model/change.ts';
import { nodeOf, withNode } from '../model/cluster.ts';
import { isLinked, isStillPrimary } from '../model/identity.ts';
import { isPlanted } from '../model/planted-bugs.ts';
import type { Cluster, ClusterNode } from '../model/records.ts';
import {
  notInSync,
  type Replica,
  type ReplicaLink,
  type ReplicaState,
  wantsReplicatedWrites,
  withoutLinks,
} from '../model/replicas.ts';
import type { Observation } from '../model/servers.ts';
import { applying, type ServerAction } from './actions.ts';
import { findFreeze } from './freezes.ts';
import { deleteReplicaUsers } from './users.ts';

export interface LinkContext {
  cluster: Cluster;
  node: ClusterNode;
  /** The primary, whose former data users are all retired. */
  seen: Observation;
  stateOf: (replica: Replica) => ReplicaState;
  /** For how long the primary has had no replica that acknowledges. */
  unacknowledgedForMs: number;
  downAfterMs: number;
  now: number;
  elapsed: number;
}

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
  const nameOf = (replica: Replica) => `Replica ${shownAddress(replicaAddress(node, replica))} of node ${node.id}`;

  if (failover) {
    const detail = `Node ${node.id} keeps its primary, which answers.`;
    return findFreeze(cluster, failover.id) ? [] : commit(withoutLinks(node), { action: 'cancelFailover', detail });
  }
  const linked = replicas.filter((replica): replica is Required<Replica> => replica.link !== undefined);
  const cutOff = deleteReplicaUsers(
    seen.users,
    cluster.id,
    linked.map(({ link }) => link.id),
  );
  if (cutOff.length > 0) return applying(cutOff);

  for (const replica of linked) {
    const fault = faultOf(replica.link, stateOf(replica), context);
    if (!fault) continue;
    // It may have acknowledged writes that the others lack, so they count again only once they have caught up.
    const others = replicas.map((each) =>
      each === replica ? { ...serverOf(each), notBefore: context.now + context.downAfterMs } : notInSync(each),
    );
    const waitsForReplica = linked.length > 1 ? node.waitsForReplica : undefined;
    const audit = { action: 'detachReplica', detail: `${nameOf(replica)} ${fault}, and was cut off.` };
    return commit({ replicas: others, waitsForReplica }, audit);
  }

  const wantsWait = wantsReplicatedWrites(cluster, node);
  const isStalled = linked.length === 0 || context.unacknowledgedForMs > context.downAfterMs / 2;
  if (node.waitsForReplica && (!wantsWait || isStalled)) {
    return commit({ replicas: node.replicas?.map(notInSync), waitsForReplica: undefined });
  }
  for (const replica of replicas) {
    const runId = runIdToLink(replica, context);
    if (runId) return [{ type: 'link-replica', replica, runId }];
  }

  const following = linked.filter((replica) => isFollowing(replica.link, stateOf(replica), seen));
  if (wantsWait && !node.waitsForReplica) {
    if (following.length === 0 || seen.replication.acknowledging === 0) return [];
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
    if (link.inSync || !(hasCaughtUp || isPlanted('replica-counted-early'))) continue;
    const audit = { action: 'attachReplica', detail: `${nameOf(replica)} is in sync.` };
    return commit(withLink(node, replica, { ...link, inSync: true }), audit);
  }
  return [];
}

const isFollowing = (link: ReplicaLink, { seen }: ReplicaState, primary: Observation): boolean =>
  isLinked(link, seen) && seen!.replication.isConnected && seen!.replication.id === primary.replication.id;

/** Why a link has to end, if it does. There is no time limit on a replica's first full sync. */
function faultOf(link: ReplicaLink, state: ReplicaState, context: LinkContext): string | undefined {
  const { seen, disconnectedSince = Infinity } = state;
  if (state.isDown && (state.isSilent || link.inSync)) return 'is down';
  if (seen && !isLinked(link, seen)) return 'has restarted';
  if (!seen || !link.inSync) return undefined;
  if (!seen.replicaOf) return 'was promoted by somebody else';
  if (seen.replication.isConnected && seen.replication.id !== link.catchUpTo!.replicationId)
    return 'follows another server';
  return context.elapsed - disconnectedSince > context.downAfterMs ? 'cannot reach its primary' : undefined;
}

/** The run_id of a replica that needs a user on the primary: its first, or one in place of a user that was lost or saved. */
function runIdToLink(replica: Replica, { node, seen, stateOf, now }: LinkContext): string | undefined {
  const { link, notBefore = 0 } = replica;
  if (link) {
    const isUsable = seen.users.some(({ name, enabled }) => enabled && name === link.user);
    return isUsable && seen.aclSaves === link.aclSaves ? undefined : link.runId;
  }
  const server = stateOf(replica).seen;
  return server && now >= notBefore && !hasLostKeysOf(node, server) ? server.runId : undefined;
}

/** Whether a replica has keys from before its primary lost them. A full sync would wipe them. */
export const hasLostKeysOf = ({ keysLost }: ClusterNode, { head, keys }: Observation): boolean =>
  keysLost !== undefined && head !== undefined && head.version <= keysLost.version && keys - 1 > keysLost.keysAfter;
