import type { SlotMove } from '@slotwise/placement';
import { endTrial, soleOwner } from '../decide/key-groups.ts';
import { Crew, type MoverEnvironment } from './crew.ts';
import type { Job } from '../controller/job.ts';
import { MemoryBudget } from './memory-budget.ts';
import { ScanMover } from './scan/scan-mover.ts';
import { catchUpUntil } from './steps/catch-up.ts';
import { check } from './steps/check.ts';
import { cleanUp } from './steps/clean-up.ts';
import { cutOver } from './steps/cut-over.ts';
import { persist } from './steps/persist.ts';
import { admitNodes, awaitSubscribers, prepareTargets } from './steps/prepare.ts';
import { seal } from './steps/seal.ts';
import { inspectLeavingNodes, recordCopies, removeCopies } from './steps/settle-nodes.ts';
import { Throttle } from './throttle.ts';
import { Transfer } from './transfer.ts';

/** Each source in a pass sends the coordinator the name of every key written to it. */
const SOURCES_PER_PASS = 8;

/** One try at all that is left. It trusts no copy made by an earlier one, whose record of changes is gone. */
export async function attempt(job: Job, environment: MoverEnvironment): Promise<void> {
  await check(job, environment.admins);
  if (job.cluster.trial && job.remainingMoves().length > 0) {
    await job.controller.fence((soleOwner(job.cluster.nodes) ?? job.cluster.nodes[0]!).id, endTrial);
  }
  await admitNodes(job, environment.newcomers);
  await seal(job);
  const crew = new Crew(job, environment, job.stopped);
  const throttle = new Throttle(crew);
  try {
    await cleanUp(crew, throttle);
    await prepareTargets(crew, throttle);
    for (let moves = nextPass(job); moves.length > 0; moves = nextPass(job)) await pass(crew, throttle, moves);
    await inspectLeavingNodes(crew, throttle);
  } catch (error) {
    throw crew.signal.aborted ? crew.signal.reason : error;
  } finally {
    await crew.dismiss();
  }
}

/** Cleans up after the slots that moved, and takes the copies of the rest off their targets. */
export async function tidy(job: Job, environment: MoverEnvironment): Promise<void> {
  const crew = new Crew(job, environment, job.shutdown);
  const throttle = new Throttle(crew, false);
  try {
    await cleanUp(crew, throttle, [], true);
    await removeCopies(crew, throttle);
    await inspectLeavingNodes(crew, throttle);
  } finally {
    await crew.dismiss();
  }
}

function nextPass(job: Job): SlotMove[][] {
  const bySource = new Map<string, { moves: SlotMove[]; room: number }>();
  for (const move of job.remainingMoves()) {
    const source = bySource.get(move.from) ?? { moves: [], room: job.slotsPerPass };
    bySource.set(move.from, source);
    if (source.room > 0) source.moves.push({ ...move, slots: move.slots.slice(0, source.room) });
    source.room -= move.slots.length;
  }
  return Array.from(bySource.values(), ({ moves }) => moves).slice(0, SOURCES_PER_PASS);
}

async function pass(crew: Crew, throttle: Throttle, sources: SlotMove[][]): Promise<void> {
  const { progress } = crew.job;
  const sourceIds = sources.map((moves) => moves[0]!.from);
  const targetIds = new Set(sources.flat().map(({ to }) => to));
  progress.enter('track', sourceIds);
  await recordCopies(crew, sources.flat());
  await throttle.watch([...sourceIds, ...targetIds]);
  const budget = new MemoryBudget(() => {
    // During a pause, changes pile up however few the slots are.
    const most = Math.max(...sources.map((moves) => moves.reduce((sum, { slots }) => sum + slots.length, 0)));
    if (crew.job.view.state === 'running') crew.job.slotsPerPass = Math.ceil(most / 2);
    crew.fail(
      new Error(
        `There are more changed keys, big keys and streams on ${sourceIds.join(', ')} than one pass keeps track of.`,
      ),
    );
  });
  const transfers = await crew.all(sources.map((moves) => Transfer.begin(crew, throttle, moves, budget)));
  const movers = transfers.map((transfer) => new ScanMover(transfer));

  const copies = movers.map((mover) => mover.copy());
  const persisted = crew.all(copies).then(async () => {
    progress.enter('persist', sourceIds);
    await crew.all(Array.from(targetIds, (target) => persist(crew, target)));
    await awaitSubscribers(crew, sources.flat());
  });
  await crew.all([persisted, ...movers.map((mover, i) => copies[i]!.then(() => catchUpUntil(mover, persisted)))]);

  await cutOver(movers);
  await cleanUp(crew, throttle, movers);
}
