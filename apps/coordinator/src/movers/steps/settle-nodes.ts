// The sweeps of a migration, apart from its clean-up: of its targets, and of the nodes that it empties.
import type { SlotMove } from '@slotwise/placement';
import { messageOf } from '@slotwise/protocol';
import { removedNodes, UNCHECKED, whyInUse } from '../../decide/removed-servers.ts';
import { primaryAddress } from '../../model/address.ts';
import { nodeOf } from '../../model/cluster.ts';
import { readServerContents } from '../../redis/server-contents.ts';
import type { AttemptWorkers } from '../attempt-workers.ts';
import { sweep } from '../strays/sweep.ts';
import type { Throttle } from '../throttle.ts';

/**
 * Settles what a target has of the slots that have yet to come to it. Before a `copy`, keys that must be held are set
 * aside, so that none of those slots' keys is left.
 */
export async function sweepTarget(
  workers: AttemptWorkers,
  throttle: Throttle,
  node: string,
  before: 'copy' | 'end',
): Promise<void> {
  const { job } = workers;
  const slots = new Set(job.remainingMoves().flatMap((move) => (move.to === node ? move.slots : [])));
  const hadCopies = job.cluster.leftovers?.some((leftover) => leftover.kind === 'copied' && leftover.node === node);
  const reason = () =>
    hadCopies
      ? 'They were copied here for a move, and their source has restarted, failed over or been flushed since. A big key may be incomplete.'
      : undefined;
  const incoming = before === 'copy' ? slots : undefined;
  await sweep(job, workers.workerOf, node, { incoming, pace: throttle.paceOf(node), reason });
}

/** Takes the copies of slots that will not move off their targets. A target out of reach is swept when it is back. */
export async function removeCopies(workers: AttemptWorkers, throttle: Throttle): Promise<void> {
  const { job } = workers;
  const targets = new Set(job.remainingMoves().map(({ to }) => to));
  const remove = (node: string) =>
    sweepTarget(workers, throttle, node, 'end').catch(async (error) => {
      workers.signal.throwIfAborted();
      workers.environment.log.warn(
        { cluster: job.cluster.name, node },
        `Copies stay until the node is back. ${messageOf(error)}`,
      );
      await job.report({ type: 'copies-left', node });
    });
  await workers.all(job.cluster.nodes.flatMap(({ id }) => (targets.has(id) ? [remove(id)] : [])));
}

/** Stores the proof that lets the copies of these moves be deleted again if their slots are never committed. */
export async function recordCopies(workers: AttemptWorkers, moves: SlotMove[]): Promise<void> {
  const proven = await workers.all(
    moves.map(async (move) => ({ ...move, sourceIdentity: (await workers.firstFingerprint(move.from)).identity })),
  );
  await workers.job.report({ type: 'copies-begun', moves: proven });
}

/** Looks for whatever is left on the nodes that the plan removes. One that then holds keys stays in the cluster. */
export async function inspectLeavingNodes(workers: AttemptWorkers, throttle: Throttle): Promise<void> {
  const { job } = workers;
  const leaving = removedNodes(job.plan).filter(({ id }) => job.cluster.nodes.some((node) => node.id === id));
  if (leaving.length === 0 || job.remainingMoves().length > 0) return;
  const inspect = async (node: string) => {
    await sweep(job, workers.workerOf, node, { pace: throttle.paceOf(node) });
    return whyInUse(
      await readServerContents(
        await workers.environment.admins.get(primaryAddress(nodeOf(job.cluster, node))),
        job.cluster.id,
      ),
    );
  };
  const verdicts = await workers.all(
    leaving.map(async ({ id: node }) => {
      const reason = await inspect(node).catch(() => UNCHECKED);
      return reason ? [{ node, reason }] : [];
    }),
  );
  await job.report({ type: 'leaving-nodes-inspected', inUse: verdicts.flat() });
}
