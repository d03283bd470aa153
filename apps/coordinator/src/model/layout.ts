import { isDeepStrictEqual } from 'node:util';
import {
  formatSlots,
  type KeyMapping,
  rangesOfTable,
  slotsByOwner,
  type SlotTable,
  type Strategy,
} from '@slotwise/placement';
import type { Cluster, ClusterNode, Layout, PlacedNode } from './records.ts';
import { replicaInputOf } from './replicas.ts';

/** Gives each node the slots that the table has for it. */
export function placeNodes<Node extends Omit<PlacedNode, 'slots'>>(
  nodes: readonly Node[],
  table: SlotTable,
): (Node & { slots: string })[] {
  const owned = slotsByOwner(table);
  return nodes.map((node) => ({ ...node, slots: formatSlots(owned.get(node.id) ?? []) }));
}

/** An operator's table of ranges is rewritten to say what the slots now do. */
export function restated(strategy: Strategy, keyMapping: KeyMapping, table: SlotTable): Strategy {
  return strategy.type === 'range' && strategy.ranges
    ? { ...strategy, ranges: rangesOfTable(keyMapping, table) }
    : strategy;
}

/** A node without the state of its present server. */
export function placedNodeOf(node: ClusterNode): PlacedNode {
  const { user, runId, promotionId, successor, needsSweep, sentinelEpoch, lentSlots, switchedFrom, ...rest } = node;
  const { writtenWhileUnsealed, durableVersion, keysSeen, keysLost, waitsForReplica, failover, ...placed } = rest;
  return placed.replicas ? { ...placed, replicas: placed.replicas.map(replicaInputOf) } : placed;
}

export const layoutOf = ({ strategy, nodes }: Cluster): Layout => ({ strategy, nodes: nodes.map(placedNodeOf) });

/** Whether two layouts place the same nodes alike. Addresses and users may differ. */
export function sameLayout(a: Layout, b: Layout): boolean {
  const essence = ({ strategy, nodes }: Layout) => [
    JSON.stringify(strategy),
    nodes.map(({ id, weight, slots }) => [id, weight, slots]),
  ];
  return isDeepStrictEqual(essence(a), essence(b));
}
