// Whether a source may delete the keys that it has handed over, and in which way.
import { parseSlots } from '@slotwise/placement';
import { nodeOf } from '../model/cluster.ts';
import { hasIdentity, type ServerFingerprint } from '../model/fingerprint.ts';
import type { Cluster, FormerSlot, Handover } from '../model/records.ts';
import { withHandoversDoubted } from './held-keys.ts';
import { keepsOutsidersOut, withSlotsMoved } from './leftovers.ts';
import { type DeletionReason, reasonToDelete } from './stray-deletion.ts';

/** For each target, its fingerprint once its copy was on its disk and its replicas, or why that failed. */
export type PersistedTargets = ReadonlyMap<string, Pick<ServerFingerprint, 'identity'> | string>;

/** Why the source of a handover may have the only copy of its keys, if that is so. */
export function doubtAbout(
  { purpose }: Cluster,
  { to, identity }: Handover,
  targets: PersistedTargets,
): string | undefined {
  const target = targets.get(to)!;
  if (purpose === 'cache') return undefined;
  if (typeof target === 'string') return target;
  if (!hasIdentity(target, identity))
    return `Node ${to} restarted, changed role or was flushed just after it took these slots.`;
}

/** Records the proof that lets each handover's keys be deleted on their source, or holds them there if it is in doubt. */
export function withHandoversJudged(
  cluster: Cluster,
  handovers: Handover[],
  targets: PersistedTargets,
  version: number,
  only?: FormerSlot,
): Cluster {
  const judged = handovers.map((handover) => ({ ...handover, reason: doubtAbout(cluster, handover, targets) }));
  const moves = judged.flatMap(({ from, to, slots, reason }) => (reason ? [] : { from, to, slots: parseSlots(slots) }));
  const doubted = judged.flatMap(({ reason, ...handover }) => (reason ? { ...handover, reason } : []));
  return withHandoversDoubted(withSlotsMoved(cluster, moves, version, only), doubted);
}

/** The one reason that covers all of a source's moved keys. Without one, its writes are tracked and each key is judged. */
export const reasonToDeleteMoved = (cluster: Cluster, ownerIntact: boolean): DeletionReason | undefined =>
  reasonToDelete({ purpose: cluster.purpose, origin: 'moved', ownerIntact, untouched: keepsOutsidersOut(cluster) });

export interface SourceAfterMove {
  node: string;
  reason: DeletionReason | undefined;
  /** Its mover still has the names of all the keys that it copied, and no outside client has written one since. */
  knowsEveryKey: boolean;
  hasOtherKeys: boolean;
  /** The migration also moves slots to it. */
  isTarget: boolean;
}

/** A node that is left with no slot and no other key is emptied by one command, however many keys it had. */
export function howToDeleteMoved(cluster: Cluster, source: SourceAfterMove): 'flush' | 'by-name' | 'sweep' {
  if (!source.reason || !source.knowsEveryKey) return 'sweep';
  return nodeOf(cluster, source.node).slots === '' && !source.isTarget && !source.hasOtherKeys ? 'flush' : 'by-name';
}
