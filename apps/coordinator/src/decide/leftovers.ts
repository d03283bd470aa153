// A cluster's `leftovers` record where migrations have left copies of keys. Each is the proof that those copies may be
// deleted, and is dropped as soon as one of them could be a last copy.
import { formatSlots, type KeyMapping, parseSlots, type SlotMove } from '@slotwise/placement';
import type { Cluster, FormerSlot, Leftover, StoredPlan } from '../model/records.ts';
import { sealState } from '../model/seal.ts';

/** A node that returns from a snapshot older than this many of its moves has its strays compared instead. */
const MOVES_REMEMBERED_PER_NODE = 4;

/** Takes `slots` out of the entries that `applies` picks, and drops those that are left with none. */
export function withoutSlots<Entry extends { slots: string }>(
  entries: readonly Entry[],
  slots: Iterable<number>,
  applies: (entry: Entry) => boolean = () => true,
): Entry[] {
  const removed = new Set(slots);
  return entries.flatMap((entry) => {
    if (!applies(entry)) return entry;
    const rest = parseSlots(entry.slots).filter((slot) => !removed.has(slot));
    return rest.length > 0 ? { ...entry, slots: formatSlots(rest) } : [];
  });
}

/** Drops the leftovers of slots whose owner may have lost keys, since every other copy may now be the last. */
export const withoutProofsOf = (cluster: Cluster, slots: Iterable<number>): Cluster => ({
  ...cluster,
  leftovers: withoutSlots(cluster.leftovers ?? [], slots),
});

/** Records moves before their first key is copied. Their targets have no other keys of these slots by then. */
export function withCopiesBegun(cluster: Cluster, moves: (SlotMove & { sourceIdentity: string })[]): Cluster {
  let leftovers = cluster.leftovers ?? [];
  for (const { from, to, slots, sourceIdentity } of moves) {
    leftovers = [
      ...withoutSlots(leftovers, slots, ({ node }) => node === to),
      { kind: 'copied', node: to, slots: formatSlots(slots), source: from, sourceIdentity },
    ];
  }
  return { ...cluster, leftovers };
}

/** The keys that a plan moves, if it changes the mapping and so moves no whole slots. */
export const formerSlotOf = ({ view: { keyMapping } }: StoredPlan): FormerSlot | undefined =>
  keyMapping?.slot === undefined ? undefined : { keyMapping: keyMapping.before, slot: keyMapping.slot };

/** Records that committed moves have reached their targets' disks and replicas, together with the map of `version`. */
export function withSlotsMoved(cluster: Cluster, moves: SlotMove[], version: number, only?: FormerSlot): Cluster {
  const sources = new Set(moves.map(({ from }) => from));
  const targets = new Set(moves.map(({ to }) => to));
  const added = cluster.nodes
    .filter(({ id }) => sources.has(id))
    .map(({ id, durableVersion = 0, servingSince = 0 }): Leftover => {
      const slots = formatSlots(moves.flatMap((move) => (move.from === id ? move.slots : [])));
      const since = Math.max(durableVersion, servingSince);
      return { kind: 'moved', node: id, slots, since, until: version, present: true, ...(only && { only }) };
    });
  const earlier = withoutSlots(
    cluster.leftovers ?? [],
    moves.flatMap(({ slots }) => slots),
    ({ kind, node }) => kind === 'copied' || sources.has(node),
  );

  const room = new Map(cluster.nodes.map(({ id }) => [id, MOVES_REMEMBERED_PER_NODE]));
  const isRemembered = ({ kind, node }: Leftover) => {
    const left = room.get(node);
    if (left === undefined || kind === 'copied') return left !== undefined;
    room.set(node, left - 1);
    return left > 0;
  };
  return {
    ...cluster,
    leftovers: [...earlier, ...added].reverse().filter(isRemembered).reverse(),
    nodes: cluster.nodes.map((node) => ({
      ...node,
      ...(targets.has(node.id) && { durableVersion: version }),
      ...(sources.has(node.id) && { keysSeen: undefined }),
    })),
  };
}

/** Records that a node's moved keys are deleted: those of the move that ended at `version`, or all of them. */
export function withMovedKeysGone(cluster: Cluster, node: string, version?: number): Cluster {
  const leftovers = cluster.leftovers?.map((leftover) =>
    leftover.kind === 'moved' && leftover.node === node && leftover.until === (version ?? leftover.until)
      ? { ...leftover, present: false }
      : leftover,
  );
  return { ...cluster, leftovers };
}

/** The leftovers whose keys may be on their node now. */
export const presentLeftovers = ({ leftovers = [] }: Cluster): Leftover[] =>
  leftovers.filter((leftover) => leftover.kind === 'copied' || leftover.present);

/** The proof, if any, for a node's keys of each slot. */
export function leftoversBySlot(cluster: Cluster, node: string): Map<number, Leftover> {
  const own = presentLeftovers(cluster).filter((leftover) => leftover.node === node);
  return new Map(own.flatMap((leftover) => parseSlots(leftover.slots).map((slot) => [slot, leftover])));
}

/** How a migration left a key of a leftover's slots on its node, if it did. `slotUnder` maps that key. */
export function originOf(
  leftover: Leftover | undefined,
  slotUnder: (mapping: KeyMapping) => number,
): Leftover['kind'] | undefined {
  const only = leftover?.kind === 'moved' ? leftover.only : undefined;
  return only && slotUnder(only.keyMapping) !== only.slot ? undefined : leftover?.kind;
}

/** Whether every client that bypasses Slotwise is refused the cluster's keys. */
export const keepsOutsidersOut = (cluster: Cluster): boolean =>
  sealState(cluster) === 'sealed' && !cluster.trustedUsers?.length;
