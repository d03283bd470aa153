// A cluster's `holds` list the stray keys that may be last copies. Only an operator's repair removes those keys.
import { formatSlots, parseSlots, SLOT_COUNT } from '@slotwise/placement';
import type { Transition } from '../model/change.ts';
import { nodeOf, withNode } from '../model/cluster.ts';
import type { Cluster, ClusterNode, Handover, Hold } from '../model/records.ts';
import { presentLeftovers, withMovedKeysGone, withoutProofsOf, withoutSlots } from './leftovers.ts';

/** How many keys a hold or a report names. */
export const KEYS_NAMED = 20;

const UNPROVEN_REASON = 'Their owner lacks them or has other values, and nothing proves that they are out of date.';
const SET_ASIDE_REASON =
  'Their slots were given to this node, so they were renamed to slotwise:held:NAME, where no client sees them.';

type KeysOfSlots = Map<number, { count: number; examples: string[] }>;

/** The held keys that a scan of one node found. */
export interface HeldKeys {
  inPlace: KeysOfSlots;
  setAside: KeysOfSlots;
}

/** The result of a sweep of one node's stray keys. */
export interface Settlement extends HeldKeys {
  node: string;
  /** It covered every slot, and not only chosen ones. */
  coversAll: boolean;
  /** Why an owner could not be asked, if one could not. The strays of its slots were left as they are. */
  waitingFor?: Error;
}

/** The slots whose keys a node holds under their own names. */
export const heldSlotsOf = ({ holds }: Cluster, node: string): Set<number> =>
  new Set(holds.flatMap((hold) => (hold.node === node && !hold.setAside ? parseSlots(hold.slots) : [])));

/** Holds the keys of every slot that a node neither owns nor holds already. The next sweep drops the empty slots. */
export function holdOfAllStrays(cluster: Cluster, node: ClusterNode, reason: string): Hold[] {
  const covered = new Set([...parseSlots(node.slots), ...heldSlotsOf(cluster, node.id)]);
  const slots = Array.from({ length: SLOT_COUNT }, (_, slot) => slot).filter((slot) => !covered.has(slot));
  return slots.length > 0 ? [{ node: node.id, reason, slots: formatSlots(slots), keys: [] }] : [];
}

/** A node's holds after a scan. Slots that were held before keep their reason, and the others get `reason`. */
export function holdsAfterScan(earlier: Hold[], node: string, found: HeldKeys, reason: string): Hold[] {
  const holdOf = (keys: KeysOfSlots, slots: number[], why: string): Hold => ({
    node,
    reason: why,
    slots: formatSlots(slots),
    count: slots.reduce((sum, slot) => sum + keys.get(slot)!.count, 0),
    keys: slots.flatMap((slot) => keys.get(slot)!.examples).slice(0, KEYS_NAMED),
  });
  const reasons = new Map(
    earlier
      .filter((hold) => hold.node === node && !hold.setAside)
      .flatMap((hold) => parseSlots(hold.slots).map((slot) => [slot, hold.reason])),
  );
  const slotsByReason = new Map<string, number[]>();
  for (const slot of found.inPlace.keys()) {
    const why = reasons.get(slot) ?? reason;
    if (!slotsByReason.get(why)?.push(slot)) slotsByReason.set(why, [slot]);
  }
  const holds = Array.from(slotsByReason, ([why, slots]) => holdOf(found.inPlace, slots, why));
  if (found.setAside.size === 0) return holds;
  return [...holds, { ...holdOf(found.setAside, [...found.setAside.keys()], SET_ASIDE_REASON), setAside: true }];
}

/**
 * Records a sweep of the server `runId`. A complete one also clears the node's `leftovers`, so that they cannot justify
 * deleting a stray key that appears later.
 */
export const recordSettlement =
  (settlement: Settlement, runId: string, reason = UNPROVEN_REASON): Transition =>
  (cluster) => {
    const { node: id, coversAll, waitingFor } = settlement;
    const node = nodeOf(cluster, id);
    const own = holdsAfterScan(cluster.holds, id, settlement, reason);
    const others = cluster.holds.filter((hold) => hold.node !== id);
    const hasNews = own.length > 0 || others.length < cluster.holds.length || waitingFor;
    const sweepBehindSeal = node.sweepBehindSeal && ('ended' as const);
    const wasDue =
      node.needsSweep ||
      sweepBehindSeal !== node.sweepBehindSeal ||
      presentLeftovers(cluster).some((leftover) => leftover.node === id);
    // After a restart or a failover meanwhile, it is another server that needs sweeping.
    if (node.primary.runId !== runId || !(hasNews || (wasDue && coversAll))) return undefined;

    const held = { ...cluster, holds: [...others, ...own] };
    if (waitingFor) return { cluster: withNode(held, id, { needsSweep: true }) };
    if (!coversAll) return { cluster: held };
    const leftovers = held.leftovers?.filter((leftover) => leftover.node !== id || leftover.kind !== 'copied');
    const swept = { needsSweep: undefined, sweepBehindSeal, writtenWhileUnsealed: undefined, keysSeen: undefined };
    return { cluster: withNode(withMovedKeysGone({ ...held, leftovers }, id), id, swept) };
  };

/** The targets of these handovers may not have kept their copy, so the sources hold theirs. */
export function withHandoversDoubted(cluster: Cluster, doubted: (Handover & { reason: string })[]): Cluster {
  let { holds } = cluster;
  for (const { from: node, slots, reason } of doubted) {
    const isEarlier = (hold: Hold) => hold.node === node && !hold.setAside;
    holds = [...withoutSlots(holds, parseSlots(slots), isEarlier), { node, reason, slots, keys: [] }];
  }
  return withoutProofsOf(
    { ...cluster, holds },
    doubted.flatMap(({ slots }) => parseSlots(slots)),
  );
}

export const overlaps = ({ slots }: { slots: string }, others: ReadonlySet<number>): boolean =>
  parseSlots(slots).some((slot) => others.has(slot));

/** A report's list of kept keys, brought up to date with what `node` now holds of the migration's `slots`. */
export function keptAfter(kept: Hold[], { holds }: Cluster, node: string, slots: ReadonlySet<number>): Hold[] {
  const concerns = (hold: Hold) => hold.node === node && overlaps(hold, slots);
  return [...kept.filter((hold) => !concerns(hold)), ...holds.filter(concerns)];
}
