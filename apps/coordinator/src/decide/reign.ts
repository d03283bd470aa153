// Keeping the position of a `store` node with replicas up to date.
import { withNode } from '../model/cluster.ts';
import { keepsPosition, nextReign } from '../model/position.ts';
import type { Cluster, ClusterNode } from '../model/records.ts';
import type { Observation } from '../model/servers.ts';
import { applying, type ServerAction } from './actions.ts';
import { datasetOf } from './succession.ts';
import type { ServerMemory } from './users.ts';

/**
 * Begins a reign on a server. A fence must follow, so that the next reign has a higher version. `isWhole` says that the
 * server has every confirmed write.
 */
export function beginReign(cluster: Cluster, node: ClusterNode, seen: Observation, isWhole: boolean): ServerAction[] {
  if (!keepsPosition(cluster, node)) return [];
  const dataset = datasetOf(cluster, node, seen);
  const next = { clusterId: cluster.id, node: node.id, version: cluster.version, runId: seen.runId };
  if (dataset.reign?.version === next.version && dataset.reign.runId === next.runId) return [];
  const reign = nextReign(dataset, next, isWhole);
  return applying([{ type: 'begin-reign', after: seen.position?.reign?.runId, reign }]);
}

/**
 * Gives a serving primary a reign if it has none of its own: when it gets replicas, after a flush or an eviction, and when
 * an operator has accepted a loss. It also has clients count their writes, before any replica can copy one.
 */
export function keepReign(cluster: Cluster, node: ClusterNode, seen: Observation): ServerAction[] {
  const { reign } = datasetOf(cluster, node, seen);
  const isCurrent = reign?.runId === seen.runId && reign.version >= (node.lossAcceptedAt ?? 0);
  const needsReign = keepsPosition(cluster, node) && !isCurrent && seen.refusesWrites !== 'disk';
  const countsWrites = keepsPosition(cluster, node) || undefined;
  if (!needsReign && countsWrites === node.countsWrites) return [];
  const reason = `Node ${node.id} ${keepsPosition(cluster, node) ? 'keeps' : 'no longer keeps'} a position`;
  return [
    ...(needsReign ? beginReign(cluster, node, seen, node.keysLost === undefined) : []),
    { type: 'fence', transition: (latest) => ({ cluster: withNode(latest, node.id, { countsWrites }), reason }) },
  ];
}

/** Counts the writes of those who do not count their own, such as trusted users. An idle server is left idle. */
export function countOtherWrites(cluster: Cluster, node: ClusterNode, seen: Observation, memory: ServerMemory) {
  const isDue = keepsPosition(cluster, node) && !memory.hasAdvanced && seen.writes !== memory.writesCounted;
  return applying(isDue ? [{ type: 'advance-position' }] : []);
}
