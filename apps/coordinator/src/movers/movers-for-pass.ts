import type { SlotMove } from '@slotwise/placement';
import { chooseMovers } from './choose-movers.ts';
import type { AttemptWorkers } from './attempt-workers.ts';
import { MemoryBudget } from './memory-budget.ts';
import type { Mover } from './mover.ts';
import { ScanMover } from './scan/scan-mover.ts';
import { StreamMover, type StreamResources } from './stream/stream-mover.ts';
import type { Throttle } from './throttle.ts';
import { Transfer } from './transfer.ts';

/**
 * Makes a mover for each source's moves. A source gets the stream only if the plan said so, if that is still safe, and if
 * no earlier attempt has given it up.
 */
export async function moversForPass(
  workers: AttemptWorkers,
  throttle: Throttle,
  sources: SlotMove[][],
  resources: StreamResources,
): Promise<Mover[]> {
  const { job, environment } = workers;
  const budget = new MemoryBudget(() => {
    // During a pause, changes pile up however few the slots are.
    const most = Math.max(...sources.map((moves) => moves.reduce((sum, { slots }) => sum + slots.length, 0)));
    if (job.view.state === 'running') job.lessons.slotsPerPass = Math.ceil(most / 2);
    const nodes = sources.map((moves) => moves[0]!.from).join(', ');
    workers.fail(
      new Error(`There are more changed keys, big keys and streams on ${nodes} than one pass keeps track of.`),
    );
  });
  const [transfers, present] = await Promise.all([
    workers.all(sources.map((moves) => Transfer.begin(workers, throttle, moves, budget, resources.space))),
    chooseMovers(environment.admins, job.cluster, job.plan, sources.flat()),
  ]);
  return transfers.map((transfer) => {
    const { node } = transfer;
    const shown = job.progress.source(node);
    const planned = job.plan.view.movers?.find((each) => each.node === node && each.mover === 'scan');
    const choice = planned ?? present.find((each) => each.node === node);
    if (!choice) throw new Error(`Node ${node} did not say whether it can be read as a replica.`);
    if (shown.mover !== 'scan') job.progress.show(node, { mover: choice.mover, moverReason: choice.reason });
    return shown.mover === 'scan' ? new ScanMover(transfer) : new StreamMover(transfer, resources);
  });
}
