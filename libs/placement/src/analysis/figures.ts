import type { KeyMapping } from '../keys/key-mapping.ts';
import { buildTable, createPicker } from '../planning/build-table.ts';
import { changeTable } from '../planning/change-table.ts';
import { inheritSlots } from '../planning/inherit-slots.ts';
import { sum } from '../planning/load-targets.ts';
import { fairShares, type WeightedNode } from '../strategies/nodes.ts';
import type { NodePicker } from '../strategies/picker.ts';
import type { Strategy } from '../strategies/strategy.ts';
import { slotRuns, type SlotTable } from '../table/slot-table.ts';

export interface StrategyFigures {
  /** The fullest node's share over its fair share: 1 is even. */
  peakBefore: number;
  peakAfter: number;
  /** Parts of 1. `fair` is what its weight is due after the change. */
  shares: { node: string; before: number; after: number; fair: number }[];
  /** The part of all keys that changes node. */
  moved: number;
  /** On a cluster in use: the part of all keys that switching to the strategy moves, with no change of nodes. */
  switchMoved?: number;
  /** Who takes what part of the failed node's keys, largest first. */
  heirs: { node: string; share: number }[];
  /** Runs of slots in the table after the change. */
  fragments: number;
  /** One lookup with the method used alone. Through a slot table, every method costs what `slots` does. */
  lookupNs: number;
  /** Filling the slot table. */
  buildMs: number;
  /** The lookup structure of the method used alone. */
  memoryBytes: number;
}

/** A cluster that has a table already, which need not be any strategy's own. */
export interface ClusterInUse {
  strategy: Strategy;
  table: SlotTable;
  /** The keys in each slot, if they are enough to measure on. */
  keys?: readonly number[];
  /** The table that a plan for these nodes gives, which switches to `strategy` if one is given. */
  plan(nodes: WeightedNode[], strategy?: Strategy): SlotTable;
}

/** What every strategy is measured on. */
export interface Trial {
  before: WeightedNode[];
  after: WeightedNode[];
  failedNode: string;
  keyMapping: KeyMapping;
  /** Each slot's part of the keys. */
  slotShares: Float64Array;
  sampled: boolean;
  lookupKeys: readonly string[];
  clock: () => number;
  cluster?: ClusterInUse;
}

export const fairById = (nodes: readonly WeightedNode[]): Map<string, number> =>
  new Map(fairShares(nodes, 1).map((share, node) => [nodes[node]!.id, share]));

export function measureStrategy(strategy: Strategy, trial: Trial): StrategyFigures {
  const { before, after, keyMapping, slotShares, clock, cluster } = trial;
  const load = strategy.type === 'range' && trial.sampled ? slotShares : undefined;
  const request = { strategy, nodes: before, keyMapping, load };
  const chosen = strategy === cluster?.strategy ? undefined : strategy;
  const current = !cluster ? buildTable(request) : chosen ? cluster.plan(before, chosen) : cluster.table;
  const next = cluster?.plan(after, chosen) ?? changeTable({ strategy, keyMapping, current, before, after, load });
  const movedTo = (table: SlotTable) =>
    sum(slotShares.filter((_, slot) => (cluster?.table ?? current)[slot] !== table[slot]));
  const picker = createPicker(request);
  const started = clock();
  buildTable(request);
  const buildMs = clock() - started;

  const [heldBefore, heldAfter] = [holdings(current, slotShares), holdings(next, slotShares)];
  const fair = fairById(after);
  return {
    peakBefore: peak(heldBefore, fairById(before)),
    peakAfter: peak(heldAfter, fair),
    shares: [...new Set([...before, ...after].map(({ id }) => id))].map((node) => ({
      node,
      before: heldBefore.get(node) ?? 0,
      after: heldAfter.get(node) ?? 0,
      fair: fair.get(node) ?? 0,
    })),
    moved: movedTo(next),
    switchMoved: cluster && movedTo(current),
    heirs: heirsOf(strategy, current, trial),
    fragments: slotRuns(next).length,
    lookupNs: timeLookups(picker, trial),
    buildMs,
    memoryBytes: picker.bytes,
  };
}

function holdings(table: SlotTable, slotShares: Float64Array): Map<string, number> {
  const held = new Map<string, number>();
  table.forEach((owner, slot) => held.set(owner, (held.get(owner) ?? 0) + slotShares[slot]!));
  return held;
}

const peak = (held: Map<string, number>, fair: Map<string, number>) =>
  [...held].reduce((most, [node, share]) => Math.max(most, fair.get(node) ? share / fair.get(node)! : 0), 0);

function heirsOf(strategy: Strategy, current: SlotTable, { before, failedNode, slotShares }: Trial) {
  if (!before.some((node) => node.id !== failedNode && node.weight > 0)) return [];
  const estate = slotShares.map((share, slot) => (current[slot] === failedNode ? share : 0));
  const total = sum(estate);
  return [...holdings(inheritSlots({ strategy, nodes: before, current, dead: [failedNode] }), estate)]
    .filter(([, share]) => share > 0)
    .map(([node, share]) => ({ node, share: share / total }))
    .sort((a, b) => b.share - a.share);
}

const TIMED_PASSES = 15;

/** The fastest of several passes, which leaves out compilation and whatever else the machine was doing. */
function timeLookups(picker: NodePicker, { lookupKeys, clock }: Trial): number {
  let fastest = Infinity;
  for (let pass = 0; pass < TIMED_PASSES; pass++) {
    const started = clock();
    for (const key of lookupKeys) picker.pick(key);
    fastest = Math.min(fastest, clock() - started);
  }
  return (fastest * 1e6) / lookupKeys.length;
}
