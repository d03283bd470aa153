import type { ClusterView, NodeView, ReplicaView } from '@slotwise/protocol';
import { addressOf, replicaAddress, shownAddress } from '../../model/address.ts';
import { sentinelsOf } from '../../redis/sentinel.ts';
import type { Cluster, ClusterNode } from '../../model/records.ts';
import { acknowledgeOf, type Replica } from '../../model/replicas.ts';
import type { Health } from './health.ts';
import { ownedSlots } from './owned-slots.ts';
import { sealState } from '../../model/seal.ts';

function replicaView(cluster: Cluster, node: ClusterNode, replica: Replica, health: Health): ReplicaView {
  const { advertise, passwordFrom } = replica;
  const server = replicaAddress(node, replica);
  return {
    address: shownAddress(server),
    username: addressOf(server).username,
    advertise,
    passwordFrom,
    ...health.replica(cluster, node, replica),
  };
}

export function nodeView(cluster: Cluster, node: ClusterNode, health: Health): NodeView {
  const { status = 'unknown', error } = health.liveness(cluster, node.id) ?? {};
  const { id, weight, zone, ordinal, sentinel, lentSlots } = node;
  const { advertise, passwordFrom } = node.primary;
  return {
    id,
    advertise,
    weight,
    zone,
    ordinal,
    passwordFrom,
    lentSlots,
    address: shownAddress(node.primary),
    username: addressOf(node.primary).username,
    sentinel: sentinel && { ...sentinel, urls: sentinelsOf(sentinel).map(shownAddress) },
    replicas: node.replicas?.map((replica) => replicaView(cluster, node, replica, health)),
    waitsForReplica: node.replicas && (node.waitsForReplica ?? false),
    slots: ownedSlots(node).length,
    status,
    error,
    refusesWrites: status === 'down' ? undefined : health.statistics(cluster, id).refusesWrites,
    promotion: health.promotion(cluster, node),
    stats: status === 'down' ? undefined : health.statistics(cluster, id).stats,
  };
}

/** What the API shows of a cluster. It holds no passwords. */
export function clusterView(
  cluster: Cluster,
  health: Health,
  isDiskFull: boolean,
  activeMigration?: string,
): ClusterView {
  const { id, name, purpose, strategy, keyMapping, version, minLiveNodes, notes, createdAt } = cluster;
  const nodes = cluster.nodes.map((node) => nodeView(cluster, node, health));
  const serving = nodes.some(({ status, slots }) => status !== 'down' && slots > 0);
  const hasLostKeys = cluster.nodes.some(({ keysLost }) => keysLost);
  const flawed =
    isDiskFull ||
    hasLostKeys ||
    cluster.outdated !== undefined ||
    nodes.some((node) => [node, ...(node.replicas ?? [])].some(({ error }) => error !== undefined)) ||
    nodes.some(({ refusesWrites }) => refusesWrites);
  return {
    id,
    name,
    purpose,
    strategy,
    keyMapping,
    version,
    minLiveNodes,
    notes,
    createdAt,
    activeMigration,
    nodes,
    health: !serving ? 'down' : flawed ? 'degraded' : 'healthy',
    sealed: sealState(cluster) === 'sealed',
    trustedUsers: cluster.trustedUsers ?? [],
    acknowledge: acknowledgeOf(cluster),
    trial: cluster.trial ?? false,
    outdated: cluster.outdated && true,
    spares: cluster.spares.map((spare) => ({ id: spare.id, address: shownAddress(spare) })),
  };
}
