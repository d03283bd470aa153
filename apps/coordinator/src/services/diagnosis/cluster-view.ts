import { parseSlots } from '@slotwise/placement';
import type { ClusterView, NodeView } from '@slotwise/protocol';
import { publicAddress } from '../../model/address.ts';
import { addressOf, type NodeRef } from '../../redis/admins.ts';
import { sentinelsOf } from '../../redis/sentinel.ts';
import type { Cluster, ClusterNode } from '../../model/records.ts';
import type { Health } from './health.ts';
import type { NodeHealth } from './node-health.ts';

const shown = (node: NodeRef) => publicAddress(addressOf(node));

function nodeView(node: ClusterNode, health: NodeHealth | undefined): NodeView {
  const { id, advertise, weight, zone, ordinal, passwordFrom, sentinel, lentSlots } = node;
  return {
    ...{ id, advertise, weight, zone, ordinal, passwordFrom, lentSlots },
    address: shown(node),
    username: addressOf(node).username,
    sentinel: sentinel && { ...sentinel, urls: sentinelsOf(sentinel).map(shown) },
    slots: parseSlots(node.slots).length,
    status: health?.status ?? 'unknown',
    error: health?.error,
    stats: health?.status === 'down' ? undefined : health?.stats,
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
  const nodes = cluster.nodes.map((node) => nodeView(node, health.of(cluster, node.id)));
  const serving = nodes.some(({ status, slots }) => status !== 'down' && slots > 0);
  const flawed = isDiskFull || cluster.outdated !== undefined || nodes.some(({ status }) => status === 'down');
  return {
    ...{ id, name, purpose, strategy, keyMapping, version, minLiveNodes, notes, createdAt, activeMigration, nodes },
    health: !serving ? 'down' : flawed ? 'degraded' : 'healthy',
    outdated: cluster.outdated && true,
    spares: cluster.spares.map((spare) => ({ id: spare.id, address: shown(spare) })),
  };
}
