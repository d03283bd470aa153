// Giving the slots of dead nodes to others, without their keys.
import { formatSlots, parseSlots } from '@slotwise/placement';
import { counted, type DropNode, SlotwiseError, tableOf } from '@slotwise/protocol';
import type { Transition } from '../model/change.ts';
import { assertUpToDate, leavingServers, nodeOf, withNode, withTombstones } from '../model/cluster.ts';
import { placeNodes, restated } from '../model/layout.ts';
import type { Liveness } from '../model/liveness.ts';
import type { Cluster, ClusterNode, Hold } from '../model/records.ts';
import { overlaps } from './held-keys.ts';
import { keepsOutsidersOut, presentLeftovers, withoutProofsOf } from './leftovers.ts';

/** A scan of this many keys takes some tens of milliseconds. */
const QUICKLY_SCANNED_KEYS = 50_000;

const slotsOfAll = (cluster: Cluster, owners: string[]) =>
  new Set(owners.flatMap((id) => parseSlots(nodeOf(cluster, id).slots)));

/** Where other nodes have keys of these nodes' slots: held ones, and a migration's leftovers that are not yet deleted. */
export function holdsOfSlotsOf(cluster: Cluster, owners: string[]): Pick<Hold, 'node' | 'slots'>[] {
  const owned = slotsOfAll(cluster, owners);
  const leftovers = cluster.purpose === 'store' ? presentLeftovers(cluster) : [];
  return [...cluster.holds.filter(({ setAside }) => !setAside), ...leftovers].filter((hold) => overlaps(hold, owned));
}

/** The dead nodes' slots. Throws if no living node can take them. */
export function orphanedSlots(cluster: Cluster, dead: string[], living: ClusterNode[]): Set<number> {
  const orphans = slotsOfAll(cluster, dead);
  if (orphans.size === 0 || living.some(({ weight }) => weight > 0)) return orphans;
  const message = `No living node has a weight that lets it take the slots of ${dead.join(', ')}.`;
  throw new SlotwiseError('node-unreachable', message);
}

interface Inheritance {
  dead: string[];
  living: ClusterNode[];
  /** The table in which the strategy has shared out the dead nodes' slots. */
  inherited: readonly string[];
  /** Slots that go instead to the node which holds old keys of them, so that those keys are served again. */
  restored?: Pick<Hold, 'node' | 'slots'>[];
  discardsStrays?: boolean;
}

/**
 * The new table, and the `slots` that each heir is to be cleared of first. Whatever it has of them is older than what the
 * dead node had, and must not be served.
 */
export function decideHeirs(cluster: Cluster, { dead, living, inherited, restored = [], discardsStrays }: Inheritance) {
  const table = [...inherited];
  const orphans = slotsOfAll(cluster, dead);
  const emptied = new Set(orphans);
  for (const { node, slots } of restored) {
    for (const slot of parseSlots(slots).filter((held) => orphans.has(held))) {
      table[slot] = node;
      emptied.delete(slot);
    }
  }
  const holders = discardsStrays ? holdsOfSlotsOf(cluster, dead).map(({ node }) => node) : [];
  const heirs = living.flatMap(({ id }) => {
    const gained = new Set([...emptied].filter((slot) => table[slot] === id));
    const isHeir = gained.size > 0 || holders.includes(id);
    return isHeir ? { id, slots: discardsStrays ? emptied : gained, inherits: gained.size } : [];
  });
  return { table, heirs };
}

/**
 * How a node with this many `keys` is cleared of old keys of the slots that it inherits. Nobody serves those slots
 * meanwhile, so a large cache node is left alone where the record shows that it has none. It is flushed only if it
 * `inherits` at least as many slots as it owns, so that a failover never costs much more than the dead node's keys.
 */
export function howToClearHeir(
  cluster: Cluster,
  id: string,
  { keys = 0, inherits }: { keys?: number; inherits: number },
): 'scan' | 'flush' | 'nothing' {
  const isOnHeir = ({ node }: { node: string }) => node === id;
  if (cluster.purpose === 'store' || keys <= QUICKLY_SCANNED_KEYS || cluster.holds.some(isOnHeir)) return 'scan';
  const { needsSweep, sweepBehindSeal, slots } = nodeOf(cluster, id);
  if (needsSweep || presentLeftovers(cluster).some(isOnHeir))
    return parseSlots(slots).length <= inherits ? 'flush' : 'scan';
  return sweepBehindSeal === 'ended' && keepsOutsidersOut(cluster) ? 'nothing' : 'scan';
}

/** A cache node is also swept once as it grows large, so that no failover has to scan it. */
export const isSweepDue = (cluster: Cluster, node: ClusterNode, keys = 0): boolean =>
  node.needsSweep === true ||
  (cluster.purpose === 'cache' &&
    keys > QUICKLY_SCANNED_KEYS &&
    node.sweepBehindSeal !== 'ended' &&
    keepsOutsidersOut(cluster));

/** A lapse of the node's seal deletes this note, so that a sweep which is under way then does not count. */
export const beginSweep =
  (id: string): Transition =>
  (cluster) =>
    cluster.purpose === 'cache' && keepsOutsidersOut(cluster) && !nodeOf(cluster, id).sweepBehindSeal
      ? { cluster: withNode(cluster, id, { sweepBehindSeal: 'begun' }) }
      : undefined;

/** Once a user is trusted, any node may get strays that are not on record. */
export const forgetSweeps: Transition = (cluster) =>
  keepsOutsidersOut(cluster) || !cluster.nodes.some(({ sweepBehindSeal }) => sweepBehindSeal)
    ? undefined
    : { cluster: { ...cluster, nodes: cluster.nodes.map((node) => ({ ...node, sweepBehindSeal: undefined })) } };

/** Applies the new table. Held keys whose holder gets their slot are served again, and the others stay held. */
export function inheritWithoutKeys(cluster: Cluster, table: readonly string[], dead: string[]): Cluster {
  const holders = new Set(holdsOfSlotsOf(cluster, dead).map(({ node }) => node));
  const stillHeld = (hold: Hold) =>
    hold.setAside
      ? hold
      : { ...hold, slots: formatSlots(parseSlots(hold.slots).filter((slot) => table[slot] !== hold.node)) };
  return {
    ...withoutProofsOf(cluster, slotsOfAll(cluster, dead)),
    nodes: placeNodes(cluster.nodes, table).map((node) =>
      holders.has(node.id) ? { ...node, needsSweep: true } : node,
    ),
    holds: cluster.holds.map(stillHeld).filter(({ node, slots }) => slots !== '' && !dead.includes(node)),
  };
}

/** Throws unless the node is down, and the operator has named all that dropping it loses. */
export function assertMayDrop(
  cluster: Cluster,
  id: string,
  request: DropNode,
  { liveness, keys }: { liveness?: Liveness; keys?: number },
): void {
  assertUpToDate(cluster);
  const slots = parseSlots(nodeOf(cluster, id).slots).length;
  if (liveness?.isLive !== false) {
    throw new SlotwiseError('illegal-transition', `Node ${id} is not down. {needs} takes it out and loses nothing.`, {
      needs: { field: 'removeNodes' },
    });
  }
  if (cluster.nodes.length === 1) {
    throw new SlotwiseError(
      'illegal-transition',
      `Node ${id} is the only one. Give it a new address, or delete the cluster.`,
    );
  }
  if (request.acceptLossOf !== id) {
    const count = keys === undefined ? '' : `, about ${keys.toLocaleString('en')} when it was last seen`;
    throw new SlotwiseError(
      'confirmation-needed',
      `Dropping node ${id} loses every key in its ${counted(slots, 'slot')}${count}. To go on, {needs}.`,
      { needs: { field: 'acceptLossOf', value: id } },
    );
  }
  const [hold] = holdsOfSlotsOf(cluster, [id]);
  if (hold && !request.strays) {
    throw new SlotwiseError(
      'confirmation-needed',
      `Node ${hold.node} still holds keys of the slots of ${id}, which may be old or incomplete. To serve them again or to delete them, {needs}.`,
      { needs: { field: 'strays', value: 'restore-missing or delete' } },
    );
  }
}

/** Takes a node that has no slots left out of the cluster. */
export function withoutDroppedNode(cluster: Cluster, id: string, now: number): Cluster {
  const { type } = cluster.strategy;
  // `jump` and `modulo` number their nodes without gaps, so they cannot describe the table once a node is gone.
  const strategy =
    type === 'jump' || type === 'modulo'
      ? ({ type: 'slots' } as const)
      : restated(cluster.strategy, cluster.keyMapping, tableOf(cluster));
  const nodes = cluster.nodes.filter((node) => node.id !== id);
  return withTombstones({ ...cluster, strategy, nodes }, leavingServers(nodeOf(cluster, id)), now);
}
