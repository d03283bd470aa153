// Putting another server in a node's place, after a failover or at an operator's request.
import { SlotwiseError } from '@slotwise/protocol';
import { serverOf, shownAddress } from '../model/address.ts';
import type { Change, Transition } from '../model/change.ts';
import { leavingPrimary, nodeOf, withNode, withTombstones } from '../model/cluster.ts';
import { assertNoneMissing } from '../model/databases.ts';
import type { Cluster, ClusterNode, Primary } from '../model/records.ts';
import { withoutLinks } from '../model/replicas.ts';
import type { Observation, SentinelPrimary, Server } from '../model/servers.ts';
import { assertMayBecome, isSamePrimary, type OwnerOfServer } from '../model/identity.ts';
import { detectStaleDatabase, markOutdated } from './stale-database.ts';

/**
 * The primary that takes the place of a node's present one. Until it has its users it has no run_id, so neither a client
 * nor a task takes either server for the node. `successor` is its run_id if its keys are to be kept even in a `cache`.
 */
export function nextPrimary({ primary }: ClusterNode, server: Server, successor: string | undefined): Primary {
  return {
    ...primary,
    ...serverOf(server),
    runId: '',
    successor,
    isSuccessorWhole: undefined,
    isSuccessorAccepted: undefined,
  };
}

/** Points a node at another server, and leaves a tombstone for the former one. */
export function replacePrimary(
  cluster: Cluster,
  id: string,
  server: Server,
  successor: string | undefined,
  now: number,
): Change {
  const node = nodeOf(cluster, id);
  const replaced = withNode(cluster, id, {
    ...withoutLinks({ replicas: node.replicas?.filter((replica) => shownAddress(replica) !== shownAddress(server)) }),
    primary: nextPrimary(node, server, successor),
  });
  return {
    cluster: withTombstones(replaced, [leavingPrimary(node)], now),
    reason: `Node ${id} is now ${shownAddress(server)}`,
  };
}

/** Whether the Sentinels name another primary or epoch. Throws if their epoch is older than one already followed. */
export function sentinelsHaveNews(node: ClusterNode, { url, epoch }: SentinelPrimary): boolean {
  if (epoch < (node.sentinelEpoch ?? 0)) {
    throw new SlotwiseError(
      'node-unreachable',
      `The Sentinels that answer for node ${node.id} know failover ${epoch}, but ${node.sentinelEpoch} was already followed.`,
    );
  }
  return url !== node.primary.url || epoch !== node.sentinelEpoch;
}

export interface SentinelNews {
  /** The node as it was when the Sentinels were asked. */
  node: ClusterNode;
  primary: SentinelPrimary;
  /** The server that they name. */
  seen: Observation;
  /** The run_id of whatever answers at the node's present address. */
  presentRunId: string | undefined;
}

/** Follows the Sentinels' failover. The choice of primary is theirs alone. */
export const followSentinels =
  ({ node, primary, seen, presentRunId }: SentinelNews, ownerOf: OwnerOfServer, now: number): Transition =>
  (cluster) => {
    const { id } = node;
    const { url, epoch: sentinelEpoch } = primary;
    const outdated = detectStaleDatabase(cluster, id, seen);
    if (outdated) return markOutdated(outdated)(cluster);
    const latest = nodeOf(cluster, id);
    if (!isSamePrimary(node.primary, latest.primary) || latest.sentinel !== node.sentinel || seen.replicaOf)
      return undefined;
    // It is the same server, perhaps under another address. If it has restarted, the node's next check deals with that.
    const followed = withNode(cluster, id, { sentinelEpoch });
    if (url === node.primary.url || seen.runId === node.primary.runId || seen.runId === presentRunId) {
      return sentinelEpoch === latest.sentinelEpoch ? undefined : { cluster: followed };
    }
    assertMayBecome(cluster, id, seen, ownerOf);
    assertNoneMissing(id, seen);
    // Its keys are current only after a real failover, and only if its slots were not lent to other nodes meanwhile.
    const isCurrent = sentinelEpoch !== latest.sentinelEpoch && latest.lentSlots === undefined;
    const change = replacePrimary(followed, id, { ...latest.primary, url }, isCurrent ? seen.runId : undefined, now);
    return { ...change, audit: { action: 'followSentinel', detail: `${change.reason}.` } };
  };
