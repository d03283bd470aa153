import { PlacementError, quote } from '../errors.ts';
import { checkNodes, type NodeList, type WeightedNode } from '../strategies/nodes.ts';

export interface NodeChange {
  addNodes?: NodeList;
  removeNodes?: readonly string[];
  /** New weights by id. Weight 0 drains a node and keeps it. */
  weights?: Readonly<Record<string, number>>;
}

const refuse = (message: string) => new PlacementError('invalid-nodes', message);

/** The nodes after a change, in the order of joining. */
export function applyNodeChange(list: NodeList, change: NodeChange): WeightedNode[] {
  const nodes = new Map(checkNodes(list).map((node) => [node.id, node]));
  const present = new Set(nodes.keys());
  for (const node of checkNodes(change.addNodes ?? [])) {
    if (present.has(node.id))
      throw refuse(`${quote(node.id)} is already one of the nodes: give the new one another id.`);
    nodes.set(node.id, node);
  }
  for (const id of change.removeNodes ?? []) {
    if (!present.has(id)) throw refuse(`${quote(id)} cannot be removed: it is not one of the nodes.`);
    nodes.delete(id);
  }
  for (const [id, weight] of Object.entries(change.weights ?? {})) {
    const node = nodes.get(id);
    if (!node) throw refuse(`${quote(id)} cannot be given a weight: it is not one of the nodes that stay.`);
    nodes.set(id, { ...node, weight });
  }
  return checkNodes([...nodes.values()]);
}

const listed = (ids: readonly string[]) => (ids.length > 4 ? `${ids.length} nodes` : ids.join(', '));

/** A change in words, one phrase for each kind of thing that it does. */
export function describeNodeChange({ addNodes = [], removeNodes = [], weights = {} }: NodeChange): string[] {
  const entries = Object.entries(weights);
  const drained = entries.filter(([, weight]) => weight === 0).map(([id]) => id);
  const reweighted = entries.filter(([, weight]) => weight > 0).map(([id, weight]) => `${id} to ${weight}`);
  const phrases: [string, readonly string[]][] = [
    ['add', addNodes.map((node) => (typeof node === 'string' ? node : node.id))],
    ['remove', [...new Set(removeNodes)]],
    ['drain', drained],
    ['set the weight of', reweighted],
  ];
  return phrases.filter(([, ids]) => ids.length > 0).map(([verb, ids]) => `${verb} ${listed(ids)}`);
}
