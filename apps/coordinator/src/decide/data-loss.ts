// A node carries the cluster's map among its keys, so the map that it comes back with tells how old its data is.
import { databasesOf, parseSlots } from '@slotwise/placement';
import { nodeOf, withNode } from '../model/cluster.ts';
import { type DatabaseKeys, keysIn } from '../model/databases.ts';
import type { Cluster, ClusterNode, Leftover } from '../model/records.ts';
import { dataKeysOf, type Observation } from '../model/servers.ts';
import { holdOfAllStrays, overlaps } from './held-keys.ts';
import { withoutProofsOf } from './leftovers.ts';

/** A stored key count is replaced once it is off by both of these, so that a steady cluster causes no writes. */
const COUNT_TOLERANCE = { share: 0.1, keys: 10 };
const UNKNOWN_KEYS_REASON = "The node came back with these keys and without the cluster's map.";

const lossOf = ({ version }: Cluster, keysBefore: number | undefined, keysAfter: number, now: number) => ({
  at: new Date(now).toISOString(),
  version,
  keysBefore,
  keysAfter,
});

/** Updates the record for a node that has restarted or failed over: whether it lost keys, and which leftovers it may have. */
export function withNodeReturned(
  cluster: Cluster,
  id: string,
  seen: Observation,
  now: number,
  emptyAtVersion = -1,
): Cluster {
  const node = nodeOf(cluster, id);
  const mapVersion = seen.head?.clusterId === cluster.id ? seen.head.version : -1;
  const keys = dataKeysOf(seen);
  const written = seen.writes > 0;
  const keysBefore = node.keysLost?.keysBefore ?? node.keysSeen;
  const hasLost = mapVersion < (node.durableVersion ?? 0) || keys < (keysBefore ?? 0) / 2;
  // An earlier loss is undone only if the node has come back with data from before it.
  const staysLost = node.keysLost !== undefined && mapVersion > node.keysLost.version;
  const loss = node.keysLost ?? lossOf(cluster, keysBefore, keys, now);
  const hadNothingToLose = !node.keysLost && emptyAtVersion >= (node.durableVersion ?? 0);
  const isAccepted = node.primary.isSuccessorAccepted && node.primary.successor === seen.runId;
  const isReported =
    cluster.purpose === 'store' && node.slots !== '' && !hadNothingToLose && !isAccepted && (hasLost || staysLost);

  // A migration's copies on the node can no longer be told from other keys if an outside client has written to it, or if
  // a snapshot has brought held keys back. A promoted replica's writes do not count, since they came from its primary.
  const copiesAreMixed =
    (written && node.primary.successor !== seen.runId) || cluster.holds.some((hold) => hold.node === id);
  const revised = (leftover: Leftover): Leftover | [] => {
    if (leftover.node !== id) return leftover;
    if (leftover.kind === 'copied') return copiesAreMixed ? [] : leftover;
    const predatesMove = mapVersion < leftover.until;
    return { ...leftover, present: mapVersion >= leftover.since && (predatesMove || leftover.present) };
  };
  const isUnknown = cluster.purpose === 'store' && mapVersion < 0 && keys > 0;
  const holds = [...cluster.holds, ...(isUnknown ? holdOfAllStrays(cluster, node, UNKNOWN_KEYS_REASON) : [])];
  const next = withNode({ ...cluster, holds, leftovers: cluster.leftovers?.flatMap(revised) }, id, {
    needsSweep: true,
    servingSince: node.replicas && cluster.version + 1,
    writtenWhileUnsealed: node.writtenWhileUnsealed || written || undefined,
    keysLost: isReported ? loss : undefined,
    keysSeen: keys,
  });
  return hasLost ? withoutProofsOf(next, parseSlots(node.slots)) : next;
}

/** The flushed databases that have lost most of their keys. One of several may have held few of the node's. */
const emptiedDatabases = ({ databases = [] }: Observation, before: DatabaseKeys[]): number[] =>
  databases.flatMap(({ database, state, keys }) => {
    const keysBefore = keysIn(before, [database]);
    return state === 'flushed' && keysBefore > COUNT_TOLERANCE.keys && keys < keysBefore / 2 ? database : [];
  });

/**
 * A running node shows a flush. `before` has its databases as they were last seen, if this coordinator saw them. Gives the
 * same record if nothing follows from that.
 */
export function withFlush(
  cluster: Cluster,
  id: string,
  seen: Observation,
  before: DatabaseKeys[] | undefined,
  now: number,
): Cluster {
  const keys = dataKeysOf(seen);
  const { slots, keysSeen = 0, keysLost } = nodeOf(cluster, id);
  const owned = new Set(parseSlots(slots));
  const next = cluster.leftovers?.some((leftover) => overlaps(leftover, owned))
    ? withoutProofsOf(cluster, owned)
    : cluster;
  if (cluster.purpose === 'cache' || slots === '' || keysLost) return next;
  if (keys < keysSeen / 2) return withNode(next, id, { keysLost: lossOf(cluster, keysSeen, keys, now) });
  const databases = emptiedDatabases(seen, before ?? []);
  if (databases.length === 0) return next;
  const keysBefore = keysIn(before!, databasesOf(cluster.keyMapping));
  return withNode(next, id, { keysLost: { ...lossOf(cluster, keysBefore, keys, now), databases } });
}

/** An operator has accepted the node's data as it is, and so given up whatever else its detached replicas have. */
export const withLossAccepted = (cluster: Cluster, id: string): Cluster =>
  withNode(cluster, id, { keysLost: undefined, lossAcceptedAt: cluster.version });

/** A repair gave a node keys back. That ends its loss if it now has enough of them not to have been reported. */
export function withKeysRestored(cluster: Cluster, id: string, keysNow: number): Cluster {
  const { keysBefore = 0, keysAfter = 0, databases } = nodeOf(cluster, id).keysLost ?? {};
  return keysNow >= (keysBefore + (databases ? keysAfter : 0)) / 2
    ? withNode(cluster, id, { keysLost: undefined })
    : cluster;
}

/** Stores roughly how many keys each node of a `store` has. Gives the same record if the stored counts are near enough. */
export function withKeyCounts(cluster: Cluster, keysOf: (node: string) => number | undefined): Cluster {
  const isOff = ({ id, keysSeen = 0 }: ClusterNode) =>
    Math.abs((keysOf(id) ?? keysSeen) - keysSeen) > Math.max(COUNT_TOLERANCE.keys, keysSeen * COUNT_TOLERANCE.share);
  if (cluster.purpose !== 'store' || !cluster.nodes.some(isOff)) return cluster;
  const nodes = cluster.nodes.map((node) => ({ ...node, keysSeen: keysOf(node.id) ?? node.keysSeen }));
  return { ...cluster, nodes };
}
