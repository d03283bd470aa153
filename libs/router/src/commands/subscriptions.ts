import { MAP_CHANNEL, MAP_KEY, type MapNode, type SlotNotice, SLOTS_CHANNEL } from '@slotwise/protocol/wire';
import { type Argument, idOf, itemsOf, wordAt } from '@slotwise/resp';
import { ANY_NODE, type Call } from '../connections/call.ts';
import { addressOf, NodeConnections } from '../connections/node-connections.ts';
import { PushConnection } from '../connections/push-connection.ts';
import { ClientError, closedError, ignore, invalid } from '../errors.ts';
import type { MapFeed } from '../maps/map-feed.ts';
import { isStaleSignIn } from '../routing/refusals.ts';
import type { Router } from '../routing/router.ts';
import type { Dispatcher } from './dispatcher.ts';
import { fullKey, isReserved, reservedError } from './keys.ts';
import { type EventContext, ExpiryFilter, mayBringEvents, NodeEventFilter, parseEvent } from './keyspace-events.ts';
import { MessageOrder } from './message-order.ts';

const KINDS = ['subscribe', 'psubscribe', 'ssubscribe'] as const;
export const SUBSCRIPTION_COMMANDS = KINDS.flatMap((kind) => [kind, kind.replace('subscribe', 'unsubscribe')]);

interface Receiver {
  onMessage(channel: Buffer, message: Buffer, pattern?: Buffer): void;
  onShardMessage(channel: Buffer, message: Buffer): void;
}

/** PUBSUB. Any node can answer, since subscribers listen on all of them. */
export async function describeChannels(router: Router, { args, form }: Call): Promise<unknown> {
  const reply = await router.askSlot(ANY_NODE, ['pubsub', ...args], form);
  return wordAt(args, 0) === 'channels' ? itemsOf(reply).filter((channel) => !isReserved(String(channel))) : reply;
}

/** Listens on every node, while a message is published on one. So it arrives once, wherever the channel's slot is. */
export class Subscriptions implements EventContext {
  readonly #wanted = new Map<string, Map<string, Argument>>(KINDS.map((kind) => [kind, new Map()]));
  readonly #connections: NodeConnections<PushConnection>;
  /** Every connection that has not closed, those to nodes that have left included. */
  readonly #live = new Set<PushConnection>();
  readonly #order = new MessageOrder();
  /** Only a connection that may hear keyspace events has a filter. */
  readonly #filters = new WeakMap<PushConnection, NodeEventFilter>();
  #expiries: ExpiryFilter | undefined;
  #state: 'unused' | 'listening' | 'closed' = 'unused';

  constructor(
    private readonly dispatcher: Dispatcher,
    private readonly feed: MapFeed,
    private readonly receiver: Receiver,
  ) {
    this.#connections = new NodeConnections({
      identify: addressOf,
      dial: (node) => {
        const identity = { node, user: feed.topology.map.observer };
        const listener: PushConnection = new PushConnection(dispatcher.router.scheduler, identity, {
          join: () => this.#join(listener),
          onPush: (kind, parts) => this.#hear(listener, kind, parts as Buffer[]),
        });
        this.#live.add(listener);
        void listener.closed.then(() => this.#live.delete(listener));
        return listener;
      },
      // The reply to a PING comes after every message that the node had sent before.
      dismiss: (listener) => {
        if (!listener.isOpen || this.#state === 'closed') listener.close();
        else listener.ask('ping').then(() => listener.close(), ignore);
      },
      onDialFailed: (_, error) => isStaleSignIn(error) && feed.refreshCredentials(),
    });
  }

  slotOf(key: Argument): number {
    return this.dispatcher.slotOf(key);
  }

  async existsOnOwner(key: Argument, slot: number): Promise<boolean> {
    const count = await this.dispatcher.router.askSlot(slot, ['exists', key]);
    const listener = this.#connections.get(this.feed.topology.ownerOf(slot).id);
    if (listener?.isOpen) await this.#catchUp(listener);
    return Number(count) > 0;
  }

  /** The coordinator takes the map channel as the sign that a subscriber has joined a node, so it comes last. */
  #join(listener: PushConnection): Promise<unknown> {
    const notices = listener.ask('subscribe', SLOTS_CHANNEL);
    const own = Array.from(this.#wanted, ([kind, names]) => this.#send(listener, kind, [...names.values()]));
    return Promise.all([notices, ...own, listener.ask('subscribe', MAP_CHANNEL), this.#readMap(listener)]);
  }

  #send(listener: PushConnection, command: string, names: Argument[]): Promise<unknown> {
    if (/^p?subscribe/.test(command) && !this.#filters.has(listener) && names.some(mayBringEvents)) {
      const filter = new NodeEventFilter(listener.node.id, this, (this.#expiries ??= new ExpiryFilter(this)));
      filter.apply(this.#slotsOf(listener.node));
      this.#filters.set(listener, filter);
    }
    return Promise.all(names.map((name) => listener.ask(command, name)));
  }

  #slotsOf({ id }: MapNode): SlotNotice {
    const { topology } = this.feed;
    return { version: topology.map.version, slots: topology.node(id)?.slots ?? '', frozen: topology.map.frozen };
  }

  /** Not every map reaches every node. The present one holds for a node's events after the reply to a PING sent now. */
  async #catchUp(listener: PushConnection): Promise<void> {
    const notice = this.#slotsOf(listener.node);
    await listener.ask('ping');
    this.#filters.get(listener)?.apply(notice);
  }

  async #readMap(listener: PushConnection): Promise<void> {
    const json = await listener.ask<string | null>('get', MAP_KEY).catch(ignore);
    if (json) this.feed.offerJson(json);
  }

  #hear(listener: PushConnection, kind: string, parts: Buffer[]): void {
    const [channel, message] = parts.slice(-2) as [Buffer, Buffer];
    const filter = this.#filters.get(listener);
    const slotOf = () => this.slotOf(parseEvent(channel, message)?.key ?? channel);
    const inOrder = (deliver: () => void) => this.#order.hear(listener.node.id, slotOf, deliver);
    if (kind === 'smessage') return inOrder(() => this.receiver.onShardMessage(channel, message));
    if (!isReserved(channel)) {
      const pattern = kind === 'pmessage' ? parts[0] : undefined;
      const deliver = () => inOrder(() => this.receiver.onMessage(channel, message, pattern));
      return filter ? filter.hear(parts, deliver) : deliver();
    }
    if (kind !== 'message') return;
    if (String(channel) === SLOTS_CHANNEL) this.#hearNotice(listener, JSON.parse(String(message)) as SlotNotice);
    else if (Number(String(message)) > this.feed.topology.map.version) void this.#readMap(listener);
  }

  #hearNotice(listener: PushConnection, notice: SlotNotice): void {
    this.#filters.get(listener)?.apply(notice);
    if (!('incoming' in notice)) return;
    const others = [...this.#live].filter((other) => other !== listener && other.isOpen);
    const othersHeard = Promise.allSettled(others.map((other) => other.ask('ping')));
    this.#order.hold(listener.node.id, notice.version, notice.incoming, othersHeard);
  }

  follow(): void {
    if (this.#state !== 'listening') return;
    this.#connections.follow(this.feed.topology.map.nodes);
    for (const listener of this.#connections.all)
      if (this.#filters.has(listener)) this.#catchUp(listener).catch(ignore);
  }

  get isEmpty(): boolean {
    return [...this.#wanted.values()].every((names) => names.size === 0);
  }

  /** Subscribes to all that an earlier, closed instance was subscribed to. */
  takeOver(former: Subscriptions): void {
    if (former.isEmpty) return;
    for (const [kind, names] of former.#wanted) this.#wanted.set(kind, new Map(names));
    this.#state = 'listening';
    this.follow();
  }

  /** Resolves once every node has been joined or has failed. */
  joined(): Promise<unknown> {
    return Promise.allSettled(this.#connections.all.map((listener) => listener.opened));
  }

  /** Answers with the number of subscriptions, once every node that can be reached has confirmed the change. */
  async change({ command: { name }, args }: Call): Promise<number> {
    const wanted = this.#wanted.get(name.replace('un', ''))!;
    const isSharded = wanted === this.#wanted.get('ssubscribe');
    const isJoining = !name.includes('un');
    if (isJoining && args.length === 0) throw invalid(`ERR wrong number of arguments for '${name}' command`);
    if (args.some(isReserved)) throw reservedError();
    // As in ioredis, a shard channel counts as a key, and so gets the key prefix.
    const given = isSharded ? args.map((channel) => fullKey(this.dispatcher.prefix, channel)) : args;
    const names = given.length > 0 ? given : [...wanted.values()];
    const added = names.filter((each) => !wanted.has(idOf(each)));
    for (const each of names) {
      if (isJoining) wanted.set(idOf(each), each);
      else wanted.delete(idOf(each));
    }
    const count = isSharded ? wanted.size : this.#wanted.get('subscribe')!.size + this.#wanted.get('psubscribe')!.size;
    if (isJoining && this.#state === 'unused') {
      this.#state = 'listening';
      this.follow();
    }
    const tell = async (listener: PushConnection) => {
      if (!listener.hasJoined) return listener.opened;
      // One that fails to take the change is replaced by one that joins with it.
      await this.#send(listener, name, names).catch((error: Error) => {
        listener.close(error);
        throw error;
      });
    };
    const outcomes = await Promise.allSettled(this.#connections.all.map(tell));
    // Joining reads each node's map, which may have named more nodes.
    await this.joined();
    if (!isJoining) await this.#order.released;
    if (!isJoining || outcomes.some(({ status }) => status === 'fulfilled')) return count;
    for (const each of added) wanted.delete(idOf(each));
    if (this.#state === 'closed') throw closedError();
    const cause = (outcomes[0] as PromiseRejectedResult).reason as Error;
    throw new ClientError('connection-lost', `No node took the subscription: ${cause.message}`, { cause });
  }

  close(): void {
    this.#state = 'closed';
    this.#connections.follow([]);
  }
}
