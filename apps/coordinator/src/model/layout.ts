import { isDeepStrictEqual } from 'node:util';
import {
  formatSlots,
  type KeyMapping,
  rangesOfTable,
  slotsByOwner,
  type SlotTable,
  type Strategy,
} from '@slotwise/placement';
import { primaryAddress, serverOf } from './address.ts';
import type { Cluster, ClusterNode, Layout, PlacedNode, Primary } from './records.ts';
import type { Server } from './servers.ts';

/** Gives each node the slots that the table has for it. */
export function placeNodes<Node extends { id: string }>(
  nodes: readonly Node[],
  table: SlotTable,
): (Node & { slots: string })[] {
  const owned = slotsByOwner(table);
  return nodes.map((node) => ({ ...node, slots: formatSlots(owned.get(node.id) ?? []) }));
}

/** Rewrites the key ranges of a `range` strategy to match the slot table. Any other strategy stays as it is. */
export function restated(strategy: Strategy, keyMapping: KeyMapping, table: SlotTable): Strategy {
  return strategy.type === 'range' && strategy.ranges
    ? { ...strategy, ranges: rangesOfTable(keyMapping, table) }
    : strategy;
}

/** A node as a plan describes it, without what the coordinator has noted of its servers and its data. */
export function placedNodeOf(node: ClusterNode): PlacedNode {
  const { weight, zone, ordinal, slots, sentinel, replicas } = node;
  return { ...primaryAddress(node), weight, zone, ordinal, slots, sentinel, replicas: replicas?.map(serverOf) };
}

/** The nodes of a cluster and of its plan, by id. A member is given as it is now, since it may have failed over. */
export const nodesById = (cluster: Cluster, planned: Layout): Map<string, PlacedNode> =>
  new Map([...planned.nodes, ...cluster.nodes.map(placedNodeOf)].map((node) => [node.id, node]));

/** The reverse of `placedNodeOf`, given the process and the data user of the node's primary. */
export const clusterNodeOf = (
  { url, passwordFrom, advertise, ...shard }: PlacedNode,
  { user, runId, promotionId }: Omit<Primary, keyof Server>,
): ClusterNode => ({ primary: { url, passwordFrom, advertise, user, runId, promotionId }, ...shard });

export const layoutOf = ({ strategy, nodes }: Cluster): Layout => ({ strategy, nodes: nodes.map(placedNodeOf) });

/** Whether two layouts place the same nodes alike. Addresses and users may differ. */
export function sameLayout(a: Layout, b: Layout): boolean {
  const essence = ({ strategy, nodes }: Layout) => [
    JSON.stringify(strategy),
    nodes.map(({ id, weight, slots }) => [id, weight, slots]),
  ];
  return isDeepStrictEqual(essence(a), essence(b));
}
