import { MAP_CHANNEL, MAP_KEY, type MapNode, type SlotNotice, SLOTS_CHANNEL } from '@slotwise/protocol/wire';
import { type Argument, idOf, itemsOf, wordAt } from '@slotwise/resp';
import type { CallContext } from '../call-context.ts';
import { ANY_NODE, type Call } from '../connections/call.ts';
import { addressOf, NodeConnections } from '../connections/node-connections.ts';
import { PushConnection } from '../connections/push-connection.ts';
import type { WriteScheduler } from '../connections/write-scheduler.ts';
import type { Databases } from '../databases.ts';
import { arityError, ClientError, closedError, ignore } from '../errors.ts';
import type { MapFeed } from '../maps/map-feed.ts';
import { isStaleSignIn } from '../routing/refusals.ts';
import type { Router } from '../routing/router.ts';
import type { Dispatcher } from './dispatcher.ts';
import { type EventContext, ExpiryFilter } from './expiry-filter.ts';
import { prefixedKey, isReserved, reservedError } from './keys.ts';
import { mayBringEvents, NodeEventFilter, slotOfMessage } from './keyspace-events.ts';
import { MessageOrder } from './message-order.ts';

const KINDS = ['subscribe', 'psubscribe', 'ssubscribe'] as const;
export const SUBSCRIPTION_COMMANDS = KINDS.flatMap((kind) => [kind, kind.replace('subscribe', 'unsubscribe')]);

/** What subscriptions need of the engine. */
interface SubscribingEngine {
  readonly feed: MapFeed;
  readonly scheduler: WriteScheduler;
  readonly context: CallContext;
  dispatcherFor(context: CallContext): Dispatcher;
}

interface Receiver {
  onMessage(channel: Buffer, message: Buffer, pattern?: Buffer): void;
  onShardMessage(channel: Buffer, message: Buffer): void;
}

/** Answers PUBSUB. Any node can answer, since subscribers listen on all of them. */
export async function describeChannels(router: Router, { args, form }: Call): Promise<unknown> {
  const reply = await router.askSlot(ANY_NODE, ['pubsub', ...args], form);
  return wordAt(args, 0) === 'channels' ? itemsOf(reply).filter((channel) => !isReserved(String(channel))) : reply;
}

/** Subscribes on every node. A message is published on only one, so it arrives once wherever its channel's slot is. */
export class Subscriptions implements EventContext {
  readonly #wanted = new Map<string, Map<string, Argument>>(KINDS.map((kind) => [kind, new Map()]));
  readonly #connections: NodeConnections<PushConnection>;
  readonly #order = new MessageOrder();
  /** Only a connection that may receive keyspace events has a filter. */
  readonly #filters = new WeakMap<PushConnection, NodeEventFilter>();
  #expiries: ExpiryFilter | undefined;
  #state: 'unused' | 'listening' | 'closed' = 'unused';

  constructor(
    private readonly engine: SubscribingEngine,
    private readonly receiver: Receiver,
  ) {
    this.#connections = new NodeConnections({
      identify: addressOf,
      dial: (node) => {
        const identity = { node, role: 'observer' } as const;
        const listener: PushConnection = new PushConnection(engine.scheduler, identity, {
          join: () => this.#join(listener),
          onPush: (kind, parts) => this.#onPush(listener, kind, parts as Buffer[]),
        });
        return listener;
      },
      // The reply to a PING comes after every message that the node had sent before.
      dismiss: (listener) => {
        if (!listener.isOpen || this.#state === 'closed') listener.close();
        else listener.ask('ping').then(() => listener.close(), ignore);
      },
      onDialFailed: (_, error) => isStaleSignIn(error) && engine.feed.refreshCredentials(),
    });
  }

  get databases(): Databases {
    return this.engine.feed.topology.databases;
  }

  async existsOnOwner(db: number, key: Argument): Promise<boolean> {
    const { router, slotOf } = this.engine.dispatcherFor({ ...this.engine.context, db });
    const count = await router.askSlot(slotOf(key), ['exists', key]);
    const listener = this.#connections.get(router.topology.ownerOf(slotOf(key)).id);
    if (listener?.isOpen) await this.#updateOwnedSlots(listener);
    return Number(count) > 0;
  }

  /** Subscribes on a new connection. MAP_CHANNEL comes last, since the coordinator reads it as "all subscribed". */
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
    const { topology } = this.engine.feed;
    const { version, frozen, keyMapping: mapping } = topology.map;
    return { version, slots: topology.node(id)?.slots ?? '', frozen, mapping };
  }

  /**
   * Tells a node's event filter which slots the current map gives it, since not every map is published on every node.
   * The PING ensures that the node's earlier events are still judged by the earlier map.
   */
  async #updateOwnedSlots(listener: PushConnection): Promise<void> {
    const notice = this.#slotsOf(listener.node);
    await listener.ask('ping');
    this.#filters.get(listener)?.apply(notice);
  }

  async #readMap(listener: PushConnection): Promise<void> {
    const json = await listener.ask<string | null>('get', MAP_KEY).catch(ignore);
    if (json) this.engine.feed.offerJson(json);
  }

  #onPush(listener: PushConnection, kind: string, parts: Buffer[]): void {
    const [channel, message] = parts.slice(-2) as [Buffer, Buffer];
    const filter = this.#filters.get(listener);
    const slotOf = () => slotOfMessage(this.engine.feed.topology, channel, message);
    const inOrder = (deliver: () => void, slot?: number) =>
      this.#order.receive(listener.node.id, () => slot ?? slotOf(), deliver);
    if (kind === 'smessage') return inOrder(() => this.receiver.onShardMessage(channel, message));
    if (!isReserved(channel)) {
      const pattern = kind === 'pmessage' ? parts[0] : undefined;
      const deliver = (slot?: number) => inOrder(() => this.receiver.onMessage(channel, message, pattern), slot);
      return filter ? filter.receive(parts, deliver) : deliver();
    }
    if (kind !== 'message') return;
    if (String(channel) === SLOTS_CHANNEL) this.#onNotice(listener, JSON.parse(String(message)) as SlotNotice);
    else if (Number(String(message)) > this.engine.feed.topology.map.version) void this.#readMap(listener);
  }

  #onNotice(listener: PushConnection, notice: SlotNotice): void {
    this.#filters.get(listener)?.apply(notice);
    if (!('incoming' in notice)) return;
    const others = [...this.#connections.live].filter((other) => other !== listener && other.isOpen);
    const othersReceived = Promise.allSettled(others.map((other) => other.ask('ping')));
    this.#order.hold(listener.node.id, notice.version, notice.incoming, othersReceived);
  }

  applyMap(): void {
    if (this.#state !== 'listening') return;
    this.#connections.setNodes(this.engine.feed.topology.map.nodes);
    for (const listener of this.#connections.all)
      if (this.#filters.has(listener)) this.#updateOwnedSlots(listener).catch(ignore);
  }

  get isEmpty(): boolean {
    return [...this.#wanted.values()].every((names) => names.size === 0);
  }

  /** Subscribes to all that an earlier, closed instance was subscribed to. */
  restoreFrom(former: Subscriptions): void {
    if (former.isEmpty) return;
    for (const [kind, names] of former.#wanted) this.#wanted.set(kind, new Map(names));
    this.#state = 'listening';
    this.applyMap();
  }

  /** Resolves once the connection to every node has subscribed or has failed. */
  joined(): Promise<unknown> {
    return Promise.allSettled(this.#connections.all.map((listener) => listener.opened));
  }

  /** Runs SUBSCRIBE or a related command. Returns the number of subscriptions once every reachable node confirms. */
  async change({ command: { name }, args }: Call): Promise<number> {
    const wanted = this.#wanted.get(name.replace('un', ''))!;
    const isSharded = wanted === this.#wanted.get('ssubscribe');
    const isJoining = !name.includes('un');
    if (isJoining && args.length === 0) throw arityError(name);
    if (args.some(isReserved)) throw reservedError();
    // As in ioredis, a shard channel counts as a key, and so gets the key prefix.
    const given = isSharded
      ? args.map((channel) => prefixedKey(this.engine.scheduler.settings.keyPrefix, channel))
      : args;
    const names = given.length > 0 ? given : [...wanted.values()];
    const added = names.filter((each) => !wanted.has(idOf(each)));
    for (const each of names) {
      if (isJoining) wanted.set(idOf(each), each);
      else wanted.delete(idOf(each));
    }
    const count = isSharded ? wanted.size : this.#wanted.get('subscribe')!.size + this.#wanted.get('psubscribe')!.size;
    if (isJoining && this.#state === 'unused') {
      this.#state = 'listening';
      this.applyMap();
    }
    const sendChange = async (listener: PushConnection) => {
      if (!listener.hasJoined) return listener.opened;
      // If the change fails here, close the connection. Its replacement subscribes to the whole new list.
      await this.#send(listener, name, names).catch((error: Error) => {
        listener.close(error);
        throw error;
      });
    };
    const outcomes = await Promise.allSettled(this.#connections.all.map(sendChange));
    // A new connection reads its node's map, which may have added more nodes to wait for.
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
    this.#connections.setNodes([]);
  }
}
