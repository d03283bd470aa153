import { PlacementError } from '@slotwise/placement';
import { type ErrorCode, SlotwiseError } from '@slotwise/protocol';

export const EXIT = { failed: 1, badInput: 2, needsAttention: 3, denied: 4, unreachable: 5 } as const;

const EXIT_OF: Partial<Record<ErrorCode, number>> = {
  'invalid-request': EXIT.badInput,
  'limit-exceeded': EXIT.badInput,
  unauthorized: EXIT.denied,
  forbidden: EXIT.denied,
  'coordinator-unreachable': EXIT.unreachable,
  'database-unavailable': EXIT.unreachable,
};

export function failureOf(error: unknown): { code: string; exitCode: number } {
  if (error instanceof PlacementError) return { code: 'invalid-request', exitCode: EXIT.badInput };
  if (error instanceof SlotwiseError) return { code: error.code, exitCode: EXIT_OF[error.code] ?? EXIT.failed };
  return { code: 'failed', exitCode: EXIT.failed };
}

export const badInput = (message: string): SlotwiseError => new SlotwiseError('invalid-request', message);
