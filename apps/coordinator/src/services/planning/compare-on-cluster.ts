import { compareStrategies, type Comparison, type PlacementNode, type Strategy } from '@slotwise/placement';
import type { ClusterCompareRequest } from '@slotwise/protocol';
import { total } from '../../model/figures.ts';
import { nextTable, type TableInput } from './next-table.ts';

/** With fewer keys, a comparison would show sampling noise and not the strategies. */
const ENOUGH_KEYS = 1000;

type ClusterComparison = Pick<TableInput, 'keyMapping' | 'current' | 'strategy' | 'before' | 'load'> & {
  asked: ClusterCompareRequest;
};

/** Compares the strategies by the tables that plans would give, so that each figure is that of the real plan. */
export function compareOnCluster({ asked, ...cluster }: ClusterComparison): Comparison {
  const { keyMapping, current, strategy, before, load } = cluster;
  const plan = (nodes: PlacementNode[], chosen?: Strategy) => {
    const after = nodes.map(({ id, weight }) => ({ id, weight }));
    return nextTable({ ...cluster, after, request: { strategy: chosen } }).table;
  };
  return compareStrategies({
    ...asked,
    nodes: before,
    keyMapping,
    cluster: { strategy, table: current, plan, keys: total(load.keys) >= ENOUGH_KEYS ? load.keys : undefined },
  });
}
