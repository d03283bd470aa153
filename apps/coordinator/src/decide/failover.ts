// Promoting a replica that is in sync. Every replica that may have acknowledged a write first stops replicating, so that
// the former primary gets no more acknowledgements, wherever it is. The one that had most then has every confirmed write.
import type { Transition } from '../model/change.ts';
import { nodeOf } from '../model/cluster.ts';
import { isLinked } from '../model/identity.ts';
import type { Cluster, ClusterNode } from '../model/records.ts';
import { failoverSilenceMs, type Replica, type ReplicaState, type Silence } from '../model/replicas.ts';
import type { ClusterAction } from './actions.ts';
import { findFreeze, withoutFreeze } from './freezes.ts';
import { promote } from './promotion.ts';
import { changeReplication } from './replica-links.ts';
import { isReadyToServe, replicasSuffice, type SuccessionContext } from './succession.ts';

export interface FailoverContext extends SuccessionContext {
  silence: Silence | undefined;
  /** Another process than the map names answers at the primary's address, so the former one will not be back. */
  isReplaced: boolean;
  /** The primary answers, and refuses writes because it cannot write to its disk. */
  hasFailedDisk: boolean;
  downAfterMs: number;
  now: number;
}

/**
 * How long a silent primary is waited for, in multiples of `failoverSilenceMs`. One that accepts connections may be in a
 * slow command or a fork. It gets more than the five seconds after which a script would say BUSY.
 */
const PATIENCE: Record<Silence['sign'], number> = { refuses: 0, unanswered: 1, accepts: 4, script: 20 };

/** Whether the coordinator and the replicas have both lost the primary. A coordinator that is cut off promotes nothing. */
function isPrimaryLost(node: ClusterNode, { silence, isReplaced, stateOf, downAfterMs }: FailoverContext): boolean {
  if (isReplaced) return true;
  const silenceMs = failoverSilenceMs(downAfterMs);
  if (!silence || silence.forMs < PATIENCE[silence.sign] * silenceMs) return false;
  const replicas = node.replicas!.filter((replica) => isLinked(replica.link, stateOf(replica).seen)).map(stateOf);
  const hasLostIt = ({ seen, stalledForMs = 0 }: ReplicaState) =>
    !seen!.replication.isConnected || (silence.forMs >= silenceMs && stalledForMs >= silenceMs);
  return replicas.every(hasLostIt);
}

export function decideFailover(cluster: Cluster, node: ClusterNode, context: FailoverContext): ClusterAction[] {
  const { id, failover, replicas = [] } = node;
  if ((failover && findFreeze(cluster, failover.id)) || !replicasSuffice(cluster, node, context)) return [];
  // A switchover that lost its freeze is cancelled by a living primary, and otherwise gives way to a failover.
  if (failover && !failover.planned) {
    const transition = promoteReplica(id, failover.id, context);
    return [{ type: 'commit', goal: `promote a replica of node ${id}`, retryAfterMs: 0, transition }];
  }
  if (isPrimaryLost(node, context)) {
    const isForHang = !context.isReplaced && PATIENCE[context.silence!.sign] > PATIENCE.unanswered;
    const transition: Transition = (latest) =>
      changeReplication(node, { failover: { id: `revision-${latest.revision}`, isForHang } })(latest);
    return [{ type: 'commit', goal: `fail node ${id} over`, retryAfterMs: 0, transition }];
  }
  const hasWorkingDisk = (replica: Replica) => {
    const state = context.stateOf(replica);
    return isReadyToServe(cluster, node, replica, state) && state.seen!.refusesWrites !== 'disk';
  };
  const to = context.hasFailedDisk && replicas.find(hasWorkingDisk);
  return to ? [{ type: 'switch-over', goal: `take node ${id} off its failed disk`, node: id, to }] : [];
}

/** Promotes the best replica, once all that matter have stopped. */
export const promoteReplica =
  (id: string, failoverId: string, context: FailoverContext): Transition =>
  (cluster) => {
    const node = nodeOf(cluster, id);
    const { failover } = node;
    if (failover?.id !== failoverId || (failover.planned && !findFreeze(cluster, failoverId))) return undefined;
    const server = chooseReplica(cluster, node, context);
    if (!server) return undefined;
    const chosen = { server, runId: context.stateOf(server).seen!.runId };
    const cause = failover.planned ? 'switchover' : 'failover';
    return promote(withoutFreeze(cluster, failoverId), node, chosen, cause, context.now);
  };

function chooseReplica(cluster: Cluster, node: ClusterNode, context: FailoverContext): Replica | undefined {
  const { stateOf } = context;
  const { failover, replicas = [] } = node;
  const { planned } = failover!;
  const seenOf = (replica: Replica) => stateOf(replica).seen!;
  const hasStopped = (replica: Replica) => stateOf(replica).stoppedFor === failover!.id;
  if (!planned && !replicasSuffice(cluster, node, context)) return undefined;
  if (!planned && replicas.some((replica) => stateOf(replica).seen && !hasStopped(replica))) return undefined;

  // A promoted server's own offset grows as it expires keys, so the offsets at which they stopped are compared.
  const replicationId = replicas.find(({ link }) => link?.inSync)?.link!.catchUpTo!.replicationId;
  const offsetOf = (replica: Replica) => seenOf(replica).replication.promotedAt;
  const candidates = replicas
    .filter((each) => hasStopped(each) && seenOf(each).promotionId === replicationId && seenOf(each).priority !== 0)
    .sort((a, b) => offsetOf(b) - offsetOf(a) || seenOf(a).priority - seenOf(b).priority);
  if (planned) return candidates.find((replica) => offsetOf(replica) >= planned.offset);
  return candidates[0];
}
