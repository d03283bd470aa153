import { formatSlots } from '@slotwise/placement';
import { lossDuringCopy } from '../../decide/data-intact.ts';
import type { SlotTransfer } from '../../decide/freezes.ts';
import { nodeOf } from '../../model/cluster.ts';
import type { Connection } from '../../redis/connection.ts';
import { FatalError } from '../../model/migration-states.ts';
import { readFingerprint } from '../../redis/fingerprint.ts';
import { advancePosition } from '../../redis/position.ts';
import { announceHandover } from '../../redis/stored-map.ts';
import type { AttemptWorkers } from '../attempt-workers.ts';
import type { Mover } from '../mover.ts';

const LONGEST_WAIT_MS = 1000;

/** Throws unless a node still has all that it had or was sent since the attempt began. Gives its identity. */
export async function assertDataIntact(
  workers: AttemptWorkers,
  node: string,
  end: 'source' | 'target',
): Promise<string> {
  const then = await workers.firstFingerprint(node);
  const now = await readFingerprint((await workers.workerOf(node)).connection);
  const loss = lossDuringCopy({ node, end, purpose: workers.job.cluster.purpose, then, now });
  if (loss) throw loss.isFatal ? new FatalError(loss.message) : new Error(loss.message);
  return now.identity;
}

/** WAIT covers all that the server had written by the last write of its own connection, which is the handover's notice. */
async function awaitReplica(target: Connection, ms: number): Promise<void> {
  // One long WAIT would look like a node that has stopped answering.
  for (let left = ms; left > 0; left -= LONGEST_WAIT_MS) {
    if ((await target.call('WAIT', 1, Math.min(left, LONGEST_WAIT_MS))) !== '0') return;
  }
  throw new Error(`No replica of node ${target.node} took the last changes.`);
}

/** Checks both ends just before a commit, and gives the targets' identities. */
async function confirm(workers: AttemptWorkers, { from, gains }: SlotTransfer): Promise<Map<string, string>> {
  const targets = Array.from(gains, async ([id, slots]) => {
    const { connection } = await workers.workerOf(id);
    const counted = nodeOf(workers.job.cluster, id).countsWrites && advancePosition(connection);
    // Until they hear of a new mapping, subscribers know its keys by their former slot.
    const incoming = String(workers.job.remap?.slot ?? formatSlots(slots));
    const announced = announceHandover(connection, workers.job.cluster.version, incoming);
    // The writes in the drain were acknowledged as replicated, so a failover of the target must not lose them.
    const replicated =
      nodeOf(workers.job.cluster, id).waitsForReplica && awaitReplica(connection, workers.job.view.maxFreezeMs!);
    const [identity] = await Promise.all([assertDataIntact(workers, id, 'target'), counted, announced, replicated]);
    return [id, identity] as const;
  });
  const [identities] = await Promise.all([Promise.all(targets), assertDataIntact(workers, from, 'source')]);
  return new Map(identities);
}

/**
 * Freezes slots, copies their last changes and commits them. Unless they are `alone`, slots that turn out to need a big
 * key copied are thawed instead, and returned. Returns nothing if the freeze ran out of time and was undone.
 */
export async function freezeAndCommit(mover: Mover, slots: number[], alone: boolean): Promise<number[] | undefined> {
  const { transfer } = mover;
  const { workers } = transfer;
  const gains = new Map<string, number[]>();
  for (const slot of slots) {
    const to = transfer.targetOf(slot).node;
    if (!gains.get(to)?.push(slot)) gains.set(to, [slot]);
  }
  const { job, signal, runIds } = workers;
  const whole = { from: transfer.node, gains };
  const steps = {
    signal,
    runIds,
    drain: (isActive: () => boolean) => mover.drain(slots, alone, isActive),
    confirm: (ready: SlotTransfer = whole) => confirm(workers, ready),
  };
  if (!job.remap) return job.handOver(whole, steps);
  return (await job.changeMapping(steps)) ? [] : undefined;
}
