// The entry point of the worker threads that offload.ts starts.
import { PlacementError, type PlacementErrorCode } from '@slotwise/placement';
import { type Input, runTask, type Task } from './tasks.ts';

/** An error loses its class and its code between threads, so a refusal travels as data. */
export type Outcome = { answer: unknown } | { refusal: { code: PlacementErrorCode; message: string } };

export default function run({ task, input }: { task: Task; input: Input<Task> }): Outcome {
  try {
    return { answer: runTask(task, input) };
  } catch (error) {
    if (error instanceof PlacementError) return { refusal: { code: error.code, message: error.message } };
    throw error;
  }
}
