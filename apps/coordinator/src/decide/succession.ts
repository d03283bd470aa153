// Which server takes a node over once its primary is lost. It must have every confirmed write that any server still has.
import { shownAddress } from '../model/address.ts';
import { isCopyOf, isLinked } from '../model/identity.ts';
import {
  compareProgress,
  type Dataset,
  highestProgressOf,
  keepsPosition,
  progressOf,
  supersedes,
} from '../model/position.ts';
import type { Cluster, ClusterNode, Primary } from '../model/records.ts';
import type { Replica, ReplicaState } from '../model/replicas.ts';
import { dataKeysOf, type Observation } from '../model/servers.ts';

export interface SuccessionContext {
  stateOf: (replica: Replica) => ReplicaState;
  /** What answers at the primary's address in place of the process that the map names, and when that was first seen. */
  returned?: { seen: Observation; since: number };
}

/** A server that answers, and so could be promoted. */
export interface Candidate {
  server: Primary | Replica;
  runId: string;
  dataset: Dataset;
  hasRestarted: boolean;
  priority: number;
}

/** A position that a server has from another cluster or node says nothing about this one. */
export function datasetOf(cluster: Cluster, node: ClusterNode, seen: Observation): Dataset {
  const { reign, count = 0, isLowerBound } = seen.position ?? {};
  const isOurs = reign?.clusterId === cluster.id && reign.node === node.id;
  const mapVersion = isCopyOf(seen.head, cluster, node.id) ? seen.head!.version : undefined;
  return { keys: dataKeysOf(seen), count, isLowerBound, reign: isOurs ? reign : undefined, mapVersion };
}

/** Whether a replica that was in sync still runs, has its data and may be promoted. */
export function isReadyToServe(cluster: Cluster, node: ClusterNode, { link }: Replica, state: ReplicaState): boolean {
  const { seen, isStale } = state;
  if (!link?.inSync || !seen || !isLinked(link, seen) || seen.priority === 0) return false;
  // Unless writes waited for it, the primary may have gone on without it while no coordinator ran.
  if (isStale && !node.waitsForReplica) return false;
  // A full sync that breaks off can leave a replica empty, under its former replication id.
  const hasData = cluster.purpose === 'cache' || seen.keys > 0;
  return hasData && [seen.replication.id, seen.promotionId].includes(link.catchUpTo!.replicationId);
}

/** Whether the running replicas have every confirmed write between them, so that the primary's own data is not needed. */
export function replicasSuffice(
  cluster: Cluster,
  node: ClusterNode,
  { stateOf, returned }: SuccessionContext,
): boolean {
  const replicas = node.replicas ?? [];
  const isAccountedFor = (replica: Replica) => {
    const { link } = replica;
    const { seen } = stateOf(replica);
    return !link || (isLinked(link, seen) && seen!.priority !== 0);
  };
  const ready = replicas.filter((replica) => isReadyToServe(cluster, node, replica, stateOf(replica)));
  if (ready.length === 0 || cluster.purpose === 'cache') return ready.length > 0;
  if (node.waitsForReplica) return replicas.every(isAccountedFor);
  // Writes did not wait, so a primary that is back with more of them keeps its place.
  if (!returned) return true;
  const ofPrimary = highestProgressOf(datasetOf(cluster, node, returned.seen));
  const progress = (replica: Replica) => progressOf(datasetOf(cluster, node, stateOf(replica).seen!));
  return ready.some((each) => compareProgress(progress(each), ofPrimary) >= 0);
}

/** The servers that answer, the one that is furthest ahead first. */
export function rankServers(
  cluster: Cluster,
  node: ClusterNode,
  { stateOf, returned }: SuccessionContext,
): Candidate[] {
  const candidate = (server: Primary | Replica, seen: Observation, hasRestarted: boolean, priority: number) => ({
    ...{ server, hasRestarted, priority },
    runId: seen.runId,
    dataset: datasetOf(cluster, node, seen),
  });
  const replicas = (node.replicas ?? []).flatMap((replica) => {
    const { seen } = stateOf(replica);
    const runId = replica.link?.runId ?? replica.formerRunId;
    return seen ? candidate(replica, seen, seen.runId !== runId, seen.priority) : [];
  });
  const primary = returned ? [candidate(node.primary, returned.seen, true, -1)] : [];
  const preferred = (isPreferred: (each: Candidate) => boolean, a: Candidate, b: Candidate) =>
    Number(isPreferred(b)) - Number(isPreferred(a));
  return [...primary, ...replicas].sort(
    (a, b) =>
      compareProgress(progressOf(b.dataset), progressOf(a.dataset)) ||
      preferred(({ dataset }) => dataset.reign !== undefined || dataset.keys > 0, a, b) ||
      preferred(({ priority }) => priority !== 0, a, b) ||
      preferred(({ hasRestarted, dataset }) => !hasRestarted && dataset.reign !== undefined, a, b) ||
      a.priority - b.priority,
  );
}

/** The server that is furthest ahead and, if it cannot be promoted without an operator's word, the reason. */
export function chooseSuccessor(cluster: Cluster, node: ClusterNode, context: SuccessionContext) {
  const ranked = rankServers(cluster, node, context);
  return { best: ranked[0], reason: reasonToWait(cluster, node, context, ranked) };
}

function reasonToWait(
  cluster: Cluster,
  node: ClusterNode,
  context: SuccessionContext,
  ranked: Candidate[],
): string | undefined {
  const { stateOf, returned } = context;
  if (!returned) return `The primary ${shownAddress(node.primary)} may have writes that no other server has.`;
  if (!keepsPosition(cluster, node)) {
    const awaited = node.replicas?.find((each) => each.link?.inSync && !stateOf(each).seen && !stateOf(each).isDown);
    return awaited && `Replica ${shownAddress(awaited)} may still have the node's keys, and has yet to answer.`;
  }
  const [best, ...others] = ranked as [Candidate, ...Candidate[]];
  const mayBeAhead = (replica: Replica) => {
    const { seen, askedAt = -Infinity } = stateOf(replica);
    if (seen) return askedAt < returned.since;
    return !replica.cutOffBefore || compareProgress(replica.cutOffBefore, progressOf(best.dataset)) > 0;
  };
  const silent = node.replicas!.find(mayBeAhead);
  if (silent) return `Replica ${shownAddress(silent)} may have writes that no other server has, and has yet to answer.`;
  // A flush that was never counted may be one of the node's last writes, or have hit an old copy after its restart.
  const isUndated = ({ dataset }: Candidate) =>
    dataset.reign
      ? dataset.reign.version === best.dataset.reign?.version && (dataset.isLowerBound || best.dataset.isLowerBound)
      : !supersedes(best.dataset, dataset, node);
  const undated = others.find(isUndated);
  if (undated)
    return `Nothing tells whether ${shownAddress(best.server)} or ${shownAddress(undated.server)} has the later keys.`;
  if (best.priority === 0) return `Replica ${shownAddress(best.server)} is furthest ahead, and has replica-priority 0.`;
}

export const promoteCommand = ({ name }: Cluster, { id }: ClusterNode, to?: string): string =>
  `slotwise node promote ${name} ${id}${to ? ` --to ${to}` : ''} --accept-loss-of ${id}`;
