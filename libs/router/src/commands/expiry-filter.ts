import type { Argument } from '@slotwise/resp';
import { LRUCache } from 'lru-cache';
import type { Databases } from '../databases.ts';
import { ignore } from '../errors.ts';

const EXPIRIES_REMEMBERED_BYTES = 8 << 20;

export interface KeyEvent {
  db: number;
  key: Argument;
  isExpiry: boolean;
  /** Identifies the event and its subscription, so that the same event from two nodes has the same id. */
  id: string;
  /** Takes the key's slot. */
  deliver: (slot: number) => void;
}

export interface EventContext {
  readonly databases: Databases;
  /** Whether the key exists on its owner. Resolves only after the owner's earlier events have been received. */
  existsOnOwner(db: number, key: Argument): Promise<boolean>;
}

type Role = 'owner' | 'frozen' | 'copy';

/** A key's latest `expired` event. `awaitsDuplicate` says that the other node is about to report the same expiry. */
interface Expiry {
  node: string;
  isDelivered: boolean;
  awaitsDuplicate?: boolean;
}

/**
 * Delivers one `expired` event for a key that is on two nodes during a move. Redis expires keys lazily, so either copy
 * may expire first, and either before or after the slot changes owner.
 */
export class ExpiryFilter {
  readonly #latest = new LRUCache<string, Expiry>({
    maxSize: EXPIRIES_REMEMBERED_BYTES,
    sizeCalculation: (_, id) => id.length + 128,
  });

  constructor(private readonly context: EventContext) {}

  receive(node: string, role: Role, { id, db, key }: KeyEvent, deliver: () => void): void {
    const latest = this.#latest.get(id);
    const other = latest?.node === node ? undefined : latest;
    if (role === 'owner' ? other?.awaitsDuplicate : other?.isDelivered) return void this.#latest.delete(id);
    const expiry: Expiry = { node, isDelivered: role !== 'copy', awaitsDuplicate: role === 'frozen' };
    this.#latest.set(id, expiry);
    if (expiry.isDelivered) deliver();
    if (role === 'frozen') {
      // The target may take over with its copy still there. Asking for the key makes that copy expire now.
      void this.context
        .existsOnOwner(db, key)
        .catch(ignore)
        .then(() => (expiry.awaitsDuplicate = false));
    } else if (role === 'copy' && other) {
      // Both copies expired, each while its node did not own the slot. Deliver the event unless the key still exists.
      this.context.existsOnOwner(db, key).then((exists) => {
        if (exists || this.#latest.get(id) !== expiry) return;
        expiry.isDelivered = true;
        deliver();
      }, ignore);
    }
  }
}
