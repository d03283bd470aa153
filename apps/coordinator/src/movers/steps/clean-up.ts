import { parseSlots } from '@slotwise/placement';
import { messageOf } from '@slotwise/protocol';
import { doubtAbout, howToDeleteMoved, reasonToDeleteMoved } from '../../decide/clean-up.ts';
import type { Purge } from '../../decide/task-events.ts';
import type { ServerFingerprint } from '../../model/fingerprint.ts';
import { readFingerprint } from '../../redis/fingerprint.ts';
import { readMapHead } from '../../redis/stored-map.ts';
import type { AttemptWorkers } from '../attempt-workers.ts';
import type { Deletion } from '../copied-names.ts';
import type { Mover } from '../mover.ts';
import { OutsideWrites } from '../strays/outside-writes.ts';
import { sweep } from '../strays/sweep.ts';
import type { Throttle } from '../throttle.ts';
import { NotDurableError, persist } from './persist.ts';

const UNLINKS_IN_FLIGHT = 4;

/**
 * Deletes handed-over keys from their sources, once each target is seen to have its copy for good. `movers` know the
 * keys' names, and who wrote to them since the freeze. Where `final`, a node out of reach ends the waiting for it.
 */
export async function cleanUp(
  workers: AttemptWorkers,
  throttle: Throttle,
  movers: Mover[] = [],
  final = false,
): Promise<void> {
  const { job } = workers;
  const { handovers } = job;
  if (handovers.length === 0) return;
  const sources = [...new Set(handovers.map(({ from }) => from))];
  const targets = [...new Set(handovers.map(({ to }) => to))];
  job.progress.enter('clean-up', sources);
  const tolerate = (error: unknown): string => {
    workers.signal.throwIfAborted();
    if (final || error instanceof NotDurableError) return messageOf(error);
    throw error;
  };

  // With this map in its data, a node that restarts shows whether that data is from before or after the move.
  const { version } = job.cluster;
  await job.reconcile([...sources, ...targets]);
  const persisting = targets.map(
    async (to) => [to, await persistWithMap(workers, to, version).catch(tolerate)] as const,
  );
  const persisted = new Map(await workers.all(persisting));
  await job.report({ type: 'persisted', targets: persisted, version });

  const cleanUpSource = async (node: string) => {
    const own = handovers.filter(({ from }) => from === node);
    const slots = new Set(own.flatMap((handover) => parseSlots(handover.slots)));
    const mover = movers.find(({ transfer }) => transfer.node === node);
    const doubt = own.map((handover) => doubtAbout(job.cluster, handover, persisted)).find(Boolean);
    const outcome = await deleteMoved(workers, throttle, { node, slots, mover, ownerIntact: !doubt }).catch(tolerate);
    const ending = typeof outcome === 'string' ? { failure: outcome } : { purge: outcome };
    await job.report({ type: 'cleaned-up', node, version, doubt, ...ending });
    job.progress.enter(job.remainingMoves().some(({ from }) => from === node) ? 'prepare' : 'done', [node]);
  };
  await workers.all(sources.map(cleanUpSource));
}

async function persistWithMap(workers: AttemptWorkers, target: string, version: number): Promise<ServerFingerprint> {
  const { connection } = await workers.workerOf(target);
  const head = await readMapHead(connection);
  if (workers.job.cluster.purpose === 'store' && (head?.version ?? 0) < version) {
    throw new Error(`Node ${target} has not taken map ${version}.`);
  }
  await persist(workers, target);
  return readFingerprint(connection);
}

interface MovedKeys {
  node: string;
  slots: Set<number>;
  mover: Mover | undefined;
  ownerIntact: boolean;
}

/** Gives the purge for the audit log, unless a sweep has reported its own. */
async function deleteMoved(
  workers: AttemptWorkers,
  throttle: Throttle,
  { node, slots, mover, ownerIntact }: MovedKeys,
): Promise<Purge | undefined> {
  const { job } = workers;
  const onDeleted = (keysDeleted: number) => job.progress.count(node, { keysDeleted });
  const reason = reasonToDeleteMoved(job.cluster, ownerIntact);
  const writes = mover && (await OutsideWrites.takeOver(mover, reason === undefined));
  try {
    const names = await mover?.transfer.names.take();
    const way = howToDeleteMoved(job.cluster, {
      node,
      reason,
      knowsEveryKey: names !== undefined && writes?.count === 0,
      hasOtherKeys: mover?.transfer.sourceHasOtherKeys ?? true,
      isTarget: job.moves.some(({ to }) => to === node),
    });
    if (way === 'sweep') {
      const { waitingFor } = await sweep(job, workers.workerOf, node, {
        only: slots,
        pace: throttle.paceOf(node),
        outsideWrites: writes,
        reason: () => writes?.describe(),
        onDeleted,
      });
      if (waitingFor) throw waitingFor;
      return undefined;
    }
    await throttle.turn(node);
    const flushed =
      way === 'flush' ? await mover!.transfer.source.flush(mover!.transfer.keySpace.databases) : undefined;
    onDeleted(flushed ?? 0);
    const count = flushed ?? (await deleteByName(workers, throttle, node, names!));
    await job.reconcile([node]);
    return count > 0 ? { count, reason: reason! } : undefined;
  } finally {
    writes?.stop();
    mover?.transfer.names.drop();
  }
}

async function deleteByName(
  workers: AttemptWorkers,
  throttle: Throttle,
  node: string,
  names: AsyncIterable<Deletion>,
): Promise<number> {
  const { connection } = await workers.workerOf(node);
  let count = 0;
  const unlinkInTurn = async () => {
    for await (const { db, command } of names) {
      await throttle.turn(node);
      const onStored = await throttle.roomOn(node, command.length);
      const deleted = Number(await connection.in(db).callEncoded('UNLINK', command));
      onStored?.();
      count += deleted;
      workers.job.progress.count(node, { keysDeleted: deleted });
    }
  };
  await workers.all(Array.from({ length: throttle.serving ? 1 : UNLINKS_IN_FLIGHT }, unlinkInTurn));
  return count;
}
