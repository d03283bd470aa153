// A `cache` lends the slots of a dead node to the others, and gives them back once the node has returned.
import { formatSlots, parseSlots } from '@slotwise/placement';
import { SlotwiseError } from '@slotwise/protocol';
import { nodeOf, withNode } from '../model/cluster.ts';
import type { Liveness } from '../model/liveness.ts';
import type { Cluster, ClusterNode } from '../model/records.ts';
import { withoutLinks } from '../model/replicas.ts';
import type { ClusterAction } from './actions.ts';

/** A node with Sentinels gets this many times as long, since by default they take 30 s just to notice a failure. */
const SENTINEL_PATIENCE = 4;

export interface HealthContext {
  livenessOf(node: string): Liveness | undefined;
  failoverAfterMs: number;
  /** By `Runtime.elapsed`. */
  elapsed: number;
}

/** The `cache` nodes that have slots and have been silent for long enough to lose them. */
export function deadNodes(cluster: Cluster, context: HealthContext): string[] {
  if (cluster.purpose !== 'cache') return [];
  const isDead = ({ id, slots, sentinel }: ClusterNode) => {
    const { status, silentSince = Infinity } = context.livenessOf(id) ?? {};
    const patienceMs = context.failoverAfterMs * (sentinel ? SENTINEL_PATIENCE : 1);
    return slots !== '' && status === 'down' && context.elapsed - silentSince >= patienceMs;
  };
  return cluster.nodes.filter(isDead).map(({ id }) => id);
}

/**
 * True once the node has been healthy for `failoverAfterMs`. Without that wait, the first nodes to come back after a
 * partition would form a majority and take the slots of the last.
 */
export function isSteady(id: string, context: HealthContext): boolean {
  const { status, passing, since = Infinity } = context.livenessOf(id) ?? {};
  return status === 'up' && passing === true && context.elapsed - since >= context.failoverAfterMs;
}

/** Throws unless these nodes are still dead, and enough others are up to show that the coordinator is not the one cut off. */
export function assertMayFailOver(cluster: Cluster, dead: string[], context: HealthContext): void {
  const members = cluster.nodes.filter(({ weight, slots }) => weight > 0 || slots !== '');
  const live = members.filter(({ id }) => isSteady(id, context)).length;
  const count = `Only ${live} of ${members.length} nodes are steadily up`;
  if (live * 2 < members.length) {
    throw new SlotwiseError('node-unreachable', `${count}, so it may be the coordinator that is cut off.`);
  }
  if (live < (cluster.minLiveNodes ?? 1)) {
    throw new SlotwiseError(
      'node-unreachable',
      `${count}, below the cluster's minLiveNodes of ${cluster.minLiveNodes}.`,
    );
  }
  const still = deadNodes(cluster, context);
  const back = dead.find((id) => !still.includes(id));
  if (back) throw new SlotwiseError('illegal-transition', `Node ${back} is no longer silent, or has no slots left.`);
}

/** Notes which slots each dead node gets back on its return. `before` still shows their slots. */
export function lendSlots(after: Cluster, before: Cluster, dead: string[]): Cluster {
  const alreadyLent = new Set(before.nodes.flatMap(({ lentSlots = '' }) => parseSlots(lentSlots)));
  return dead.reduce((cluster, id) => {
    const { slots, lentSlots = '' } = nodeOf(before, id);
    const own = [...parseSlots(lentSlots), ...parseSlots(slots).filter((slot) => !alreadyLent.has(slot))];
    // With no run_id it counts as restarted, and so is emptied on its return even if it was only cut off.
    const node = nodeOf(cluster, id);
    return withNode(cluster, id, {
      ...withoutLinks(node),
      primary: { ...node.primary, runId: '', successor: undefined },
      lentSlots: formatSlots(own),
    });
  }, after);
}

/** The lent slots that a node has yet to get back. */
export function slotsAway({ slots, lentSlots = '' }: ClusterNode): number[] {
  const owned = new Set(parseSlots(slots));
  return parseSlots(lentSlots).filter((slot) => !owned.has(slot));
}

/** Lent slots go back with their keys, by an ordinary migration, unless an operator has since made other plans for the node. */
export function decideFailback(node: ClusterNode, { failoverAfterMs }: HealthContext): ClusterAction {
  const { id } = node;
  const lent = new Set(parseSlots(node.lentSlots ?? ''));
  const isOverruled = node.weight === 0 || parseSlots(node.slots).some((slot) => !lent.has(slot));
  if (slotsAway(node).length > 0 && !isOverruled) {
    return { type: 'fail-back', goal: `give node ${id} its lent slots back`, node: id, retryAfterMs: failoverAfterMs };
  }
  return {
    type: 'commit',
    goal: `end the loan of the slots of ${id}`,
    transition: (cluster) =>
      nodeOf(cluster, id).slots === node.slots
        ? { cluster: withNode(cluster, id, { lentSlots: undefined }) }
        : undefined,
  };
}
