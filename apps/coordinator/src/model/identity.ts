// Whether a server is the one that a cluster takes it for.
import { MAP_KEY, SlotwiseError } from '@slotwise/protocol';
import { assertUpToDate } from './cluster.ts';
import type { Cluster, ClusterNode, Primary } from './records.ts';
import type { ReplicaLink } from './replicas.ts';
import type { MapHead, Observation, Vitals } from './servers.ts';

/** The node, of any cluster, that a server process serves now. */
export type OwnerOfServer = (runId: string) => { cluster: string; node: string } | undefined;

/**
 * Whether this is the process that the map names, and has been a primary ever since. A server that was another's
 * replica for a while keeps its run_id but not its keys. Only its changed `master_replid2` shows that.
 */
export function isUnchanged(primary: Pick<Primary, 'runId' | 'promotionId'>, seen: Vitals): boolean {
  const wasPromoted = seen.promotionId !== '' && seen.promotionId !== (primary.promotionId ?? seen.promotionId);
  return seen.runId === primary.runId && seen.replicaOf === undefined && !wasPromoted;
}

/** As `isUnchanged`, between two versions of the record. A `promotionId` that was not known then is not compared. */
export const isStillPrimary = (then: Partial<Pick<Primary, 'runId' | 'promotionId'>>, now: Primary): boolean =>
  then.runId === now.runId && (then.promotionId ?? now.promotionId) === now.promotionId;

/** Whether two states of a primary name the same process and data user, so that a decision about one is valid for the other. */
export const isSamePrimary = (a: Primary, b: Primary): boolean =>
  a.url === b.url && a.user === b.user && a.runId === b.runId && a.successor === b.successor;

/** Whether this is the process that a replica's link was made for. */
export const isLinked = (
  link: Pick<ReplicaLink, 'runId'> | undefined,
  seen: Pick<Vitals, 'runId'> | undefined,
): boolean => link !== undefined && seen?.runId === link.runId;

/** Whether the map on a server is that of another cluster, which has not let the server go. */
export const isForeign = (head: MapHead | undefined, cluster?: Pick<Cluster, 'id'>): boolean =>
  head !== undefined && head.clusterId !== cluster?.id && !head.released;

/** Whether the map on a server is a later one of this cluster than its record knows. */
export const isAhead = (head: MapHead | undefined, cluster?: Pick<Cluster, 'id' | 'version'>): boolean =>
  head !== undefined && head.clusterId === cluster?.id && head.version > cluster.version;

/** Whether the map on a server was stored on this node, so that the server has the node's data or a copy of it. */
export const isCopyOf = (head: MapHead | undefined, cluster: Pick<Cluster, 'id'> | undefined, node: string): boolean =>
  head !== undefined && head.clusterId === cluster?.id && head.storedOn === node;

/** Throws if the map on a server belongs to another cluster, or is newer than this coordinator's record. */
export function assertOurs(node: string, head: MapHead | undefined, cluster?: { id: string; version: number }): void {
  if (!head) return;
  if (isForeign(head, cluster)) {
    throw new SlotwiseError(
      'node-foreign',
      `Node ${node} belongs to another cluster, named ${head.name}. Remove it from that one first; if that cluster is gone, delete the key ${MAP_KEY} on the node. If it was started from a snapshot of that cluster, use: slotwise cluster restore`,
    );
  }
  if (cluster && isAhead(head, cluster)) {
    throw new SlotwiseError(
      'node-map-newer',
      `Node ${node} holds map ${head.version}, but this coordinator's database ends at ${cluster.version}, so it is out of date.`,
    );
  }
}

/** Throws unless a task or a fence may work on this server as the node's. */
export function assertUnchanged(cluster: Cluster, node: ClusterNode, seen: Observation): void {
  assertUpToDate(cluster);
  assertOurs(node.id, seen.head, cluster);
  if (isUnchanged(node.primary, seen)) return;
  throw new SlotwiseError(
    'node-unreachable',
    `Node ${node.id} has restarted or changed role, and is not yet back in service.`,
  );
}

/**
 * Throws unless a server that the map does not name may become node `id`. Servers can come back at one another's
 * addresses, and one that was taken for the wrong node would have its keys treated as strays.
 */
export function assertMayBecome(
  cluster: Cluster,
  id: string,
  seen: Pick<Observation, 'runId' | 'head'>,
  ownerOf: OwnerOfServer,
): void {
  const { head } = seen;
  assertUpToDate(cluster);
  assertOurs(id, head, cluster);
  const owner = ownerOf(seen.runId);
  const runningAs = owner?.cluster === cluster.name && owner.node === id ? undefined : owner?.node;
  const other = runningAs ?? (head?.released || head?.storedOn === id ? undefined : head?.storedOn);
  if (other === undefined) return;
  throw new SlotwiseError(
    'node-duplicate',
    `The address of node ${id} leads to the server, or the data, of node ${other}. Give each node its own address. If that server holds only a stale copy, empty it.`,
  );
}

/** Throws unless a server that is to join `cluster`, or a new one, serves no node and no other cluster. */
export function assertFree(
  id: string,
  { runId, head }: Pick<Observation, 'runId' | 'head'>,
  cluster: Cluster | undefined,
  ownerOf: OwnerOfServer,
): void {
  assertOurs(id, head, cluster);
  // The records are asked too, since the server's copy of the map may have been flushed or evicted.
  const owner = ownerOf(runId);
  if (!owner) return;
  throw owner.cluster === cluster?.name
    ? duplicateError(owner.node, id)
    : new SlotwiseError('node-foreign', `Node ${id} belongs to another cluster, named ${owner.cluster}.`);
}

export const duplicateError = (a: string, b: string): SlotwiseError =>
  new SlotwiseError('node-duplicate', `Nodes ${a} and ${b} are one server (the same run_id).`);
