// The entry of a worker thread that answers one question and ends. See offload.ts.
import { parentPort, workerData } from 'node:worker_threads';
import {
  buildTable,
  type CompareRequest,
  compareStrategies,
  inheritSlots,
  PlacementError,
  type PlacementErrorCode,
} from '@slotwise/placement';
import { nextTable } from './next-table.ts';

const tasks = { buildTable, inheritSlots, nextTable, compare: (request: CompareRequest) => compareStrategies(request) };

export type Tasks = typeof tasks;

/** An error loses its class and its code between threads, so a refusal travels as data. */
export type Outcome = { answer: unknown } | { refusal: { code: PlacementErrorCode; message: string } };

function run({ task, input }: { task: keyof Tasks; input: never }): Outcome {
  try {
    return { answer: tasks[task](input) };
  } catch (error) {
    if (error instanceof PlacementError) return { refusal: { code: error.code, message: error.message } };
    throw error;
  }
}

parentPort!.postMessage(run(workerData as Parameters<typeof run>[0]));
