import { parseSlots } from '@slotwise/placement';
import { messageOf } from '@slotwise/protocol';
import { type DeletionReason, purgeEvent, reasonToDelete } from '../../decide/stray-deletion.ts';
import { keptAfter, withHandoversDoubted } from '../../decide/held-keys.ts';
import { keepsOutsidersOut, withMovedKeysGone, withSlotsMoved } from '../../decide/leftovers.ts';
import { nodeOf, withNode } from '../../model/cluster.ts';
import type { Handover } from '../../model/records.ts';
import { hasIdentity, readFingerprint, type ServerFingerprint } from '../../redis/fingerprint.ts';
import { readMapHead } from '../../redis/stored-map.ts';
import type { AttemptWorkers } from '../attempt-workers.ts';
import type { Mover } from '../mover.ts';
import { OutsideWrites } from '../strays/outside-writes.ts';
import { sweep } from '../strays/sweep.ts';
import type { Throttle } from '../throttle.ts';
import type { Transfer } from '../transfer.ts';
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
  const { handovers } = job.record;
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
  await job.controller.reconcile([...sources, ...targets]);
  const persisting = targets.map(
    async (to) => [to, await persistWithMap(workers, to, version).catch(tolerate)] as const,
  );
  const persisted = new Map(await workers.all(persisting));
  const doubted = handovers.flatMap((handover) => {
    const reason = job.cluster.purpose === 'store' && doubtAbout(handover, persisted.get(handover.to)!);
    return reason ? { ...handover, reason } : [];
  });
  const moves = handovers
    .filter(({ from, to }) => !doubted.some((other) => other.from === from && other.to === to))
    .map(({ from, to, slots }) => ({ from, to, slots: parseSlots(slots) }));
  await job.controller.update((cluster) => withHandoversDoubted(withSlotsMoved(cluster, moves, version), doubted));

  const cleanUpSource = async (node: string) => {
    const slots = new Set(handovers.flatMap((handover) => (handover.from === node ? parseSlots(handover.slots) : [])));
    const mover = movers.find(({ transfer }) => transfer.node === node);
    const ownerIntact = !doubted.some(({ from }) => from === node);
    const outcome = await deleteMoved(workers, throttle, { node, slots, mover, ownerIntact }).catch(tolerate);
    const isDone = typeof outcome !== 'string';
    const failure = isDone ? doubted.find(({ from }) => from === node)?.reason : outcome;
    await job.commit((cluster) => ({
      cluster: isDone ? withMovedKeysGone(cluster, node, version) : withNode(cluster, node, { needsSweep: true }),
      audit: isDone && outcome ? purgeEvent(node, outcome.count, outcome.reason) : undefined,
      record: {
        handovers: job.record.handovers.filter(({ from }) => from !== node),
        report: {
          ...job.record.report,
          kept: keptAfter(job.record.report.kept, cluster, node, slots),
          ...(failure && { notCleanedUp: [...(job.record.report.notCleanedUp ?? []), { node, reason: failure }] }),
        },
      },
    }));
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

/** Why a source may have the only copy. `target` is the target's fingerprint once persisted, or why that failed. */
function doubtAbout({ to, identity }: Handover, target: ServerFingerprint | string): string | undefined {
  if (typeof target === 'string') return target;
  if (!hasIdentity(target, identity))
    return `Node ${to} restarted, changed role or was flushed just after it took these slots.`;
}

interface MovedKeys {
  node: string;
  slots: Set<number>;
  mover: Mover | undefined;
  ownerIntact: boolean;
}

/** Deletes by name where one reason covers every key, and then gives that purge for the audit log. Otherwise it sweeps. */
async function deleteMoved(
  workers: AttemptWorkers,
  throttle: Throttle,
  { node, slots, mover, ownerIntact }: MovedKeys,
): Promise<{ count: number; reason: DeletionReason } | undefined> {
  const { job } = workers;
  const untouched = keepsOutsidersOut(job.cluster);
  const reason = reasonToDelete({ purpose: job.cluster.purpose, origin: 'moved', ownerIntact, untouched });
  const writes = mover && (await OutsideWrites.takeOver(mover, reason === undefined));
  try {
    const names = await mover?.transfer.names.take();
    if (reason && names && writes?.count === 0) {
      const count = (await flushIfEmptied(mover!.transfer)) ?? (await deleteByName(workers, throttle, node, names));
      await job.controller.reconcile([node]);
      return count > 0 ? { count, reason } : undefined;
    }
    const { waitingFor } = await sweep(job.controller, workers.workerOf, node, {
      only: slots,
      pace: throttle.paceOf(node),
      outsideWrites: writes && (() => writes.names()),
      reason: () => writes?.describe(),
      onDeleted: (count) => (job.record.report.actual.keys += count),
    });
    if (waitingFor) throw waitingFor;
  } finally {
    writes?.stop();
    mover?.transfer.names.drop();
  }
}

/** A node that is left with no slot and no other key is emptied by one command, however many keys it had. */
async function flushIfEmptied(transfer: Transfer): Promise<number | undefined> {
  const { workers, throttle, source, node, sourceHasOtherKeys } = transfer;
  const { job } = workers;
  const staysEmpty = nodeOf(job.cluster, node).slots === '' && job.moves.every(({ to }) => to !== node);
  if (!staysEmpty || sourceHasOtherKeys) return undefined;
  await throttle.turn(node);
  const count = await source.flush();
  job.record.report.actual.keys += count ?? 0;
  return count;
}

async function deleteByName(
  workers: AttemptWorkers,
  throttle: Throttle,
  node: string,
  names: AsyncIterable<Buffer>,
): Promise<number> {
  const { connection } = await workers.workerOf(node);
  let count = 0;
  const unlinkInTurn = async () => {
    for await (const command of names) {
      await throttle.turn(node);
      const onStored = await throttle.roomOn(node, command.length);
      const deleted = Number(await connection.callEncoded('UNLINK', command));
      onStored?.();
      count += deleted;
      workers.job.record.report.actual.keys += deleted;
    }
  };
  await workers.all(Array.from({ length: throttle.serving ? 1 : UNLINKS_IN_FLIGHT }, unlinkInTurn));
  return count;
}
