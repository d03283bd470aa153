import { buildTable, type CompareRequest, compareStrategies, inheritSlots } from '@slotwise/placement';
import { compareOnCluster } from './compare-on-cluster.ts';
import { nextTable } from './next-table.ts';

const tasks = {
  buildTable,
  inheritSlots,
  nextTable,
  compareOnCluster,
  compare: (request: CompareRequest) => compareStrategies(request),
};

/** Placement work that may be heavy enough for a thread of its own. */
export type Task = keyof typeof tasks;
export type Input<T extends Task> = Parameters<(typeof tasks)[T]>[0];
export type Answer<T extends Task> = ReturnType<(typeof tasks)[T]>;

export const runTask = <T extends Task>(task: T, input: Input<T>): Answer<T> =>
  tasks[task](input as never) as Answer<T>;
