import { type Migration, type MigrationState, SlotwiseError } from '@slotwise/protocol';

/** Every legal change of state. An abort or a failure takes effect only once the nodes are tidy again. */
const NEXT: Record<MigrationState, readonly MigrationState[]> = {
  queued: ['running', 'paused', 'aborted', 'failed'],
  running: ['paused', 'completed', 'aborted', 'failed'],
  paused: ['queued', 'running', 'completed', 'aborted', 'failed'],
  completed: [],
  aborted: [],
  failed: [],
};

export function assertTransition({ id, state }: Migration, to: MigrationState): void {
  if (state === to || NEXT[state].includes(to)) return;
  throw new SlotwiseError('illegal-transition', `Migration ${id} is ${state}, so it cannot become ${to}.`);
}

/** A failure that ends a migration at once, since another attempt would fail in the same way. */
export class FatalError extends Error {}

/** The error for a request that cannot run while this migration has not ended. */
export const inProgress = ({ id, state }: Migration): SlotwiseError =>
  new SlotwiseError('migration-in-progress', `Migration ${id} is ${state}. Wait for it or abort it.`);

/** The part of a source's progress that its first copy stands for. */
export const COPY_SHARE = 0.98;
