import { buildTable, parseSlots, type SlotTable } from '@slotwise/placement';
import { MAX_NODES, type NodeInput, type PlanRequest, SlotwiseError } from '@slotwise/protocol';
import { assertWellFormed } from '../clusters/admission.ts';
import { layoutOf, placeNodes } from '../clusters/layout.ts';
import { spareOf } from '../clusters/spares.ts';
import { nodeOf } from '../publish/publisher.ts';
import type { Cluster, Layout } from '../store/records.ts';

export const additionsOf = (cluster: Cluster, request: PlanRequest): NodeInput[] => [
  ...(request.addNodes ?? []),
  ...(request.addSpares ?? []).map((id) => spareOf(cluster, id)),
];

/** The layout that a request leads to. */
export function propose(cluster: Cluster, current: SlotTable, request: PlanRequest): Layout {
  const { removeNodes = [], weights = {}, moves = [], strategy = cluster.strategy } = request;
  const additions = additionsOf(cluster, request);
  assertWellFormed(additions, cluster.nodes);
  for (const id of removeNodes) nodeOf(cluster, id);
  const nodes = [
    ...layoutOf(cluster).nodes.filter(({ id }) => !removeNodes.includes(id)),
    ...additions.map((node, index) => ({ ...node, weight: node.weight ?? 1, ordinal: cluster.nextOrdinal + index })),
  ].map((node) => ({ ...node, weight: Object.hasOwn(weights, node.id) ? weights[node.id]! : node.weight }));
  if (nodes.length > MAX_NODES) throw new SlotwiseError('limit-exceeded', `A cluster has at most ${MAX_NODES} nodes.`);
  for (const id of [...Object.keys(weights), ...moves.map(({ to }) => to)]) {
    if (!nodes.some((node) => node.id === id))
      throw new SlotwiseError('invalid-request', `The plan has no node ${id}.`);
  }

  const rebuilds = moves.length === 0 || removeNodes.length > 0 || request.weights || request.strategy;
  const table = [...(rebuilds ? buildTable({ strategy, nodes, keyMapping: cluster.keyMapping, current }) : current)];
  for (const { slots, to } of moves) for (const slot of parseSlots(slots)) table[slot] = to;
  return { strategy, nodes: placeNodes(nodes, table) };
}
