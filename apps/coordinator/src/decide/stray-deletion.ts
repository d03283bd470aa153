import { counted, type Purpose } from '@slotwise/protocol';
import type { Change } from '../model/change.ts';
import type { Leftover } from '../model/records.ts';

/** Why a key may be deleted, in the words of the audit log. */
const DELETION_REASONS = {
  ordered: 'an operator ordered it',
  duplicate: 'their owner has the same values',
  cache: 'a cache has no use for old values',
  heir: 'it may have had old keys of the slots that it inherits, and a search for them would have prolonged an outage',
  copied: 'they were copies for a move that was not committed, and their source has lost nothing',
  moved: 'their slots have moved, and the new owner has lost nothing since',
} as const;

export type DeletionReason = keyof typeof DELETION_REASONS;

/** What is known of a key on a node that does not own its slot. A fact that is left out is not known to be true. */
export interface StrayFacts {
  purpose: Purpose;
  /** An operator has ordered its deletion. */
  ordered?: boolean;
  /** It is already held for an operator's decision. */
  held?: boolean;
  /** An operator has ordered it restored if its owner lacks it, and the owner is yet to be asked. */
  awaitsRestore?: boolean;
  /** How a migration left it there. */
  origin?: Leftover['kind'];
  /** The slot's owner has lost no data since that migration copied the key. */
  ownerIntact?: boolean;
  /** No client that bypasses Slotwise can have written the key since its slot moved away. */
  untouched?: boolean;
  ownerHasSameValue?: boolean;
}

/** Decides every deletion of a stray key. Without a reason the key may be a last copy, and must be held. */
export function reasonToDelete(facts: StrayFacts): DeletionReason | undefined {
  if (facts.ordered) return 'ordered';
  if (facts.ownerHasSameValue) return 'duplicate';
  if (facts.held) return undefined;
  if (facts.purpose === 'cache' && !facts.awaitsRestore) return 'cache';
  if (!facts.ownerIntact) return undefined;
  return facts.origin === 'moved' && !facts.untouched ? undefined : facts.origin;
}

/** The audit entry of a purge. */
export function purgeEvent(node: string, count: number, reason: DeletionReason): Change['audit'] {
  return {
    action: 'purgeKeys',
    detail: `Deleted ${counted(count, 'key')} on node ${node}: ${DELETION_REASONS[reason]}.`,
  };
}
