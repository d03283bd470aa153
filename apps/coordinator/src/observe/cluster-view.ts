import { parseSlots } from '@slotwise/placement';
import type { ClusterView } from '@slotwise/protocol';
import { publicAddress } from '../nodes/address.ts';
import { addressOf } from '../nodes/admins.ts';
import type { Cluster } from '../store/records.ts';

/** What the API shows of a cluster. It holds no credentials. */
export function clusterView(cluster: Cluster, activeMigration?: string): ClusterView {
  const { id, name, purpose, strategy, keyMapping, version, notes, createdAt } = cluster;
  return {
    ...{ id, name, purpose, version, notes, createdAt, activeMigration },
    strategy: strategy as ClusterView['strategy'],
    keyMapping: keyMapping as ClusterView['keyMapping'],
    health: 'healthy',
    nodes: cluster.nodes.map((node) => ({
      id: node.id,
      address: publicAddress(addressOf(node)),
      advertise: node.advertise,
      weight: node.weight,
      zone: node.zone,
      ordinal: node.ordinal,
      slots: parseSlots(node.slots).length,
      status: 'unknown',
    })),
    spares: cluster.spares.map((spare) => ({ id: spare.id, address: publicAddress(addressOf(spare)) })),
  };
}
