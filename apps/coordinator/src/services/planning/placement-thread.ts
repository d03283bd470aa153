// This is the entry point of the threads that placement-pool.ts starts.
import { PlacementError, type PlacementErrorCode } from '@slotwise/placement';
import { type Input, callPlacement, type PlacementFunction } from './placement-functions.ts';

/** An error loses its class and its code between threads, so a refusal travels as data. */
export type Outcome = { answer: unknown } | { refusal: { code: PlacementErrorCode; message: string } };

export default function run({ name, input }: { name: PlacementFunction; input: Input<PlacementFunction> }): Outcome {
  try {
    return { answer: callPlacement(name, input) };
  } catch (error) {
    if (error instanceof PlacementError) return { refusal: { code: error.code, message: error.message } };
    throw error;
  }
}
