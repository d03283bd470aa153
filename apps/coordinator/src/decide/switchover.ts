// A switchover promotes a replica while its primary lives. Once the replica has stopped, it ends as a failover does.
import { type Check, type Migration, SlotwiseError } from '@slotwise/protocol';
import { shownAddress } from '../model/address.ts';
import type { Transition } from '../model/change.ts';
import { assertUpToDate, nodeOf } from '../model/cluster.ts';
import { inProgress } from '../model/migration-states.ts';
import type { Cluster, ClusterNode } from '../model/records.ts';
import type { Failover, Replica } from '../model/replicas.ts';
import { changeReplication } from './replica-links.ts';
import { isReadyToServe, type SuccessionContext } from './succession.ts';

/** Keys that expire keep the offset moving, and are no client's writes. So it is watched for only this many changes. */
const MOST_OFFSET_CHANGES = 10;

export interface SwitchoverContext extends SuccessionContext {
  migration: Migration | undefined;
  /** A reason to stop a migration under way, which would otherwise refuse the switchover. */
  emergency?: string;
}

/**
 * The replica that a switchover would promote now, and the reason to `preempt` a migration if one has to stop first. `to`
 * is its public address. Throws if there can be no switchover.
 */
export function chooseTarget(
  cluster: Cluster,
  id: string,
  to: string | undefined,
  context: SwitchoverContext,
): { replica: Replica; preempt?: string } {
  const { migration, emergency, stateOf } = context;
  assertUpToDate(cluster);
  if (migration?.startedAt && emergency === undefined) throw inProgress(migration);
  const node = nodeOf(cluster, id);
  const named = (node.replicas ?? []).filter((replica) => to === undefined || shownAddress(replica) === to);
  if (named.length === 0) {
    const known = node.replicas?.length ? ` It has ${node.replicas.map(shownAddress).join(', ')}.` : '';
    throw new SlotwiseError('not-found', `Node ${id} has no replica${to ? ` ${to}` : ''}.${known}`);
  }
  const isReady = (replica: Replica) =>
    isReadyToServe(cluster, node, replica, stateOf(replica)) && stateOf(replica).seen!.replication.isConnected;
  const target = !node.failover && named.find(isReady);
  if (target) return { replica: target, preempt: migration?.startedAt ? emergency : undefined };
  const which = to ? `Replica ${to} of node ${id} is not` : `No replica of node ${id} is`;
  throw new SlotwiseError(
    'illegal-transition',
    `${which} in sync. Wait until it is, and try again. A replica with replica-priority 0 never is.`,
  );
}

/** `starts-as-replica` only warns: the line may have been removed since, and release 0.2.0 wrote it into members' files. */
export const switchoverChecks = (checks: Check[]): Check[] =>
  checks.map((check) => (check.name === 'starts-as-replica' ? { ...check, verdict: 'warn' } : check));

/**
 * The offset up to which the replica has caught up with a frozen primary, or undefined if it has not. `primaryOffsets`
 * are all readings so far. The last two must agree, so that the WAITs of the last writes have been answered.
 */
export function caughtUpAt(primaryOffsets: readonly number[], replicaOffset: number): number | undefined {
  const [earlier, latest] = [primaryOffsets.at(-2), primaryOffsets.at(-1)];
  const isQuiet = earlier === latest || new Set(primaryOffsets).size > MOST_OFFSET_CHANGES;
  return earlier !== undefined && isQuiet && replicaOffset >= earlier ? earlier : undefined;
}

/** Has the replica stop replicating, unless it is no longer in sync or the node has changed since `before`. */
export const beginSwitchover =
  (before: ClusterNode, failover: Required<Pick<Failover, 'id' | 'planned'>>): Transition =>
  (cluster) => {
    const node = nodeOf(cluster, before.id);
    const isInSync = node.replicas?.some(({ url, link }) => url === failover.planned.url && link?.inSync);
    const mayBegin = isInSync && !node.failover && node.primary.runId === before.primary.runId;
    return mayBegin ? changeReplication(node, { failover })(cluster) : undefined;
  };
