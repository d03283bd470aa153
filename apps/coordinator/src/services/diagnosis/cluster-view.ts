import { parseSlots } from '@slotwise/placement';
import type { ClusterView, NodeView } from '@slotwise/protocol';
import { addressOf, publicAddress } from '../../model/address.ts';
import type { ServerAddress } from '../../model/servers.ts';
import { sentinelsOf } from '../../redis/sentinel.ts';
import type { Cluster, ClusterNode } from '../../model/records.ts';
import type { Health } from './health.ts';
import { sealState } from '../../decide/seal.ts';

const shown = (node: ServerAddress) => publicAddress(addressOf(node));

function nodeView(cluster: Cluster, node: ClusterNode, health: Health): NodeView {
  const { status = 'unknown', error } = health.liveness(cluster, node.id) ?? {};
  const { id, advertise, weight, zone, ordinal, passwordFrom, sentinel, lentSlots } = node;
  return {
    ...{ id, advertise, weight, zone, ordinal, passwordFrom, lentSlots },
    address: shown(node),
    username: addressOf(node).username,
    sentinel: sentinel && { ...sentinel, urls: sentinelsOf(sentinel).map(shown) },
    slots: parseSlots(node.slots).length,
    status,
    error,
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
    isDiskFull || hasLostKeys || cluster.outdated !== undefined || nodes.some(({ status }) => status === 'down');
  return {
    ...{ id, name, purpose, strategy, keyMapping, version, minLiveNodes, notes, createdAt, activeMigration, nodes },
    health: !serving ? 'down' : flawed ? 'degraded' : 'healthy',
    sealed: sealState(cluster) === 'sealed',
    trustedUsers: cluster.trustedUsers ?? [],
    trial: cluster.trial ?? false,
    outdated: cluster.outdated && true,
    spares: cluster.spares.map((spare) => ({ id: spare.id, address: shown(spare) })),
  };
}
