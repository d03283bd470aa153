// An operator's change of a node's list of replicas.
import { shownAddress } from '../model/address.ts';
import type { Change } from '../model/change.ts';
import { leavingReplicas, nodeOf, withNode, withTombstones } from '../model/cluster.ts';
import type { Cluster, ClusterNode } from '../model/records.ts';
import { notInSync, type Replica } from '../model/replicas.ts';
import type { Server } from '../model/servers.ts';

export interface ReplicaListContext {
  isPrimaryUp: boolean;
  isUp: (replica: Replica) => boolean;
  now: number;
}

/** The node's replica at this server's address, whatever the credentials. */
export function replicaAt(node: ClusterNode, server: Server): Replica | undefined {
  return node.replicas?.find((replica) => shownAddress(replica) === shownAddress({ ...server, id: node.id }));
}

/** The API shows addresses without credentials, so one that is given back that way keeps the credentials that it has. */
export function withCredentials(node: ClusterNode, input: Server): Server {
  const isBare = !input.url.includes('@') && input.passwordFrom === undefined;
  const { url, passwordFrom } = (isBare && replicaAt(node, input)) || input;
  return { url, passwordFrom, advertise: input.advertise };
}

export function withReplicaList(cluster: Cluster, id: string, servers: Server[], context: ReplicaListContext): Cluster {
  const node = nodeOf(cluster, id);
  const replicas = servers.map((server) => ({ ...replicaAt(node, server), ...server }));
  const unlinked = (node.replicas ?? []).filter(({ link }) => link && !replicas.some((kept) => kept.link === link));
  // The removed replica may have had writes that the others lack, so they must sync again. If the primary is down
  // they cannot, and the operator has chosen to go on without those writes.
  const kept = unlinked.length > 0 && context.isPrimaryUp ? replicas.map(notInSync) : replicas;
  const changed = withNode(cluster, id, { replicas: kept.length > 0 ? kept : undefined });
  // A removed replica that is down gets no tombstone, or the coordinator would keep calling it for days.
  return withTombstones(changed, leavingReplicas(node, unlinked.filter(context.isUp)), context.now);
}

/** Makes another change to a node, such as of its address, together with that of its list. */
export function changeWithReplicaList(
  cluster: Cluster,
  id: string,
  servers: Server[],
  other: (cluster: Cluster) => Change,
  context: ReplicaListContext,
): Change {
  // The last replicas leave while they still have their links, which a new primary would end without a tombstone.
  if (servers.length === 0) return other(withReplicaList(cluster, id, servers, context));
  const change = other(cluster);
  return { ...change, cluster: withReplicaList(change.cluster, id, servers, context) };
}
