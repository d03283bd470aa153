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
  /** Each node's share of the keys, from 0 to 1. `fair` is what its weight is due after the change. */
  shares: { node: string; before: number; after: number; fair: number }[];
  /** The part of all keys that changes node. */
  moved: number;
  /** On a cluster in use: the part of all keys that switching to the strategy moves, with no change of nodes. */
  switchMoved?: number;
  /** Who takes what part of the failed node's keys, largest first. */
  heirs: { node: string; share: number }[];
  /** Runs of slots in the table after the change. */
  fragments: number;
  /** The time of one lookup without a slot table. Through a table, every method costs what `slots` does. */
  lookupNs: number;
  /** The time that filling the slot table takes. */
  buildMs: number;
  /** The size of the method's lookup structure, when it is used without a slot table. */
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
export interface Scenario {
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

export function measureStrategy(strategy: Strategy, scenario: Scenario): StrategyFigures {
  const { before, after, keyMapping, slotShares, clock, cluster } = scenario;
  const load = strategy.type === 'range' && scenario.sampled ? slotShares : undefined;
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

  const [heldBefore, heldAfter] = [sharesByNode(current, slotShares), sharesByNode(next, slotShares)];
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
    heirs: heirsOf(strategy, current, scenario),
    fragments: slotRuns(next).length,
    lookupNs: timeLookups(picker, scenario),
    buildMs,
    memoryBytes: picker.bytes,
  };
}

function sharesByNode(table: SlotTable, slotShares: Float64Array): Map<string, number> {
  const held = new Map<string, number>();
  table.forEach((owner, slot) => held.set(owner, (held.get(owner) ?? 0) + slotShares[slot]!));
  return held;
}

const peak = (held: Map<string, number>, fair: Map<string, number>) =>
  [...held].reduce((most, [node, share]) => Math.max(most, fair.get(node) ? share / fair.get(node)! : 0), 0);

function heirsOf(strategy: Strategy, current: SlotTable, { before, failedNode, slotShares }: Scenario) {
  if (!before.some((node) => node.id !== failedNode && node.weight > 0)) return [];
  const lostShares = slotShares.map((share, slot) => (current[slot] === failedNode ? share : 0));
  const total = sum(lostShares);
  return [...sharesByNode(inheritSlots({ strategy, nodes: before, current, dead: [failedNode] }), lostShares)]
    .filter(([, share]) => share > 0)
    .map(([node, share]) => ({ node, share: share / total }))
    .sort((a, b) => b.share - a.share);
}

const TIMED_PASSES = 15;

/** The fastest of several passes, which leaves out compilation and whatever else the machine was doing. */
function timeLookups(picker: NodePicker, { lookupKeys, clock }: Scenario): number {
  let fastest = Infinity;
  for (let pass = 0; pass < TIMED_PASSES; pass++) {
    const started = clock();
    for (const key of lookupKeys) picker.pick(key);
    fastest = Math.min(fastest, clock() - started);
  }
  return (fastest * 1e6) / lookupKeys.length;
}
