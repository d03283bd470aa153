import { describeNodeChange, diffTables, formatSlots, slotsByOwner } from '@slotwise/placement';
import { type Plan, type PlanRequest, type SlotLoad, tableOf } from '@slotwise/protocol';
import { BIG_KEYS_SHOWN } from '../diagnosis/database-sample.ts';
import type { Layout } from '../../model/records.ts';

type Preview = Pick<Plan, 'strategy' | 'slotsMoved' | 'keysMoved' | 'bytesMoved' | 'nodes' | 'moves' | 'biggestKeys'>;

/** What going from one layout to another moves, and what each node has before and after. */
export function preview(from: Layout, to: Layout, load: SlotLoad): Preview {
  const hasTraffic = load.callsPerSecond.some(Boolean);
  const holding = (slots: readonly number[] = []) => ({
    slots: slots.length,
    keys: Math.round(slots.reduce((sum, slot) => sum + load.keys[slot]!, 0)),
    bytes: Math.round(slots.reduce((sum, slot) => sum + load.bytes[slot]!, 0)),
    callsPerSecond: hasTraffic
      ? Math.round(slots.reduce((sum, slot) => sum + load.callsPerSecond[slot]!, 0))
      : undefined,
  });
  const [current, next] = [tableOf(from), tableOf(to)];
  const [ownedBefore, ownedAfter] = [slotsByOwner(current), slotsByOwner(next)];
  const [before, after] = [byId(from), byId(to)];
  const moves = diffTables(current, next);
  const moved = holding(moves.flatMap(({ slots }) => slots));

  return {
    strategy: to.strategy,
    slotsMoved: moved.slots,
    keysMoved: moved.keys,
    bytesMoved: moved.bytes,
    nodes: Array.from(new Map([...before, ...after]).values(), ({ id, ordinal, weight }) => ({
      id,
      ordinal,
      weight,
      change: !before.has(id) ? 'added' : after.has(id) ? 'kept' : 'removed',
      slots: after.get(id)?.slots ?? '',
      before: holding(ownedBefore.get(id)),
      after: holding(ownedAfter.get(id)),
    })),
    moves: moves.map((move) => ({ ...move, ...holding(move.slots), slots: formatSlots(move.slots) })),
    biggestKeys: load.biggestKeys.filter(({ slot }) => current[slot] !== next[slot]).slice(0, BIG_KEYS_SHOWN),
  };
}

const byId = ({ nodes }: Layout) => new Map(nodes.map((node) => [node.id, node]));

export const summariseMapping = (changes: string[]): string =>
  changes.length === 1 && changes[0]!.length <= 80 ? changes[0]! : 'Change the key mapping';

/** A request in a line, such as "Add n4; balance by memory". */
export function summarise(request: PlanRequest, from: Layout, chosen: Map<number, string>): string {
  const replacements = Object.entries(request.replaceNodes ?? {});
  const unreplaced = (id: string) => !replacements.some((pair) => pair.includes(id));
  const targets = new Set(chosen.values());
  const phrases = [
    ...describeNodeChange({
      addNodes: [...(request.addNodes ?? []).map(({ id }) => id), ...(request.addSpares ?? [])].filter(unreplaced),
      removeNodes: request.removeNodes?.filter(unreplaced),
      weights: request.weights,
    }),
    ...(replacements.length > 4
      ? [`replace ${replacements.length} nodes`]
      : replacements.map(([old, id]) => `replace ${old} with ${id}`)),
  ];
  if (request.strategy) {
    const { type } = request.strategy;
    if (type !== from.strategy.type) phrases.push(`switch to the ${type} strategy`);
    else if (phrases.length === 0) phrases.push(type === 'range' ? 'change the ranges' : `apply the ${type} strategy`);
  }
  if (request.balanceBy) phrases.push(`balance by ${request.balanceBy}`);
  if (chosen.size > 0) {
    const slots = chosen.size === 1 ? `slot ${[...chosen.keys()][0]}` : `${chosen.size.toLocaleString('en')} slots`;
    phrases.push(`move ${slots} to ${targets.size > 4 ? `${targets.size} nodes` : [...targets].join(', ')}`);
  }
  return (phrases.join('; ') || 'rebalance').replace(/^./, (first) => first.toUpperCase());
}
