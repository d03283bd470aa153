import { PlacementError, quote } from '../errors.ts';

export interface PlacementNode {
  id: string;
  /** 1 unless given. A node of weight 0 gets nothing. */
  weight?: number;
  zone?: string;
}

/** A bare id stands for a node of weight 1. */
export type NodeList = readonly (string | PlacementNode)[];

export type WeightedNode = PlacementNode & { weight: number };

/** A node's index fits 16 bits in rings and lookup tables. */
const MAX_PLACED_NODES = 65_535;

const refuse = (message: string) => new PlacementError('invalid-nodes', message);

/** Checks a list of nodes and fills in their weights. */
export function checkNodes(list: NodeList): WeightedNode[] {
  if (list.length > MAX_PLACED_NODES) {
    throw new PlacementError('limit-exceeded', `At most ${MAX_PLACED_NODES} nodes can be placed, not ${list.length}.`);
  }
  const seen = new Set<string>();
  return list.map((entry) => {
    const { id, weight = 1, zone }: PlacementNode = typeof entry === 'string' ? { id: entry } : entry;
    if (typeof id !== 'string' || id === '') throw refuse('Every node needs an id, as text.');
    if (seen.has(id)) throw refuse(`The node ${quote(id)} is listed twice.`);
    if (!Number.isFinite(weight) || weight < 0) {
      throw refuse(`The weight of ${quote(id)} must be a number, 0 or more, not ${JSON.stringify(weight)}.`);
    }
    seen.add(id);
    return { id, weight, zone };
  });
}

/** The nodes that take keys, in the order given. */
export function inJoinOrder(list: NodeList): WeightedNode[] {
  const nodes = checkNodes(list).filter((node) => node.weight > 0);
  if (nodes.length === 0) throw refuse('At least one node must have a weight above 0, to hold the keys.');
  return nodes;
}

/** The nodes that take keys, in an order that depends on their ids alone, with node-2 before node-10. */
export function inIdOrder(list: NodeList): WeightedNode[] {
  return inJoinOrder(list)
    .map((node) => ({ node, rank: `${node.id.replace(/\d+/g, (digits) => digits.padStart(20, '0'))}\0${node.id}` }))
    .sort((a, b) => (a.rank < b.rank ? -1 : 1))
    .map(({ node }) => node);
}

export const totalWeight = (nodes: readonly WeightedNode[]): number =>
  nodes.reduce((sum, node) => sum + node.weight, 0);

/** The nodes in join order, for a method that only counts them. */
export function unweighted(method: string, list: NodeList): WeightedNode[] {
  const nodes = inJoinOrder(list);
  if (nodes.every((node) => node.weight === nodes[0]!.weight)) return nodes;
  throw new PlacementError(
    'unsupported-change',
    `The ${method} strategy gives every node the same share, so it cannot honour weights. ` +
      'Give the nodes one weight, or use slots or rendezvous.',
  );
}

/** Each node's part of a whole, by weight. Rounding noise is removed, so that a whole share stays whole. */
export function fairShares(nodes: readonly WeightedNode[], whole: number): number[] {
  const total = totalWeight(nodes);
  return nodes.map((node) => Number(((node.weight / total) * whole).toPrecision(12)));
}

/**
 * Whole shares that sum to `whole`, each within one of the fair share. The odd ones go first to nodes that already
 * hold them, since that saves a move, and then by largest remainder.
 */
export function quotas(nodes: readonly WeightedNode[], whole: number, held: readonly number[] = []): number[] {
  const fair = fairShares(nodes, whole);
  const quota = fair.map(Math.floor);
  const claim = (i: number) => (fair[i]! % 1) + ((held[i] ?? 0) > quota[i]! ? 1 : 0);
  const claimants = [...nodes.keys()].filter((i) => fair[i]! > quota[i]!).sort((a, b) => claim(b) - claim(a));
  const odd = whole - quota.reduce((sum, count) => sum + count, 0);
  for (const i of claimants.slice(0, odd)) quota[i]!++;
  return quota;
}
