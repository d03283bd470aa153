// Reading and editing a cluster's record, which is never changed in place.
import { SlotwiseError } from '@slotwise/protocol';
import type { Cluster, ClusterNode, Primary, Tombstone } from './records.ts';
import type { Replica } from './replicas.ts';
import type { Server } from './servers.ts';

const TOMBSTONES_KEPT = 1000;

export function nodeOf(cluster: Cluster, id: string): ClusterNode {
  const node = cluster.nodes.find((candidate) => candidate.id === id);
  if (!node) throw new SlotwiseError('not-found', `Cluster ${cluster.name} has no node ${id}.`);
  return node;
}

export function withNode(cluster: Cluster, id: string, change: Partial<ClusterNode>): Cluster {
  return { ...cluster, nodes: cluster.nodes.map((node) => (node.id === id ? { ...node, ...change } : node)) };
}

export function withPrimary(cluster: Cluster, id: string, change: Partial<Primary>): Cluster {
  return withNode(cluster, id, { primary: { ...nodeOf(cluster, id).primary, ...change } });
}

type LeavingServer = Omit<Tombstone, 'since'>;

const leaving = ({ id, primary: { user } }: ClusterNode, { url, passwordFrom }: Server): LeavingServer => ({
  id,
  url,
  passwordFrom,
  user,
});

export const leavingPrimary = (node: ClusterNode): LeavingServer => leaving(node, node.primary);

/** Those of a node's replicas that were following it, for when they leave the cluster. */
export const leavingReplicas = (node: ClusterNode, replicas: readonly Replica[] = []): LeavingServer[] =>
  replicas.flatMap((replica) => (replica.link ? leaving(node, replica) : []));

/** The servers that leave the cluster with a node. */
export const leavingServers = (node: ClusterNode): LeavingServer[] => [
  leavingPrimary(node),
  ...leavingReplicas(node, node.replicas),
];

/** Adds a tombstone for each of these servers. It stays until the server is seen to refuse the cluster's clients. */
export function withTombstones(cluster: Cluster, servers: readonly LeavingServer[], now: number): Cluster {
  const since = new Date(now).toISOString();
  const added = servers.map((server): Tombstone => ({ since, ...server }));
  const others = cluster.tombstones.filter(({ url }) => !added.some((tombstone) => tombstone.url === url));
  return { ...cluster, tombstones: [...others, ...added].slice(-TOMBSTONES_KEPT) };
}

/** Throws if the database is older than the nodes. Acting on its slot table would fork the map and delete live keys. */
export function assertUpToDate({ name, outdated }: Cluster): void {
  if (!outdated) return;
  throw new SlotwiseError(
    'node-map-newer',
    `${outdated.reason} Nothing changes until you run: slotwise catch-up ${name}`,
  );
}
