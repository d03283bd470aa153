// What a node's replicas can do now. The record alone does not tell, since it cannot change while the primary is down.
import type { NodeView, ReplicaView } from '@slotwise/protocol';
import type { ClusterController } from '../../controller/cluster-controller.ts';
import { reasonToKeepDetached } from '../../decide/replica-links.ts';
import { chooseSuccessor, replicasSuffice } from '../../decide/succession.ts';
import { shownAddress } from '../../model/address.ts';
import { isLinked } from '../../model/identity.ts';
import { keepsPosition } from '../../model/position.ts';
import type { ClusterNode } from '../../model/records.ts';
import type { Replica } from '../../model/replicas.ts';

const KEPT_DETACHED = {
  'has-lost-writes': 'It has writes that the primary lacks, so it is left as it is.',
  'priority-0': 'It has replica-priority 0, so it must not confirm writes.',
  'failed-disk': 'It cannot write to its disk.',
};

/** Why a replica that answers is not allowed to copy its primary, if it is not. */
export function whyKeptDetached(cluster: ClusterController, node: ClusterNode, replica: Replica) {
  const primary = cluster.loopOf(node.id);
  const { seen } = cluster.replicaLoopOf(node.id, replica).state;
  // A primary that is only just getting its position supersedes nothing yet.
  const isJudged = primary.isUp && (primary.lastSeen?.position?.reign || !keepsPosition(cluster.record, node));
  if (!seen || !isJudged || (replica.link && seen.replication.isConnected)) return undefined;
  return reasonToKeepDetached(cluster.record, node, primary.lastSeen!, replica, seen);
}

export function replicaStateOf(
  cluster: ClusterController,
  node: ClusterNode,
  replica: Replica,
): Pick<ReplicaView, 'state' | 'status' | 'error'> {
  const { link } = replica;
  const { liveness, state } = cluster.replicaLoopOf(node.id, replica);
  const kept = whyKeptDetached(cluster, node, replica);
  const health = { status: liveness.status, error: liveness.error ?? (kept && KEPT_DETACHED[kept]) };
  const isCutOff = state.isSilent || (state.seen && !isLinked(link, state.seen));
  if (!link || kept || isCutOff) return { ...health, state: 'detached' };
  if (state.seen?.replication.isConnected) return { ...health, state: link.inSync ? 'in-sync' : 'syncing' };
  return { ...health, state: cluster.livenessOf(node.id)!.passing ? 'syncing' : 'detached' };
}

/** Present while a node is down, and only a silent server's return or an operator can end that. */
export function promotionOf(cluster: ClusterController, node: ClusterNode): NodeView['promotion'] {
  const loop = cluster.loopOf(node.id);
  if (!node.replicas || loop.liveness.isLive) return undefined;
  const context = loop.failoverContext();
  if (replicasSuffice(cluster.record, node, context)) return undefined;
  const { best, reason } = chooseSuccessor(cluster.record, node, context);
  return reason && best ? { to: shownAddress(best.server), reason } : undefined;
}
