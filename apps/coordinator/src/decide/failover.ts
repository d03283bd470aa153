// Promoting a managed replica. Every replica that may have acknowledged a write first stops replicating, so that the
// former primary gets no more acknowledgements, wherever it is. The one that had most then has every acknowledged write.
import { SlotwiseError } from '@slotwise/protocol';
import { replicaAddress, shownAddress } from '../model/address.ts';
import type { Transition } from '../model/change.ts';
import { nodeOf, withNode } from '../model/cluster.ts';
import { isLinked } from '../model/identity.ts';
import type { Liveness } from '../model/liveness.ts';
import { isPlanted } from '../model/planted-bugs.ts';
import type { Cluster, ClusterNode } from '../model/records.ts';
import { failoverSilenceMs, type Replica, type ReplicaState, withoutLinks } from '../model/replicas.ts';
import type { ClusterAction } from './actions.ts';
import { findFreeze, withoutFreeze } from './freezes.ts';
import { nextPrimary } from './replace-primary.ts';
import { changeReplication } from './replica-links.ts';

export interface FailoverContext {
  primary: Liveness;
  /** For how long the primary has left a ping unanswered. */
  unansweredForMs: number;
  /** Another process than the map names answers at the primary's address, so the former one will not be back. */
  isReplaced: boolean;
  stateOf: (replica: Replica) => ReplicaState;
  downAfterMs: number;
  elapsed: number;
}

const isSameProcess = ({ link }: Replica, { seen }: ReplicaState) => isLinked(link, seen);

/** Whether a primary that has restarted must leave its place to a replica, or at least wait to hear from one. */
export function mayBePromoted(node: ClusterNode, stateOf: FailoverContext['stateOf']): boolean {
  return (node.replicas ?? []).some((replica) => {
    const state = stateOf(replica);
    if (!replica.link?.inSync) return false;
    if (!state.seen) return node.waitsForReplica === true || !state.isDown;
    const histories = [state.seen.replication.id, state.seen.promotionId];
    return isSameProcess(replica, state) && histories.includes(replica.link.catchUpTo!.replicationId);
  });
}

/** Whether the coordinator and the replicas have both lost the primary. A coordinator that is cut off promotes nothing. */
function isPrimaryLost(node: ClusterNode, context: FailoverContext): boolean {
  const { primary, stateOf } = context;
  const silenceMs = failoverSilenceMs(context.downAfterMs);
  const hangs = context.unansweredForMs >= silenceMs;
  if (primary.silentSince === undefined && !hangs) return false;
  if (context.isReplaced) return true;
  const replicas = node.replicas!.filter((replica) => isSameProcess(replica, stateOf(replica))).map(stateOf);
  const hasLostIt = ({ seen, stalledForMs = 0 }: ReplicaState) =>
    !seen!.replication.isConnected || ((hangs || primary.status === 'down') && stalledForMs >= silenceMs);
  return replicas.length > 0 && replicas.every(hasLostIt);
}

/** Throws if a replica may have acknowledged writes that no reachable server has. */
function assertNothingMissing(node: ClusterNode, context: FailoverContext): void {
  const isMissing = (replica: Replica) => {
    const state = context.stateOf(replica);
    // What a restarted replica had is now only on the primary, if that is still the same process.
    return replica.link && !isSameProcess(replica, state) && !(state.seen && context.isReplaced);
  };
  const missing = node.waitsForReplica && node.replicas!.find(isMissing);
  if (!missing) return;
  throw new SlotwiseError(
    'node-unreachable',
    `Replica ${shownAddress(replicaAddress(node, missing))} may have acknowledged writes that no other has, and is out of reach or has restarted. Bring it or the primary back. To give those writes up, take it off the node's replicas.`,
  );
}

export function decideFailover(record: Cluster, node: ClusterNode, context: FailoverContext): ClusterAction[] {
  const { id, failover, replicas = [] } = node;
  if (!replicas.some(({ link }) => link?.inSync) || (failover && findFreeze(record, failover.id))) return [];
  if (failover?.planned && isPlanted('switchover-blocks-failover')) return [];
  // A switchover that lost its freeze is cancelled by a living primary, and otherwise gives way to a failover.
  if (failover && !failover.planned) {
    const transition = promoteReplica(id, failover.id, context);
    return [{ type: 'commit', goal: `promote a replica of node ${id}`, retryAfterMs: 0, transition }];
  }
  if (!isPrimaryLost(node, context) || !mayBePromoted(node, context.stateOf)) return [];
  const transition: Transition = (cluster) => {
    assertNothingMissing(node, context);
    return changeReplication(node, { failover: { id: `revision-${cluster.revision}` } })(cluster);
  };
  return [{ type: 'commit', goal: `fail node ${id} over`, retryAfterMs: 0, transition }];
}

/** Makes the best replica the node's server, once all that matter have stopped. The former primary becomes a replica. */
export const promoteReplica =
  (id: string, failoverId: string, context: FailoverContext): Transition =>
  (cluster) => {
    const node = nodeOf(cluster, id);
    const { failover, replicas = [] } = node;
    if (failover?.id !== failoverId || (failover.planned && !findFreeze(cluster, failoverId))) return undefined;
    const chosen = chooseReplica(node, context);
    if (!chosen) return undefined;

    const promoted = withNode(cluster, id, {
      ...withoutLinks({ replicas: [...replicas.filter((replica) => replica !== chosen), node.primary] }),
      primary: nextPrimary(node, chosen, context.stateOf(chosen).seen!.runId),
      switchedFrom: failover.planned && node.primary.runId,
    });
    const reason = `Node ${id} is now ${shownAddress(replicaAddress(node, chosen))}`;
    return {
      cluster: withoutFreeze(promoted, failoverId),
      reason,
      audit: { action: 'promoteReplica', detail: `${reason}, by a ${failover.planned ? 'switchover' : 'failover'}.` },
    };
  };

function chooseReplica(node: ClusterNode, context: FailoverContext): Replica | undefined {
  const { stateOf } = context;
  const { failover, replicas = [] } = node;
  const { planned } = failover!;
  const hasStopped = (replica: Replica) => stateOf(replica).stoppedFor === failover!.id;
  if (!planned) assertNothingMissing(node, context);
  if (!planned && replicas.some((replica) => stateOf(replica).seen && !hasStopped(replica))) return undefined;

  // A promoted server's own offset grows as it expires keys, so the offsets at which they stopped are compared.
  const replicationId = replicas.find(({ link }) => link?.inSync)?.link!.catchUpTo!.replicationId;
  const offsetOf = (replica: Replica) => stateOf(replica).seen!.replication.promotedAt;
  const candidates = replicas
    .filter((replica) => hasStopped(replica) && stateOf(replica).seen!.promotionId === replicationId)
    .sort((a, b) => offsetOf(b) - offsetOf(a));
  if (planned) return candidates.find((replica) => offsetOf(replica) >= planned.offset);
  if (!candidates.some((replica) => replica.link?.inSync && isSameProcess(replica, stateOf(replica)))) {
    throw new SlotwiseError('node-unreachable', `No replica of node ${node.id} that was in sync is at hand.`);
  }
  return isPlanted('lagging-replica-promoted') ? candidates.at(-1) : candidates[0];
}
