// What to do when another process than the map names answers at a node's address: after a restart, a promotion or a
// spell as a replica. Clients leave it alone until a map names its run_id.
import { counted, SlotwiseError } from '@slotwise/protocol';
import { primaryAddress } from '../model/address.ts';
import { nodeOf, withNode } from '../model/cluster.ts';
import { assertNoneMissing } from '../model/databases.ts';
import { assertMayBecome, isSamePrimary } from '../model/identity.ts';
import { keepsPosition } from '../model/position.ts';
import type { Cluster, ClusterNode } from '../model/records.ts';
import { withoutLinks } from '../model/replicas.ts';
import { dataKeysOf, type Observation } from '../model/servers.ts';
import { observerName } from '../model/user-names.ts';
import { applying, type ServerAction } from './actions.ts';
import { withNodeReturned } from './data-loss.ts';
import type { NodeContext } from './node.ts';
import { keepSealed } from './seal/keep-sealed.ts';
import { promote } from './promotion.ts';
import { beginReign } from './reign.ts';
import { chooseSuccessor, promoteCommand, replicasSuffice, type SuccessionContext } from './succession.ts';
import { dataUsersThrough, deleteWorkerUsers, deleteUsers, retire } from './users.ts';

/** How long a successor waits for its former primary to refuse clients, so that the two do not take writes together. */
const FORMER_PRIMARY_WAIT_MS = { each: 100, inAll: 1000 };

export function decideReturn({
  published,
  node,
  seen,
  memory,
  ownerOf,
  now,
  replication,
}: NodeContext): ServerAction[] {
  const { cluster } = published;
  const { id } = node;
  // A saved configuration may have brought retired users back, and open connections would read whatever a replica gets.
  const retirement = applying(retire(dataUsersThrough(seen.users, cluster.id, node.primary.user), memory));
  if (retirement.length > 0 && seen.runId === node.primary.runId) return retirement;
  assertMayBecome(cluster, id, seen, ownerOf);
  if (retirement.length > 0) return retirement;
  const isSuccessor = node.primary.successor === seen.runId;
  if (node.replicas && seen.runId !== node.primary.runId) {
    // Clients from the server's earlier time as a primary could have a WAIT answered for a write that it no longer has.
    // A late REPLICAOF of a worker user could have it follow another server.
    const shutting = [
      ...deleteUsers(isSuccessor ? dataUsersThrough(seen.users, cluster.id, node.primary.user) : []),
      ...deleteWorkerUsers(seen.users, cluster.id),
    ];
    if (shutting.length > 0) return applying(shutting);
    // It was a replica until its promotion, or has started as one from its configuration.
    if (seen.replicaOf) return [{ type: 'replicate' }];
  }
  if (seen.replicaOf)
    throw new SlotwiseError('node-unsupported', `Node ${id} has become a replica of ${seen.replicaOf}.`);
  const handover = node.replicas && !isSuccessor ? handOverIfBehind(cluster, node, replication, now) : [];
  if (handover.length > 0) return handover;
  assertNoneMissing(id, seen);
  const isFormerOpen = cluster.tombstones.some(
    (former) => former.id === id && now - Date.parse(former.since) < FORMER_PRIMARY_WAIT_MS.inAll,
  );
  if (isFormerOpen) return [{ type: 'wait', ms: FORMER_PRIMARY_WAIT_MS.each }];

  // A snapshot brings back values that have since changed, which a cache must never serve.
  const mustEmpty = cluster.purpose === 'cache' && !isSuccessor;
  if (mustEmpty) assertKeysAreOurs(cluster, id, seen);
  // The seal comes before the keys are judged, so that no plain client changes them afterwards.
  const sealing = keepSealed(cluster, primaryAddress(node), seen, memory);
  if (sealing.length > 0) return sealing;
  const { runId, promotionId } = seen;
  const keys = counted(dataKeysOf(seen), 'key');
  const cause = isSuccessor ? 'has a new primary' : mustEmpty ? `came back, was emptied of ${keys},` : 'restarted,';
  return [
    // A former primary that restarts calls itself a primary until the Sentinels demote it, so they are asked.
    { type: 'confirm-primary' },
    ...(mustEmpty ? [{ type: 'empty' } as const] : []),
    ...beginReign(cluster, node, seen, isSuccessor && node.primary.isSuccessorWhole === true),
    {
      type: 'fence',
      transition: (latest) => ({
        cluster: withNode(withNodeReturned(latest, id, seen, now, memory.emptyAtVersion), id, {
          ...withoutLinks(nodeOf(latest, id)),
          primary: {
            ...nodeOf(latest, id).primary,
            runId,
            promotionId,
            successor: undefined,
            isSuccessorWhole: undefined,
            isSuccessorAccepted: undefined,
          },
          failedOverFromHang: isSuccessor ? node.failedOverFromHang : undefined,
          formerUser: node.replicas && nodeOf(latest, id).primary.user,
        }),
        reason: `Node ${id} is back in service`,
        audit: { action: 'rearmNode', detail: `Node ${id} ${cause} and has new ACL users.` },
      }),
    },
  ];
}

/** Promotes a replica that is ahead of the restarted primary. Throws while the node has to wait for one. */
function handOverIfBehind(
  cluster: Cluster,
  node: ClusterNode,
  context: SuccessionContext,
  now: number,
): ServerAction[] {
  const restarted = `The primary of node ${node.id} has restarted.`;
  if (replicasSuffice(cluster, node, context)) {
    throw new SlotwiseError('node-unreachable', `${restarted} A replica that is in sync is to take its place.`);
  }
  const { best, reason } = chooseSuccessor(cluster, node, context);
  if (reason) {
    throw new SlotwiseError('node-unreachable', `${restarted} ${reason} To go on: ${promoteCommand(cluster, node)}`);
  }
  if (!best || !keepsPosition(cluster, node) || best.server === node.primary) return [];
  const transition = (latest: Cluster) => {
    const present = nodeOf(latest, node.id);
    const isAsDecided = isSamePrimary(present.primary, node.primary) && present.replicas === node.replicas;
    return isAsDecided ? promote(latest, present, best, 'restart', now) : undefined;
  };
  return [{ type: 'commit', transition }];
}

/** Throws if a server that is about to be emptied may have somebody else's keys. */
function assertKeysAreOurs(cluster: Cluster, id: string, { head, users, keys, justStartedEmpty }: Observation): void {
  // Its map may have been evicted, and programs without the SDK may have reached an empty server first.
  const isOurs = head?.clusterId === cluster.id || users.some(({ name }) => name === observerName(cluster.id));
  if (isOurs || keys === 0 || justStartedEmpty) return;
  throw new SlotwiseError(
    'node-not-empty',
    `The server at the address of node ${id} holds ${counted(keys, 'key')} and no sign of cluster ${cluster.name}, so it was left untouched. Correct the address, or empty the server.`,
  );
}
