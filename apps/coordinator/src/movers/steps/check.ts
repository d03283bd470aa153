import { withAccepted } from '../../decide/accepted-checks.ts';
import type { MigrationPort } from '../../controller/task-ports.ts';
import { FatalError } from '../../model/migration-states.ts';

/** Makes sure that the plan still fits the table and, before its first change, the nodes. */
export async function check(job: MigrationPort): Promise<void> {
  const { table } = job.published;
  const strayed = job.remainingMoves().find(({ from, slots }) => slots.some((slot) => table[slot] !== from));
  if (strayed) throw new FatalError(`Node ${strayed.from} no longer owns the slots that this plan takes from it.`);
  if (job.isChecked) return;

  const checks = withAccepted(await job.checkPlan(), job.plan.view.accept);
  const failed = checks.filter(({ verdict }) => verdict === 'fail');
  if (failed.length > 0) {
    const message = [...new Set(failed.map((each) => each.message))].join(' ');
    // A node that is out of reach may be back for the next attempt, as in any other step.
    throw failed.every(({ name }) => name === 'reachability') ? new Error(message) : new FatalError(message);
  }
  job.stopped.throwIfAborted();
  await job.report({ type: 'checked' });
}
