// A freeze keeps clients off some slots. It ends by a commit, which hands them over, or by a thaw.
import { formatSlots, parseSlots } from '@slotwise/placement';
import { counted } from '@slotwise/protocol';
import type { Change, Transition } from '../model/change.ts';
import { isStillPrimary, isUnchanged } from '../model/identity.ts';
import type { Cluster, ClusterNode, Freeze } from '../model/records.ts';
import type { Observation } from '../model/servers.ts';
import { dataUsersBefore, notYetRetired, type ServerMemory } from './users.ts';

/** Below the SDK's default deadline, so that a call on a frozen slot waits and does not fail. */
export const DEFAULT_MAX_FREEZE_MS = 5000;

/** Slots of one source that go to other nodes together. */
export interface SlotTransfer {
  from: string;
  /** The slots that each target gains. */
  gains: ReadonlyMap<string, readonly number[]>;
}

/** Whether every client that can reach this server's data has seen the map that named `user`, or a later one. */
export function isFenced(
  clusterId: string,
  { primary }: ClusterNode,
  user: string,
  seen: Observation | undefined,
  memory: ServerMemory,
): boolean {
  if (!seen || !isUnchanged(primary, seen) || !seen.users.some(({ name }) => name === user)) return false;
  return notYetRetired(dataUsersBefore(seen.users, clusterId, user), memory).length === 0;
}

/** The slots of each node that has any. */
export const slotsOfOwners = ({ nodes }: Cluster): Map<string, number[]> =>
  new Map(nodes.flatMap(({ id, slots }) => (slots === '' ? [] : [[id, parseSlots(slots)]])));

export const beginFreeze = (cluster: Cluster, parts: Freeze[], slotCount: number): Change => ({
  cluster: { ...cluster, freezes: [...cluster.freezes, ...parts] },
  reason: `Freezing ${counted(slotCount, 'slot')} of ${parts.length > 1 ? `${parts.length} nodes` : parts[0]!.node}`,
});

/** Whether a freeze may go on, or be committed. `owners` are the tasks that still want theirs. */
export const isFreezeActive = (freeze: Freeze | undefined, owners: ReadonlySet<string>, now: number): boolean =>
  freeze !== undefined && owners.has(freeze.owner) && now < freeze.deadline;

export const withoutFreeze = (cluster: Cluster, id: string): Cluster => ({
  ...cluster,
  freezes: cluster.freezes.filter((freeze) => freeze.id !== id),
});

export const findFreeze = (cluster: Cluster, id: string): Freeze | undefined =>
  cluster.freezes.find((freeze) => freeze.id === id);

/** Gives frozen slots back to their owner. That is always safe: until a commit, the source has everything. */
export const thaw =
  (id: string): Transition =>
  (cluster) =>
    findFreeze(cluster, id) && { cluster: withoutFreeze(cluster, id), reason: 'Freeze undone' };

/** The new slot list of each node that a transfer changes. It is worked out before the freeze, to keep that short. */
export function slotListsAfter(cluster: Cluster, { from, gains }: SlotTransfer): Map<string, string> {
  const moved = new Set([...gains.values()].flat());
  const lists = new Map<string, string>();
  for (const { id, slots } of cluster.nodes) {
    const gain = gains.get(id);
    if (id === from) lists.set(id, formatSlots(parseSlots(slots).filter((slot) => !moved.has(slot))));
    else if (gain) lists.set(id, formatSlots([...parseSlots(slots), ...gain]));
  }
  return lists;
}

/** The servers that a copy was made between, by node. */
export interface CopyEnds {
  runIds: ReadonlyMap<string, string>;
  /** Their `promotionId`s before the copy was confirmed. Only these show that a server has been a replica since. */
  promotionIds: ReadonlyMap<string, string | undefined>;
}

/** Gives a freeze's slots to their new owners. Throws if either end has restarted, failed over or been a replica. */
export function commitFreeze(
  cluster: Cluster,
  id: string,
  slotLists: ReadonlyMap<string, string>,
  { runIds, promotionIds }: CopyEnds,
): Cluster {
  const replaced = cluster.nodes.find(({ id, primary }) => {
    const promotionId = promotionIds.get(id);
    return slotLists.has(id) && !isStillPrimary({ runId: runIds.get(id), promotionId }, primary);
  });
  if (replaced) throw new Error(`Node ${replaced.id} restarted or failed over.`);
  return {
    ...withoutFreeze(cluster, id),
    nodes: cluster.nodes.map((node) => (slotLists.has(node.id) ? { ...node, slots: slotLists.get(node.id)! } : node)),
  };
}
