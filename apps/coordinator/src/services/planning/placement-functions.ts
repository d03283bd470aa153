import {
  buildTable,
  type CompareRequest,
  compareStrategies,
  inheritSlots,
  judgeMappingChange,
  type KeyMapping,
} from '@slotwise/placement';
import { compareOnCluster } from './compare-on-cluster.ts';
import { nextTable } from './next-table.ts';

const functions = {
  buildTable,
  inheritSlots,
  nextTable,
  compareOnCluster,
  judgeMapping: ({ before, after }: Record<'before' | 'after', KeyMapping>) => judgeMappingChange(before, after),
  compare: (request: CompareRequest) => compareStrategies(request),
};

/** The name of a placement function that may be slow enough to need a thread of its own. */
export type PlacementFunction = keyof typeof functions;
export type Input<T extends PlacementFunction> = Parameters<(typeof functions)[T]>[0];
export type Answer<T extends PlacementFunction> = ReturnType<(typeof functions)[T]>;

export const callPlacement = <T extends PlacementFunction>(name: T, input: Input<T>): Answer<T> =>
  functions[name](input as never) as Answer<T>;
