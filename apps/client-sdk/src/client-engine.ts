import type { EventEmitter } from 'node:events';
import { SLOT_COUNT } from '@slotwise/placement';
import manifest from '../package.json' with { type: 'json' };
import {
  checkSupported,
  type CoordinatorClient,
  Engine,
  type MapAndCredentials,
  SUBSCRIPTION_COMMANDS,
  Subscriptions,
  type Topology,
  wait,
} from '@slotwise/router';
import { NearCache } from './caching/near-cache.ts';
import { ReadThrough } from './caching/read-through.ts';
import { answerClientCommand } from './commands/client-command.ts';
import type { ClientEvents, Stats } from './events.ts';
import type { ClientSettings } from './options.ts';

const QUIT_POLL_MS = 2;

/** The router's engine, with the SDK's caches and its events for the application. */
export class ClientEngine extends Engine {
  readonly dispatcher = this.dispatcherFor(this.context);
  readonly router = this.dispatcher.router;
  readonly subscriptions: Subscriptions;
  /** Resolves when every node has been tried once. */
  readonly opened: Promise<unknown>;
  readonly readThrough: ReadThrough;
  readonly nearCache: NearCache | undefined;

  constructor(
    override readonly settings: ClientSettings,
    coordinator: CoordinatorClient,
    current: MapAndCredentials,
    private readonly emitter: EventEmitter<ClientEvents>,
  ) {
    super(settings, coordinator, current, () => ({ sdkVersion: manifest.version }), {});
    const { dispatcher } = this;
    this.readThrough = new ReadThrough(dispatcher, settings.logger);
    if (settings.nearCache) {
      this.nearCache = dispatcher.nearCache = new NearCache(this.router, settings.nearCache);
      dispatcher.writeWatchers.add(this.nearCache.forget);
    }
    this.on('map', (next, previous) => this.#onMap(next, previous));
    this.on('nodeUp', (event) => this.#emit('nodeUp', event));
    this.on('nodeDown', (event) => this.#emit('nodeDown', event));
    this.subscriptions = new Subscriptions(dispatcher, this.feed, {
      onMessage: (...message) => process.nextTick(() => this.#deliver(...message)),
      onShardMessage: (channel, message) => {
        if (emitter.listenerCount('smessage') > 0) this.#emit('smessage', String(channel), String(message));
        this.#emit('smessageBuffer', channel, message);
      },
    });
    this.on('close', () => (this.subscriptions.close(), this.nearCache?.close()));
    for (const name of SUBSCRIPTION_COMMANDS) dispatcher.handlers.set(name, (call) => this.subscriptions.change(call));
    dispatcher.handlers.set('select', ({ args }) => {
      if (String(args) === '0') return 'OK';
      // What follows was meant for another database, so the client ends as a proxy's connection does.
      void this.quit();
      return checkSupported('select', args);
    });
    dispatcher.handlers.set('client', (call) => answerClientCommand(dispatcher, call));
    this.opened = Promise.allSettled(this.router.connections.all.map((connection) => connection.opened));
  }

  /** Refuses new calls, and closes once the earlier ones have been answered or have timed out. */
  async quit(): Promise<void> {
    this.dispatcher.isClosed = true;
    const blocked = this.dispatcher.exclusive.finish();
    while (!this.isClosed && !this.dispatcher.isIdle) await wait(QUIT_POLL_MS);
    await blocked;
    await this.close();
  }

  stats(): Stats {
    const { feed, router, nearCache } = this;
    return {
      mapVersion: feed.topology.map.version,
      feedIsLive: feed.isLive,
      ...this.totals,
      waiting: router.held.size,
      nodes: router.connections.all.map((connection) => ({ id: connection.node.id, isUp: connection.isOpen })),
      ...(nearCache && { nearCache: { hits: nearCache.hits, misses: nearCache.misses, keys: nearCache.size } }),
    };
  }

  /** Emits on the next tick, so that the application's listeners cannot run while routing tables are changing. */
  #emit<Name extends keyof ClientEvents>(name: Name, ...args: ClientEvents[Name]): void {
    process.nextTick(() => (this.emitter as EventEmitter).emit(name, ...args));
  }

  #onMap(next: Topology, previous: Topology): void {
    this.subscriptions.applyMap();
    this.nearCache?.applyMap();
    const { version } = next.map;
    if (this.emitter.listenerCount('map') > 0) this.#emit('map', structuredClone(next.map));
    for (let slot = this.emitter.listenerCount('moved') > 0 ? 0 : SLOT_COUNT; slot < SLOT_COUNT; slot++) {
      const from = previous.ownerOf(slot).id;
      const to = next.ownerOf(slot).id;
      if (from !== to) this.#emit('moved', { slot, from, to, version });
    }
  }

  #deliver(channel: Buffer, message: Buffer, pattern?: Buffer): void {
    const { emitter } = this;
    if (pattern) {
      if (emitter.listenerCount('pmessage') > 0)
        emitter.emit('pmessage', String(pattern), String(channel), String(message));
      emitter.emit('pmessageBuffer', String(pattern), channel, message);
    } else {
      if (emitter.listenerCount('message') > 0) emitter.emit('message', String(channel), String(message));
      emitter.emit('messageBuffer', channel, message);
    }
  }
}
