import { MAP_CHANNEL, MAP_KEY } from '@slotwise/protocol/wire';
import { type Argument, idOf, itemsOf, wordAt } from '@slotwise/resp';
import { ANY_NODE, type Call } from '../connections/call.ts';
import { addressOf, NodeConnections } from '../connections/node-connections.ts';
import { PushConnection } from '../connections/push-connection.ts';
import type { WriteScheduler } from '../connections/write-scheduler.ts';
import { ClientError, closedError, ignore, invalid } from '../errors.ts';
import type { MapFeed } from '../maps/map-feed.ts';
import { isStaleSignIn } from '../routing/refusals.ts';
import type { Router } from '../routing/router.ts';
import { isReserved, reservedError } from './keys.ts';

export const SUBSCRIPTION_COMMANDS = ['subscribe', 'psubscribe', 'unsubscribe', 'punsubscribe'];

type Deliver = (channel: Buffer, message: Buffer, pattern?: Buffer) => void;

/** PUBSUB. Any node can answer, since subscribers listen on all of them. */
export async function describeChannels(router: Router, { args, form }: Call): Promise<unknown> {
  const reply = await router.askSlot(ANY_NODE, ['pubsub', ...args], form);
  return wordAt(args, 0) === 'channels' ? itemsOf(reply).filter((channel) => !isReserved(String(channel))) : reply;
}

/** Listens on every node, while a message is published on one. So it arrives once, wherever the channel's slot is. */
export class Subscriptions {
  readonly #wanted = { subscribe: new Map<string, Argument>(), psubscribe: new Map<string, Argument>() };
  readonly #connections: NodeConnections<PushConnection>;
  #state: 'unused' | 'listening' | 'closed' = 'unused';

  constructor(
    scheduler: WriteScheduler,
    private readonly feed: MapFeed,
    private readonly deliver: Deliver,
  ) {
    this.#connections = new NodeConnections({
      identify: addressOf,
      dial: (node) => {
        const identity = { node, user: feed.topology.map.observer };
        const listener: PushConnection = new PushConnection(scheduler, identity, {
          join: () => this.#join(listener),
          onPush: (kind, parts) => this.#hear(listener, kind, parts as Buffer[]),
        });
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

  /** The coordinator takes the map channel as the sign that a subscriber has joined a node, so it comes last. */
  #join(listener: PushConnection): Promise<unknown> {
    const own = Object.entries(this.#wanted).flatMap(([command, names]) =>
      Array.from(names.values(), (name) => listener.ask(command, name)),
    );
    return Promise.all([...own, listener.ask('subscribe', MAP_CHANNEL), this.#readMap(listener)]);
  }

  async #readMap(listener: PushConnection): Promise<void> {
    const json = await listener.ask<string | null>('get', MAP_KEY).catch(ignore);
    if (json) this.feed.offerJson(json);
  }

  #hear(listener: PushConnection, kind: string, parts: Buffer[]): void {
    const [channel, message] = parts.slice(-2) as [Buffer, Buffer];
    if (!isReserved(channel)) this.deliver(channel, message, kind === 'pmessage' ? parts[0] : undefined);
    else if (kind === 'message' && Number(String(message)) > this.feed.topology.map.version)
      void this.#readMap(listener);
  }

  follow(): void {
    if (this.#state === 'listening') this.#connections.follow(this.feed.topology.map.nodes);
  }

  /** Answers with the number of subscriptions, once every node that can be reached has confirmed the change. */
  async change({ command: { name }, args }: Call): Promise<number> {
    const wanted = this.#wanted[name.startsWith('p') ? 'psubscribe' : 'subscribe'];
    const isJoining = !name.includes('un');
    if (isJoining && args.length === 0) throw invalid(`ERR wrong number of arguments for '${name}' command`);
    if (args.some(isReserved)) throw reservedError();
    const names = args.length > 0 ? args : [...wanted.values()];
    const added = names.filter((each) => !wanted.has(idOf(each)));
    for (const each of names) {
      if (isJoining) wanted.set(idOf(each), each);
      else wanted.delete(idOf(each));
    }
    const count = this.#wanted.subscribe.size + this.#wanted.psubscribe.size;
    if (isJoining && this.#state === 'unused') {
      this.#state = 'listening';
      this.follow();
    }
    const tell = async (listener: PushConnection) => {
      if (!listener.hasJoined) return listener.opened;
      // One that fails to take the change is replaced by one that joins with it.
      await Promise.all(names.map((each) => listener.ask(name, each))).catch((error: Error) => {
        listener.close(error);
        throw error;
      });
    };
    const outcomes = await Promise.allSettled(this.#connections.all.map(tell));
    // Joining reads each node's map, which may have named more nodes.
    await Promise.allSettled(this.#connections.all.map((listener) => listener.opened));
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
