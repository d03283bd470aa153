import type { Purpose } from '@slotwise/protocol';
import { hasIdentity, type ServerFingerprint } from '../model/fingerprint.ts';

export interface EndOfCopy {
  node: string;
  end: 'source' | 'target';
  purpose: Purpose;
  /** The node's fingerprints as the attempt began, and at present. */
  then: Pick<ServerFingerprint, 'identity' | 'evictedKeys'>;
  now: Pick<ServerFingerprint, 'identity' | 'evictedKeys'>;
}

/** Why a node may lack some of what it had or was sent, if it may. A loss that `isFatal` would recur in another attempt. */
export function lossDuringCopy(facts: EndOfCopy): { message: string; isFatal: boolean } | undefined {
  const { node, end, purpose, then, now } = facts;
  if (!hasIdentity(now, then.identity)) {
    return { message: `Node ${node} changed role or was flushed during the copy.`, isFatal: false };
  }
  if (end === 'target' && purpose === 'store' && now.evictedKeys > then.evictedKeys) {
    const message = `Node ${node} evicted keys during the copy. Give it more memory, or move fewer slots to it.`;
    return { message, isFatal: true };
  }
}
