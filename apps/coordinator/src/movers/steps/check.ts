import { withAccepted } from '../../decide/accept.ts';
import { checkPlan } from '../checks.ts';
import type { Job } from '../job.ts';
import { FatalError } from '../transitions.ts';

/** Makes sure that the plan still fits the table and, before its first change, the nodes. */
export async function check(job: Job): Promise<void> {
  const { table } = job.core.publisher.current(job.name);
  const strayed = job.remainingMoves().find(({ from, slots }) => slots.some((slot) => table[slot] !== from));
  if (strayed) throw new FatalError(`Node ${strayed.from} no longer owns the slots that this plan takes from it.`);
  if (job.record.checked) return;

  const checks = withAccepted(await checkPlan(job.core, job.plan), job.plan.view.accept);
  const failed = checks.filter(({ verdict }) => verdict === 'fail');
  if (failed.length > 0) {
    const message = [...new Set(failed.map((each) => each.message))].join(' ');
    // A node that is out of reach may be back for the next attempt, as in any other step.
    throw failed.every(({ name }) => name === 'reachability') ? new Error(message) : new FatalError(message);
  }
  job.stopped.throwIfAborted();
  job.update({}, { checked: true });
}
