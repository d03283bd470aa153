import { parseSlots, SLOT_COUNT } from '@slotwise/placement';
import type { SlotNotice } from '@slotwise/protocol/wire';
import { type Argument, idOf } from '@slotwise/resp';
import type { Call } from '../connections/call.ts';
import type { Databases } from '../databases.ts';
import type { Topology } from '../topology.ts';
import type { EventContext, ExpiryFilter, KeyEvent } from './expiry-filter.ts';
import { isReserved } from './keys.ts';

// During a move a key is on two nodes, and each sends events about it: the target as it stores a copy, the source as
// it deletes the original. Only the events that a node sent while it owned the key's slot are the application's.

const EVENT_CHANNEL = /^__key(space|event)@(\d+)__:/;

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

export const isMessage = ({ command: { name }, args }: Call): boolean =>
  (name === 'publish' || name === 'spublish') && args.length > 1;

/** Subscribers accept a keyspace event only from its key's owner, so a message that looks like one has its key's slot. */
export function slotOfMessage({ databases, slotOfChannel }: Topology, channel: Argument, message: Argument): number {
  const event = parseEvent(channel, message);
  return event && databases.has(event.db) ? databases.get(event.db).slotOf(event.key) : slotOfChannel(channel);
}

function slotFlags(list: string): Uint8Array {
  const flags = new Uint8Array(SLOT_COUNT);
  for (const slot of parseSlots(list)) flags[slot] = 1;
  return flags;
}

/**
 * Filters the events of one node. The node publishes its slots and the key mapping on the connection that carries the
 * events, so each is judged by what the node owned when it sent it, however late it is read and whatever map the client has.
 */
export class NodeEventFilter {
  #version = 0;
  #owned = slotFlags('');
  #frozen = this.#owned;
  #databases: Databases;
  /** Frozen slots whose keys this node may be about to get. Their events are held until it is known whether it has. */
  #handover: { version: number; slots: Uint8Array; events: KeyEvent[] } | undefined;

  constructor(
    private readonly node: string,
    private readonly context: EventContext,
    private readonly expiries: ExpiryFilter,
  ) {
    this.#databases = context.databases;
  }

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
    this.#databases = this.context.databases.under(notice.mapping ?? this.context.databases.mapping);
    const handover = this.#handover;
    const isAwaited = (isFrozen: number, slot: number) => isFrozen && handover!.slots[slot];
    if (handover && notice.version > handover.version && !this.#frozen.some(isAwaited)) this.#endHandover();
    // While every slot is frozen the key mapping can change with no handover, and a client may hear of it first.
    if (!this.#handover && !this.#frozen.includes(0))
      this.#handover = { version: notice.version, slots: this.#owned.map((isOwned) => 1 - isOwned), events: [] };
  }

  #endHandover(): void {
    for (const event of this.#handover?.events ?? []) this.#filter(event);
    this.#handover = undefined;
  }

  /** Calls `deliver`, now or later, unless the message is an event that a lone Redis would not have sent. */
  receive(parts: Buffer[], deliver: (slot?: number) => void): void {
    const parsed = parseEvent(parts.at(-2)!, parts.at(-1)!);
    if (!parsed) return deliver();
    const { db, key, name } = parsed;
    if (isReserved(key)) return;
    const isExpiry = name === 'expired';
    const id = isExpiry ? parts.map(idOf).join('\n') : '';
    const event = { db, key, isExpiry, id, deliver };
    if (this.#isInDoubt(event)) this.#handover!.events.push(event);
    else this.#filter(event);
  }

  #isInDoubt(event: KeyEvent): boolean {
    if (!this.#handover) return false;
    const slot = this.#slotOf(event);
    // A database can come to be listed only while every slot is frozen.
    return slot === undefined ? !this.#frozen.includes(0) : this.#handover.slots[slot] === 1;
  }

  /** The events of a database that is not listed have no slot. They are somebody else's. */
  #slotOf({ db, key }: KeyEvent): number | undefined {
    return this.#databases.has(db) ? this.#databases.get(db).slotOf(key) : undefined;
  }

  #filter(event: KeyEvent): void {
    const slot = this.#slotOf(event);
    if (slot === undefined) return;
    const role = !this.#owned[slot] ? 'copy' : this.#frozen[slot] ? 'frozen' : 'owner';
    if (event.isExpiry) this.expiries.receive(this.node, role, event, () => event.deliver(slot));
    else if (role !== 'copy') event.deliver(slot);
  }
}
