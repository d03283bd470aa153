// Putting another server in a node's place, after a failover or at an operator's request.
import { SlotwiseError } from '@slotwise/protocol';
import type { Change, Transition } from '../model/change.ts';
import { isSameIncarnation, nodeOf, withNode, withTombstones } from '../model/cluster.ts';
import type { Cluster, ClusterNode, Primary, Shard } from '../model/records.ts';
import { replicaAddress, shownAddress, withoutLinks } from '../model/replicas.ts';
import type { Observation, SentinelPrimary, ServerAddress } from '../model/servers.ts';
import { assertMayBecome, type OwnerOfServer } from '../model/identity.ts';
import { detectStaleDatabase, markOutdated } from './stale-database.ts';

/**
 * Gives a shard another primary, which `replicas` are to follow from the start. With no run_id, neither a client nor a
 * task takes either server for the node until the new one has its users.
 */
export const withPrimary = (
  cluster: Cluster,
  id: string,
  primary: Omit<Primary, 'user' | 'runId' | 'promotionId'>,
  replicas: Shard['replicas'],
  shard?: Partial<Shard>,
): Cluster => withNode(cluster, id, { ...primary, ...withoutLinks({ replicas }), runId: '', ...shard });

/**
 * Points a node at another server, and leaves a tombstone for the former one. `successor` is the new server's run_id
 * if its keys are to be kept even in a `cache`.
 */
export function replacePrimary(
  cluster: Cluster,
  replacement: ServerAddress & Partial<ClusterNode>,
  successor: string | undefined,
  now: number,
): Change {
  const { id } = replacement;
  const former = nodeOf(cluster, id);
  const others = former.replicas?.filter(
    (replica) => shownAddress(replicaAddress(former, replica)) !== shownAddress(replacement),
  );
  const replaced = withPrimary(cluster, id, { ...replacement, successor }, others);
  return {
    cluster: withTombstones(replaced, [former], now),
    reason: `Node ${id} is now ${shownAddress(replacement)}`,
  };
}

/** Whether the Sentinels have news. Throws if those that answer are behind a failover that was already followed. */
export function sentinelsHaveNews(node: ClusterNode, { url, epoch }: SentinelPrimary): boolean {
  if (epoch < (node.sentinelEpoch ?? 0)) {
    throw new SlotwiseError(
      'node-unreachable',
      `The Sentinels that answer for node ${node.id} know failover ${epoch}, but ${node.sentinelEpoch} was already followed.`,
    );
  }
  return url !== node.url || epoch !== node.sentinelEpoch;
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
    if (!isSameIncarnation(node, latest) || latest.sentinel !== node.sentinel || seen.replicaOf) return undefined;
    // The same server may go by another name. If it has restarted, the node's own check sees to that.
    if (url === node.url || seen.runId === node.runId || seen.runId === presentRunId) {
      return sentinelEpoch === latest.sentinelEpoch ? undefined : { cluster: withNode(cluster, id, { sentinelEpoch }) };
    }
    assertMayBecome(cluster, id, seen, ownerOf);
    // Without a failover, this is the same server after a restart. Slots that were lent out have changed elsewhere.
    const isCurrent = sentinelEpoch !== latest.sentinelEpoch && latest.lentSlots === undefined;
    const change = replacePrimary(cluster, { id, url, sentinelEpoch }, isCurrent ? seen.runId : undefined, now);
    return { ...change, audit: { action: 'followSentinel', detail: `${change.reason}.` } };
  };
