import { parseSlots } from '@slotwise/placement';
import { SlotwiseError } from '@slotwise/protocol';
import { promoteReplica } from '../decide/failover.ts';
import { changeReplication } from '../decide/replica-links.ts';
import { primaryAddress, replicaAddress, shownAddress } from '../model/address.ts';
import { assertUpToDate, nodeOf } from '../model/cluster.ts';
import { isStillPrimary, isUnchanged } from '../model/identity.ts';
import { inProgress } from '../model/migration-states.ts';
import type { ClusterNode } from '../model/records.ts';
import type { Replica } from '../model/replicas.ts';
import { resultWithin, sleep } from '../model/runtime.ts';
import type { ClusterController } from './cluster-controller.ts';
import { type OpenFreeze, withFreeze } from './freeze.ts';

const MAX_FREEZE_MS = 2000;
/** The rest of the freeze is for unblocking the primary, so that no client finds it blocked after the thaw. */
const MAX_BLOCK_MS = 1500;
/** How long the primary's offset has to stand still before the WAITs of the last writes are taken to be answered. */
const QUIET_MS = 3;
const MOST_QUIET_TRIES = 10;

/** Promotes a replica that is in sync while its primary is frozen, so that no call fails. `to` is its public address. */
export function switchOver(cluster: ClusterController, id: string, to?: string): Promise<void> {
  chooseTarget(cluster, id, to);
  return cluster.tasks.run(async (signal) => {
    const node = nodeOf(cluster.record, id);
    const { url } = chooseTarget(cluster, id, to);
    const request = { node: id, slots: parseSlots(node.slots), maxMs: MAX_FREEZE_MS, signal };
    if (!(await withFreeze(cluster, request, (freeze) => promote(cluster, node, url, freeze)))) {
      throw new SlotwiseError(
        'node-unreachable',
        `The replica did not catch up in time, so node ${id} keeps its primary.`,
      );
    }
    await cluster.reconcile([id]);
  });
}

/** The replica that a switchover would promote now. Throws if there can be no switchover. */
export function chooseTarget(cluster: ClusterController, id: string, to: string | undefined): Replica {
  assertUpToDate(cluster.record);
  if (cluster.migration?.startedAt) throw inProgress(cluster.migration);
  const node = nodeOf(cluster.record, id);
  const named = (node.replicas ?? []).filter((replica) => to === undefined || shownAddress(replica) === to);
  if (named.length === 0) {
    const known = node.replicas?.length ? ` It has ${node.replicas.map(shownAddress).join(', ')}.` : '';
    throw new SlotwiseError('not-found', `Node ${node.id} has no replica${to ? ` ${to}` : ''}.${known}`);
  }
  const isReady = (replica: Replica) =>
    replica.link?.inSync && cluster.replicaLoopOf(node.id, replica).state.seen?.replication.isConnected;
  const target = !node.failover && named.find(isReady);
  if (target) return target;
  const which = to ? `Replica ${to} of node ${node.id} is not` : `No replica of node ${node.id} is`;
  throw new SlotwiseError(
    'illegal-transition',
    `${which} in sync. Wait until it is, and try again. A replica with replica-priority 0 never is.`,
  );
}

/**
 * The fence stops only Slotwise's clients, so the primary's writes are blocked too before its last offset is read.
 * After a promotion, or if this fails, the server's loop ends the block.
 */
async function promote(cluster: ClusterController, node: ClusterNode, url: string, freeze: OpenFreeze) {
  const { servers, runtime } = cluster.ports;
  const primary = await servers.connect(primaryAddress(node));
  await primary.apply([{ type: 'block-writes' }]);
  const stopping = stopReplica(cluster, node, url, freeze).catch((error: Error) => error);
  const hasStopped = await resultWithin(runtime, MAX_BLOCK_MS, stopping);
  const isPromoted =
    hasStopped === true &&
    (await freeze.commit(promoteReplica(node.id, freeze.id, cluster.loopOf(node.id).failoverContext())));
  if (!isPromoted) await primary.apply([{ type: 'unblock-writes' }]);
  if (hasStopped instanceof Error) throw hasStopped;
  return isPromoted;
}

/** Has the replica stop replicating once it has caught up, and gives whether it came to that. */
async function stopReplica(cluster: ClusterController, before: ClusterNode, url: string, freeze: OpenFreeze) {
  const { id } = before;
  const offset = await catchUp(cluster, before, url, freeze);
  const node = nodeOf(cluster.record, id);
  const replica = node.replicas?.find((each) => each.url === url);
  if (
    offset === undefined ||
    !replica?.link?.inSync ||
    node.failover ||
    !isStillPrimary({ runId: before.primary.runId }, node.primary)
  )
    return false;
  const failover = { id: freeze.id, planned: { url, offset } };
  if (!(await freeze.commit(changeReplication(node, { failover })))) return false;
  await cluster.replicaLoopOf(id, replica).wake();
  return true;
}

/** Waits until the replica has all that the fenced primary has, and gives that offset. */
async function catchUp(cluster: ClusterController, node: ClusterNode, url: string, freeze: OpenFreeze) {
  const { servers, runtime } = cluster.ports;
  const replica = node.replicas!.find((each) => each.url === url)!;
  const sessions = await Promise.all(
    [primaryAddress(node), replicaAddress(node, replica)].map((server) => servers.connect(server)),
  );
  for (let last: number | undefined, tries = 0; freeze.isActive(); await sleep(runtime, QUIET_MS)) {
    const [primary, follower] = await Promise.all(sessions.map((session) => session.readVitals()));
    const { offset } = primary!.replication;
    if (!isUnchanged(node.primary, primary!)) return undefined;
    // Keys that expire keep the offset moving, but are no client's writes.
    const isQuiet = offset === last || ++tries > MOST_QUIET_TRIES;
    if (last !== undefined && isQuiet && follower!.replication.offset >= last) return last;
    last = offset;
  }
}
