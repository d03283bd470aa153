import { parseSlots } from '@slotwise/placement';
import { SlotwiseError } from '@slotwise/protocol';
import { promoteReplica } from '../decide/failover.ts';
import { beginSwitchover, caughtUpAt, chooseTarget } from '../decide/switchover.ts';
import { primaryAddress, replicaAddress } from '../model/address.ts';
import { nodeOf } from '../model/cluster.ts';
import { isUnchanged } from '../model/identity.ts';
import type { ClusterNode } from '../model/records.ts';
import type { Replica } from '../model/replicas.ts';
import { poll, resultWithin } from '../model/runtime.ts';
import type { ClusterController } from './cluster-controller.ts';
import { type OpenFreeze, withFreeze } from './freeze.ts';

const MAX_FREEZE_MS = 2000;
/** The rest of the freeze is for unblocking the primary, so that no client finds it blocked after the thaw. */
const MAX_BLOCK_MS = 1500;
/** How long the primary's offset has to stand still before the WAITs of the last writes are taken to be answered. */
const QUIET_MS = 3;

/**
 * Promotes a replica that is in sync while its primary is frozen, so that no call fails. `to` is its public address.
 */
export function switchOver(cluster: ClusterController, id: string, to?: string, emergency?: string): Promise<void> {
  const { preempt } = targetOf(cluster, id, to, emergency);
  const task = async (signal: AbortSignal) => {
    const node = nodeOf(cluster.record, id);
    const { replica } = targetOf(cluster, id, to);
    const request = { slots: new Map([[id, parseSlots(node.slots)]]), maxMs: MAX_FREEZE_MS, signal };
    if (!(await withFreeze(cluster, request, (freeze) => promote(cluster, node, replica, freeze)))) {
      throw new SlotwiseError(
        'node-unreachable',
        `The replica did not catch up in time, so node ${id} keeps its primary.`,
      );
    }
    await cluster.reconcile([id]);
  };
  return cluster.tasks.run(task, { preempt });
}

/** See `chooseTarget`. */
export const targetOf = (cluster: ClusterController, id: string, to: string | undefined, emergency?: string) =>
  chooseTarget(cluster.record, id, to, {
    migration: cluster.migration,
    emergency,
    stateOf: (replica) => cluster.replicaLoopOf(id, replica).state,
  });

/**
 * The fence stops only Slotwise's clients, so the primary's writes are blocked too before its last offset is read.
 * After a promotion, or if this fails, the server's loop ends the block.
 */
async function promote(cluster: ClusterController, node: ClusterNode, replica: Replica, freeze: OpenFreeze) {
  const { servers, runtime } = cluster.ports;
  const primary = await servers.connect(primaryAddress(node));
  await primary.apply([{ type: 'block-writes' }]);
  const stopping = stopReplica(cluster, node, replica, freeze).catch((error: Error) => error);
  const hasStopped = await resultWithin(runtime, MAX_BLOCK_MS, stopping);
  const isPromoted =
    hasStopped === true &&
    (await freeze.commit(promoteReplica(node.id, freeze.id, cluster.loopOf(node.id).failoverContext())));
  if (!isPromoted) await primary.apply([{ type: 'unblock-writes' }]);
  if (hasStopped instanceof Error) throw hasStopped;
  return isPromoted;
}

/** Has the replica stop replicating once it has caught up, and gives whether it came to that. */
async function stopReplica(cluster: ClusterController, node: ClusterNode, replica: Replica, freeze: OpenFreeze) {
  const offset = await catchUp(cluster, node, replica, freeze);
  if (offset === undefined) return false;
  const { url } = replica;
  if (!(await freeze.commit(beginSwitchover(node, { id: freeze.id, planned: { url, offset } })))) return false;
  const stopping = nodeOf(cluster.record, node.id).replicas!.find((each) => each.url === url)!;
  await cluster.replicaLoopOf(node.id, stopping).wake();
  return true;
}

/** Waits until the replica has all that the fenced primary has, and gives that offset. */
async function catchUp(cluster: ClusterController, node: ClusterNode, replica: Replica, freeze: OpenFreeze) {
  const { servers, runtime } = cluster.ports;
  const sessions = await Promise.all(
    [node.primary, replica].map((each) => servers.connect(replicaAddress(node, each))),
  );
  const offsets: number[] = [];
  let reached: number | undefined;
  await poll(runtime, { everyMs: QUIET_MS }, async () => {
    const [primary, follower] = await Promise.all(sessions.map((session) => session.readVitals()));
    if (!freeze.isActive() || !isUnchanged(node.primary, primary!)) return true;
    offsets.push(primary!.replication.offset);
    reached = caughtUpAt(offsets, follower!.replication.offset);
    return reached !== undefined;
  });
  return reached;
}
