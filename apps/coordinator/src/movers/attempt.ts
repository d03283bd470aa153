import type { SlotMove } from '@slotwise/placement';
import { AttemptWorkers, type MoverEnvironment } from './attempt-workers.ts';
import type { MigrationPort } from '../controller/task-ports.ts';
import { laterMoves } from '../decide/remap.ts';
import { moversForPass } from './movers-for-pass.ts';
import { catchUpUntil } from './steps/catch-up.ts';
import { check } from './steps/check.ts';
import { cleanUp } from './steps/clean-up.ts';
import { cutOver } from './steps/cut-over.ts';
import { persist } from './steps/persist.ts';
import { admitNodes, awaitSubscribers, prepareTargets } from './steps/prepare.ts';
import { remapInPlace } from './steps/remap-in-place.ts';
import { seal } from './steps/seal-nodes.ts';
import { inspectLeavingNodes, recordCopies, removeCopies } from './steps/settle-nodes.ts';
import { SnapshotThread } from './stream/snapshot-thread.ts';
import { SpoolSpace } from './spool.ts';
import type { StreamResources } from './stream/stream-mover.ts';
import { Throttle } from './throttle.ts';

/** Each source in a pass tells the coordinator of every write to it. */
const SOURCES_PER_PASS = 8;

/** One try at all that is left. It trusts no copy made by an earlier one, whose record of changes is gone. */
export async function attempt(job: MigrationPort, environment: MoverEnvironment): Promise<void> {
  await check(job);
  await admitNodes(job, environment.newcomers);
  await seal(job);
  const workers = new AttemptWorkers(job, environment, job.stopped);
  const throttle = new Throttle(workers);
  const resources = {
    thread: SnapshotThread.acquire(),
    space: new SpoolSpace(environment.dataDir, environment.spoolBytes),
  };
  // The thread starts up while the targets are prepared.
  if (job.plan.view.movers?.some(({ mover }) => mover === 'stream')) resources.thread.start();
  try {
    await cleanUp(workers, throttle);
    await prepareTargets(workers, throttle);
    for (let moves = nextPass(job); moves.length > 0; moves = nextPass(job))
      await pass(workers, throttle, moves, resources);
    if (job.remap) await remapInPlace(workers, throttle);
    await inspectLeavingNodes(workers, throttle);
  } catch (error) {
    throw workers.signal.aborted ? workers.signal.reason : error;
  } finally {
    await Promise.all([workers.close(), resources.thread.release()]);
  }
}

/** Cleans up after the slots that moved, and takes the copies of the rest off their targets. */
export async function tidy(job: MigrationPort, environment: MoverEnvironment, signal: AbortSignal): Promise<void> {
  const workers = new AttemptWorkers(job, environment, signal);
  const throttle = new Throttle(workers, false);
  try {
    await cleanUp(workers, throttle, [], true);
    await removeCopies(workers, throttle);
    await inspectLeavingNodes(workers, throttle);
  } finally {
    await workers.close();
  }
}

function nextPass(job: MigrationPort): SlotMove[][] {
  // One commit changes the mapping, so its keys cannot go in several passes.
  if (job.remap) return job.moves.length > 0 ? [job.moves] : [];
  const bySource = new Map<string, { moves: SlotMove[]; room: number }>();
  for (const move of job.remainingMoves()) {
    const source = bySource.get(move.from) ?? { moves: [], room: job.lessons.slotsPerPass };
    bySource.set(move.from, source);
    if (source.room > 0) source.moves.push({ ...move, slots: move.slots.slice(0, source.room) });
    source.room -= move.slots.length;
  }
  return Array.from(bySource.values(), ({ moves }) => moves).slice(0, SOURCES_PER_PASS);
}

async function pass(
  workers: AttemptWorkers,
  throttle: Throttle,
  sources: SlotMove[][],
  resources: StreamResources,
): Promise<void> {
  const { progress, remap, plan } = workers.job;
  const sourceIds = sources.map((moves) => moves[0]!.from);
  const targetIds = new Set(sources.flat().map(({ to }) => to));
  progress.enter('track', sourceIds);
  await recordCopies(workers, sources.flat());
  await throttle.watch([...sourceIds, ...targetIds]);
  const movers = await moversForPass(workers, throttle, remap ? [laterMoves(plan)] : sources, resources);

  const copies = movers.map((mover) => mover.copy());
  const persisted = workers.all(copies).then(async () => {
    progress.enter('catch-up', sourceIds);
    await workers.all(Array.from(targetIds, (target) => persist(workers, target, sourceIds)));
    await awaitSubscribers(workers, sources.flat());
  });
  await workers.all([persisted, ...movers.map((mover, i) => copies[i]!.then(() => catchUpUntil(mover, persisted)))]);

  await cutOver(movers);
  await cleanUp(workers, throttle, movers);
}
