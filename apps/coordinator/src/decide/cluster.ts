// What to do about a cluster as a whole, given its record and what is known of its nodes.
import type { Cluster } from '../model/records.ts';
import type { ClusterAction } from './actions.ts';
import { deadNodes, decideFailback, type HealthContext, isSteady } from './cache-failover.ts';
import { withKeyCounts } from './data-loss.ts';
import { decideFailover, type FailoverContext } from './failover.ts';
import { isFreezeActive, thaw } from './freezes.ts';
import { hasExpiredPassword, withdrawExpiredPasswords } from './passwords.ts';
import { sealState } from '../model/seal.ts';
import { forgetSweeps, isSweepDue } from './reassign-slots.ts';
import { forgetTombstone } from './tombstone.ts';

const TOMBSTONE_LIFETIME_MS = 7 * 86_400_000;
/** Each try lists every client of every node. */
const SEAL_RETRY_MS = 3000;

export interface ClusterContext extends HealthContext {
  /** How many keys each node had at its latest check, if that found the server that the map names. */
  keysOf: (node: string) => number | undefined;
  /** The tasks of this coordinator that still want their freeze. */
  freezeOwners: ReadonlySet<string>;
  failoverContextOf(node: string): FailoverContext;
  isMigrating: boolean;
  /** By `Runtime.now`. */
  now: number;
}

/** All that is due now. It looks only at the present state, so an action that fails is simply asked for again. */
export function decideCluster(cluster: Cluster, context: ClusterContext): ClusterAction[] {
  const { now } = context;
  const actions: ClusterAction[] = [];
  if (cluster.outdated) return actions;

  for (const { id, node } of cluster.freezes.filter((freeze) => !isFreezeActive(freeze, context.freezeOwners, now))) {
    actions.push({ type: 'commit', goal: `undo freeze ${id} of node ${node}`, transition: thaw(id) });
  }
  // A store's sweep compares each stray key with its owner's copy, so it waits until every owner answers.
  const isOwnerAway =
    cluster.purpose === 'store' && cluster.nodes.some(({ id, slots }) => slots && !context.livenessOf(id)?.passing);
  for (const node of cluster.nodes) {
    const { id } = node;
    if (node.replicas) actions.push(...decideFailover(cluster, node, context.failoverContextOf(id)));
    if (node.sentinel) actions.push({ type: 'follow-sentinels', goal: `follow the Sentinels of ${id}`, node: id });
    // No sweep runs beside a migration, which may have left the only safe copy of some slots on their source.
    if (context.isMigrating || !context.livenessOf(id)?.passing) continue;
    if (node.needsSweep && isOwnerAway) continue;
    if (isSweepDue(cluster, node, context.keysOf(id)))
      actions.push({ type: 'sweep', goal: `settle leftover keys on ${id}`, node: id });
    else if (node.lentSlots !== undefined && isSteady(id, context)) actions.push(decideFailback(node, context));
  }
  if (!context.isMigrating && withKeyCounts(cluster, context.keysOf) !== cluster) {
    const transition = (latest: Cluster) => ({ cluster: withKeyCounts(latest, context.keysOf) });
    actions.push({ type: 'commit', goal: "store the nodes' key counts", transition });
  }
  if (forgetSweeps(cluster)) actions.push({ type: 'commit', goal: 'allow for strays again', transition: forgetSweeps });
  for (const tombstone of cluster.tombstones) {
    if (now - Date.parse(tombstone.since) < TOMBSTONE_LIFETIME_MS) continue;
    const goal = `forget the former server of ${tombstone.id}`;
    actions.push({ type: 'commit', goal, transition: forgetTombstone(tombstone) });
  }
  if (hasExpiredPassword(cluster, now)) {
    const goal = 'withdraw the former password';
    actions.push({ type: 'fence-live-nodes', goal, transition: withdrawExpiredPasswords(now) });
  }
  if (sealState(cluster) === 'due' && !context.isMigrating) {
    actions.push({ type: 'seal-if-clear', goal: 'seal the nodes', retryAfterMs: SEAL_RETRY_MS });
  }
  const dead = deadNodes(cluster, context);
  if (dead.length > 0) actions.push({ type: 'fail-over', goal: 'spread the slots of dead nodes', dead });
  return actions;
}
