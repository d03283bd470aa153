import { PlacementError } from '../errors.ts';
import type { WeightedNode } from '../strategies/nodes.ts';
import { SLOT_COUNT } from '../table/slot-table.ts';
import type { DraftTable } from './draft-table.ts';

/** One figure a slot: its bytes, its keys or its calls a second. */
export type SlotMeasure = ArrayLike<number>;

export const sum = (values: Iterable<number>): number => {
  let total = 0;
  for (const value of values) total += value;
  return total;
};

export function checkMeasure(measure: SlotMeasure): Float64Array {
  const values = Float64Array.from(measure);
  if (values.length === SLOT_COUNT && values.every((value) => value >= 0 && value < Infinity)) return values;
  throw new PlacementError('invalid-argument', `A measure of load is ${SLOT_COUNT} numbers, each 0 or more.`);
}

/**
 * Shares a total by weight. `limit` may hold a node above or below its share, and the others then make up the
 * difference.
 */
export function levelShares(
  nodes: readonly WeightedNode[],
  total: number,
  limit: (share: number, node: number) => number,
): number[] {
  const sharesAt = (level: number) => nodes.map(({ weight }, node) => limit(level * weight, node));
  let low = 0;
  let high = total / nodes.reduce((least, node) => Math.min(least, node.weight), Infinity);
  for (let step = 0; step < 80; step++) {
    const level = (low + high) / 2;
    if (sum(sharesAt(level)) < total) low = level;
    else high = level;
  }
  return sharesAt(high);
}

/**
 * Targets for a change of membership. A new or reweighted node is due its fair share. The `settled` nodes make up the
 * difference, all giving or all taking, so nothing moves among them: the fullest give first, the emptiest take first.
 * None can go below its heaviest slot, so a giant slot lowers what the others are due.
 */
export function targetsAround(draft: DraftTable, total: number, settled: ReadonlySet<string>): number[] {
  const { nodes, held, load } = draft;
  const least = draft.slotsByNode().map((slots) => slots.reduce((most, slot) => Math.max(most, load[slot]!), 0));
  const targets = levelShares(nodes, total, (share, node) => Math.max(share, least[node]!));
  const stay = [...nodes.keys()].filter((node) => settled.has(nodes[node]!.id));
  const due = sum(stay.map((node) => targets[node]!));
  const bound = due < sum(stay.map((node) => held[node]!)) ? Math.min : Math.max;
  const shares = levelShares(
    stay.map((node) => nodes[node]!),
    due,
    (share, i) => bound(Math.max(share, least[stay[i]!]!), held[stay[i]!]!),
  );
  stay.forEach((node, i) => (targets[node] = shares[i]!));
  return targets;
}
