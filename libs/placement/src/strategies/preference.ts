import { PlacementError } from '../errors.ts';
import type { WeightedNode } from './nodes.ts';

/** Offers nodes in a method's own order, repeats allowed, until `enough` returns true. */
export type Walk = (enough: (node: number) => boolean) => void;

/**
 * Makes preference lists that are spread over zones: a zone's second node comes only after every zone's first, and so
 * on. Within such a round the walk's order holds. A node without a zone is a zone of its own.
 */
export function preferenceLister(nodes: readonly WeightedNode[]): (count: number, walk: Walk) => string[] {
  const zones = nodes.map((node, index) => node.zone || index);
  const roundSizes: number[] = [];
  const nextRound = roundCounter();
  for (const zone of zones) {
    const round = nextRound(zone);
    roundSizes[round] = (roundSizes[round] ?? 0) + 1;
  }

  return (count, walk) => {
    if (!Number.isInteger(count) || count < 0) {
      throw new PlacementError('invalid-argument', `A preference list has a whole number of nodes, not ${count}.`);
    }
    let missing = Math.min(count, nodes.length);
    if (missing === 0) return [];
    const rounds: { size: number; ids: string[] }[] = [];
    for (let left = missing; left > 0; left -= rounds.at(-1)!.size) {
      rounds.push({ size: Math.min(left, roundSizes[rounds.length]!), ids: [] });
    }
    const seen = new Set<number>();
    const roundOf = roundCounter();
    walk((node) => {
      if (seen.has(node)) return false;
      seen.add(node);
      const round = rounds[roundOf(zones[node]!)];
      if (round && round.ids.length < round.size) {
        round.ids.push(nodes[node]!.id);
        missing--;
      }
      return missing === 0;
    });
    return rounds.flatMap((round) => round.ids);
  };
}

/** Tells how many times it has been asked about a zone before. */
function roundCounter(): (zone: string | number) => number {
  const counts = new Map<string | number, number>();
  return (zone) => {
    const count = counts.get(zone) ?? 0;
    counts.set(zone, count + 1);
    return count;
  };
}
