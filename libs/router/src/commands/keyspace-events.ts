import { parseSlots, SLOT_COUNT } from '@slotwise/placement';
import type { SlotNotice } from '@slotwise/protocol/wire';
import { type Argument, idOf } from '@slotwise/resp';
import { LRUCache } from 'lru-cache';
import type { Databases } from '../databases.ts';
import { ignore } from '../errors.ts';
import type { Topology } from '../topology.ts';
import { isReserved } from './keys.ts';

// During a move a key is on two nodes, and each sends events about it: the target as it stores a copy, the source as
// it deletes the original. Only the events that a node sent while it owned the key's slot are the application's.

const EVENT_CHANNEL = /^__key(space|event)@(\d+)__:/;
const EXPIRIES_REMEMBERED_BYTES = 8 << 20;

/** Whether a channel or a pattern could bring keyspace events. */
export function mayBringEvents(name: Argument): boolean {
  const start = String(name).split(/[*?[\\]/, 1)[0]!;
  return start.startsWith('__key') || (start !== String(name) && '__key'.startsWith(start));
}

/** Parses a keyspace event, and returns undefined for any other message. */
function parseEvent(channel: Argument, message: Argument) {
  const [prefix, kind, database] = (channel.includes('__key') && EVENT_CHANNEL.exec(idOf(channel))) || [];
  if (prefix === undefined) return undefined;
  const rest = Buffer.from(channel).subarray(prefix.length);
  const [key, name] = kind === 'space' ? [rest, message] : [message, rest];
  return { key, name: String(name), db: Number(database) };
}

/** Subscribers accept a keyspace event only from its key's owner, so a message that looks like one has its key's slot. */
export function slotOfMessage({ databases, slotOfChannel }: Topology, channel: Argument, message: Argument): number {
  const event = parseEvent(channel, message);
  return event && databases.has(event.db) ? databases.get(event.db).slotOf(event.key) : slotOfChannel(channel);
}

interface KeyEvent {
  db: number;
  key: Argument;
  isExpiry: boolean;
  /** Identifies the event and its subscription, so that the same event from two nodes has the same id. */
  id: string;
  deliver: () => void;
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

  receive(node: string, role: Role, { id, db, key, deliver }: KeyEvent): void {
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

function slotFlags(list: string): Uint8Array {
  const flags = new Uint8Array(SLOT_COUNT);
  for (const slot of parseSlots(list)) flags[slot] = 1;
  return flags;
}

/**
 * Filters the events of one node. The node publishes its slots on the connection that carries the events, so each
 * event is judged by what the node owned when it sent it, however late it is read and whatever map the client has.
 */
export class NodeEventFilter {
  #version = 0;
  #owned = slotFlags('');
  #frozen = this.#owned;
  /** Incoming slots whose copy is complete. Their events are held until it is known whether the move was committed. */
  #handover: { version: number; slots: Uint8Array; events: KeyEvent[] } | undefined;

  constructor(
    private readonly node: string,
    private readonly context: EventContext,
    private readonly expiries: ExpiryFilter,
  ) {}

  apply(notice: SlotNotice): void {
    if ('incoming' in notice) {
      this.#endHandover();
      this.#handover = { version: notice.version, slots: slotFlags(notice.incoming), events: [] };
      return;
    }
    if (notice.version <= this.#version) return;
    this.#version = notice.version;
    this.#owned = slotFlags(notice.slots);
    this.#frozen = slotFlags(notice.frozen);
    const handover = this.#handover;
    if (!handover || notice.version <= handover.version) return;
    if (!this.#frozen.some((isFrozen, slot) => isFrozen && handover.slots[slot])) this.#endHandover();
  }

  #endHandover(): void {
    for (const event of this.#handover?.events ?? []) this.#filter(event);
    this.#handover = undefined;
  }

  /** Calls `deliver`, now or later, unless the message is an event that a lone Redis would not have sent. */
  receive(parts: Buffer[], deliver: () => void): void {
    const parsed = parseEvent(parts.at(-2)!, parts.at(-1)!);
    if (!parsed) return deliver();
    const { db, key, name } = parsed;
    if (isReserved(key)) return;
    const isExpiry = name === 'expired';
    const id = isExpiry ? parts.map(idOf).join('\n') : '';
    const event = { db, key, isExpiry, id, deliver };
    if (this.#handover?.slots[this.#slotOf(event) ?? -1]) this.#handover.events.push(event);
    else this.#filter(event);
  }

  /** The events of a database that is not listed have no slot. They are somebody else's. */
  #slotOf({ db, key }: KeyEvent): number | undefined {
    const { databases } = this.context;
    return databases.has(db) ? databases.get(db).slotOf(key) : undefined;
  }

  #filter(event: KeyEvent): void {
    const slot = this.#slotOf(event);
    if (slot === undefined) return;
    const role = !this.#owned[slot] ? 'copy' : this.#frozen[slot] ? 'frozen' : 'owner';
    if (event.isExpiry) this.expiries.receive(this.node, role, event);
    else if (role !== 'copy') event.deliver();
  }
}
