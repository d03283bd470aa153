import type { KeyMapping } from '../keys/key-mapping.ts';
import { keyRangeOfSlots } from '../keys/key-ranges.ts';
import { createJump } from '../strategies/jump.ts';
import { inJoinOrder, type NodeList, type WeightedNode } from '../strategies/nodes.ts';
import { slotsTable } from '../strategies/slots.ts';
import type { Strategy } from '../strategies/strategy.ts';
import { checkTable, slotsByOwner, type SlotTable } from '../table/slot-table.ts';
import { balanceLoad } from './balance-load.ts';
import { buildTable } from './build-table.ts';
import { lowest } from './draft-table.ts';
import { checkMeasure, type SlotMeasure, sum } from './load-targets.ts';

export interface TableChange {
  strategy: Strategy;
  keyMapping?: KeyMapping;
  current: SlotTable;
  /** The nodes that `current` was made for, in the order of joining. */
  before: NodeList;
  after: NodeList;
  /** Shares are cut by this measure, whatever the strategy. Pass it for a table that was balanced by it. */
  load?: SlotMeasure;
  /** What moving each slot costs, where that is not its load. */
  cost?: SlotMeasure;
}

/**
 * The table after nodes join, leave or change weight. It moves what the change calls for, so a table that was balanced
 * by load or edited by hand stays so. Only `slots` without a load evens the whole table, as that is its promise.
 */
export function changeTable(change: TableChange): SlotTable {
  const { strategy, keyMapping = { type: 'crc16' }, current, load, cost } = change;
  checkTable(current);
  const before = inJoinOrder(change.before);
  const after = inJoinOrder(change.after);
  const weightBefore = new Map(before.map(({ id, weight }) => [id, weight]));
  const settled = after.filter(({ id, weight }) => weightBefore.get(id) === weight).map(({ id }) => id);
  const around = (measure: SlotMeasure) => balanceLoad({ nodes: after, current, load: measure, cost, settled });

  if (load) return around(sum(checkMeasure(load)) > 0 ? load : loadIfEven(current, before));
  if (strategy.type === 'jump' || strategy.type === 'modulo') {
    const buckets = inBucketOrder(strategy, before, current);
    const next = keepingBuckets(buckets, after);
    if (strategy.type === 'jump') createJump(buckets).withNodes(next);
    return followStrategy(strategy, current, buckets, next);
  }
  if (strategy.type === 'slots') return slotsTable(after, current);
  if (strategy.type !== 'range') return followStrategy(strategy, current, before, after);
  if (!strategy.ranges && keyMapping.type !== 'lexical' && isEven(current, before)) return slotsTable(after, current);
  return around(current.map((_, slot) => (keyRangeOfSlots(keyMapping, slot, slot + 1) ? 1 : 0)));
}

const isEven = (table: SlotTable, nodes: NodeList) =>
  slotsTable(nodes, table).every((owner, slot) => owner === table[slot]);

/** Applies the difference between the strategy's two tables. A table that was the first becomes the second. */
function followStrategy(strategy: Strategy, current: SlotTable, before: WeightedNode[], after: WeightedNode[]) {
  const was = buildTable({ strategy, nodes: before });
  const will = buildTable({ strategy, nodes: after });
  const staying = new Set(after.map((node) => node.id));
  return current.map((owner, slot) => {
    const reassigned = was[slot] !== will[slot] && staying.has(was[slot]!);
    return reassigned || !staying.has(owner) ? will[slot]! : owner;
  });
}

/**
 * Makes up a load under which the table is balanced. It is used when nothing was measured, as when traffic has stopped.
 */
function loadIfEven(table: SlotTable, nodes: readonly WeightedNode[]): number[] {
  const owned = slotsByOwner(table);
  const perSlot = new Map(nodes.map(({ id, weight }) => [id, weight / (owned.get(id)?.length ?? 1)]));
  return table.map((owner) => perSlot.get(owner) ?? 0);
}

/**
 * Reads the order of the buckets from the table. A replacement joins last, but holds the bucket of the node that it
 * replaced.
 */
function inBucketOrder(strategy: Strategy, nodes: WeightedNode[], table: SlotTable): WeightedNode[] {
  const byId = new Map(nodes.map((node) => [node.id, node]));
  const buckets = slotsByOwner(buildTable({ strategy, nodes }));
  const holders = nodes.map(({ id }) => {
    const votes = slotsByOwner(buckets.get(id)?.map((slot) => table[slot]!) ?? []);
    return byId.get(lowest(votes.keys(), (owner) => -votes.get(owner)!.length) ?? id);
  });
  const order = [...new Set(holders)].filter((node) => node !== undefined);
  return order.length === nodes.length ? order : nodes;
}

/** Newcomers fill the buckets that leavers vacate, and then go at the end. */
function keepingBuckets(buckets: readonly WeightedNode[], after: readonly WeightedNode[]): WeightedNode[] {
  const byId = new Map(after.map((node) => [node.id, node]));
  const known = new Set(buckets.map((node) => node.id));
  const newcomers = after.filter((node) => !known.has(node.id));
  return [...buckets.flatMap(({ id }) => byId.get(id) ?? newcomers.shift() ?? []), ...newcomers];
}
