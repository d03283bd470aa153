import { isDeepStrictEqual } from 'node:util';
import {
  balanceLoad,
  buildTable,
  changeTable,
  contiguousShares,
  type KeyMapping,
  type PlacementNode,
  shiftBoundaries,
  type SlotTable,
} from '@slotwise/placement';
import type { Plan, PlanRequest } from '@slotwise/protocol';
import { total } from '../../model/figures.ts';
import type { PlanningLoad } from '../diagnosis/load-estimator.ts';
import { trafficNoise } from './traffic-range.ts';

export type ClusterStrategy = Plan['strategy'];
type Measures = Pick<PlanningLoad, 'keys' | 'bytes' | 'callsPerSecond' | 'trafficVariance'>;

/** The input for a new slot table, as plain data that can be sent to another thread. */
export interface TableInput {
  keyMapping: KeyMapping;
  current: SlotTable;
  strategy: ClusterStrategy;
  before: PlacementNode[];
  after: PlacementNode[];
  request: Pick<PlanRequest, 'strategy' | 'balanceBy'>;
  load: Measures;
  /** The slots that were balanced by traffic a moment ago, which the next such balance leaves where they are. */
  justBalanced?: number[];
}

export interface TableResult {
  strategy: ClusterStrategy;
  table: SlotTable;
}

/** Below both of these amounts the data says too little about future load, so ranges are cut by slot count. */
const ENOUGH_TO_MEASURE = { keys: 200, bytes: 2 ** 20 };

export const measureOf = (load: Measures, by: 'memory' | 'traffic'): { load: number[]; cost?: number[] } =>
  by === 'memory' ? { load: load.bytes } : { load: load.callsPerSecond, cost: load.bytes };

/** Chooses which of the placement library's operations a request calls for. */
export function nextTable({
  keyMapping,
  current,
  strategy: present,
  before,
  after,
  request,
  load,
  justBalanced,
}: TableInput): TableResult {
  const nodesChange = !isDeepStrictEqual(before, after);
  const size =
    total(load.keys) >= ENOUGH_TO_MEASURE.keys || total(load.bytes) >= ENOUGH_TO_MEASURE.bytes ? load.bytes : undefined;
  const base = { keyMapping, nodes: after };

  // A request that changes nodes and names the current strategy is only a change of nodes.
  const restated = nodesChange && isDeepStrictEqual(request.strategy, present);
  const chosen = restated ? undefined : request.strategy;
  const { balanceBy: remembered, ...strategy } = chosen ?? present;
  const balanceBy = request.balanceBy ?? (chosen || !nodesChange ? remembered : undefined);

  if (balanceBy === 'slots' && !chosen) {
    const plain = strategy.type === 'range' ? { type: strategy.type } : strategy;
    return { strategy, table: buildTable({ ...base, strategy: plain, current }) };
  }

  const fresh =
    chosen &&
    (strategy.type === 'range' && !strategy.ranges
      ? contiguousShares(after, balanceBy === 'slots' ? undefined : size, current)
      : buildTable({ ...base, strategy, current }));
  if (balanceBy && balanceBy !== 'slots' && total(measureOf(load, balanceBy).load) > 0) {
    const start = fresh && strategy.type !== 'slots' ? fresh : current;
    const caution = balanceBy === 'traffic' && {
      pinned: new Set(justBalanced),
      noise: trafficNoise(after, load.trafficVariance),
    };
    const balance = strategy.type === 'range' ? shiftBoundaries : balanceLoad;
    const table = balance({ nodes: after, current: start, ...measureOf(load, balanceBy), ...caution });
    return { strategy: { ...strategy, balanceBy }, table };
  }
  if (fresh) return { strategy, table: fresh };

  const measure = remembered ? measureOf(load, remembered) : { load: strategy.type === 'range' ? size : undefined };
  if (nodesChange) {
    // Picking the cheapest slots one by one would shatter ranges.
    const inRuns = strategy.type === 'range' && { cost: undefined };
    return {
      strategy: present,
      table: changeTable({ strategy, keyMapping, current, before, after, ...measure, ...inRuns }),
    };
  }
  // If there was no load to measure, keep the result of the last balance.
  return { strategy: present, table: balanceBy ? current : buildTable({ ...base, strategy, current, ...measure }) };
}
