import type { EventEmitter } from 'node:events';
import { SLOT_COUNT } from '@slotwise/placement';
import type { Argument } from '@slotwise/resp';
import manifest from '../package.json' with { type: 'json' };
import {
  type CoordinatorClient,
  type Dispatcher,
  Engine,
  type MapAndCredentials,
  selectedBy,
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

/** The client that an engine works for. */
interface Owner {
  emitter: EventEmitter<ClientEvents>;
  quit(): void;
  onSelect(dispatcher: Dispatcher): void;
}

/** The router's engine, with the SDK's database, its caches and its events for the application. */
export class ClientEngine extends Engine {
  /** The dispatcher of the selected database. */
  dispatcher: Dispatcher;
  /** The last database that SELECT has not refused. */
  acceptedDb: number;
  readonly subscriptions: Subscriptions;
  /** Resolves when every node has been tried once. */
  readonly opened: Promise<unknown>;
  readonly nearCache: NearCache | undefined;
  readonly #readThroughs = new Map<Dispatcher, ReadThrough>();

  constructor(
    override readonly settings: ClientSettings,
    coordinator: CoordinatorClient,
    current: MapAndCredentials,
    db: number,
    private readonly owner: Owner,
  ) {
    super(settings, coordinator, current, () => ({ sdkVersion: manifest.version }), { db });
    const { emitter } = owner;
    this.acceptedDb = db;
    this.dispatcher = this.dispatcherFor(this.context);
    if (settings.nearCache) this.nearCache = new NearCache(this.dispatcher.router, settings.nearCache);
    this.#enter(this.dispatcher);
    this.on('map', (next, previous) => this.#onMap(next, previous));
    this.on('nodeUp', (event) => this.#emit('nodeUp', event));
    this.on('nodeDown', (event) => this.#emit('nodeDown', event));
    this.subscriptions = new Subscriptions(this, {
      onMessage: (...message) => process.nextTick(() => this.#deliver(...message)),
      onShardMessage: (channel, message) => {
        if (emitter.listenerCount('smessage') > 0) this.#emit('smessage', String(channel), String(message));
        this.#emit('smessageBuffer', channel, message);
      },
    });
    this.on('close', () => (this.subscriptions.close(), this.nearCache?.close()));
    this.opened = this.#tryNodes();
  }

  get readThrough(): ReadThrough {
    return this.#readThroughs.get(this.dispatcher)!;
  }

  #tryNodes(): Promise<unknown> {
    return Promise.allSettled(this.dispatcher.router.connections.all.map((connection) => connection.opened));
  }

  /** Resolves when every node has been tried, and rejects if the cluster does not list the selected database. */
  async openDatabase(): Promise<void> {
    const { db } = this.dispatcher.router.context;
    if (this.feed.topology.databases.has(db)) return void (await this.opened);
    await this.requireDatabase(db);
    await this.#tryNodes();
  }

  /** Makes a dispatcher the one that takes the client's calls, and that has the near cache. */
  #enter(dispatcher: Dispatcher): void {
    const { nearCache } = this;
    this.dispatcher.nearCache = undefined;
    this.dispatcher = dispatcher;
    dispatcher.nearCache = nearCache;
    nearCache?.follow(dispatcher.router);
    if (this.#readThroughs.has(dispatcher)) return;
    this.#readThroughs.set(dispatcher, new ReadThrough(dispatcher, this.settings.logger));
    if (nearCache) dispatcher.writeWatchers.add(nearCache.forget);
    const { handlers } = dispatcher;
    for (const name of SUBSCRIPTION_COMMANDS) handlers.set(name, (call) => this.subscriptions.change(call));
    handlers.set('select', ({ args }) => this.#select(args));
    handlers.set('client', (call) => answerClientCommand(dispatcher, call));
    handlers.set('quit', () => (this.owner.quit(), 'OK'));
  }

  /** The change is made before anything is awaited, since the very next call is meant for the new database. */
  async #select(args: Argument[]): Promise<'OK'> {
    try {
      const db = selectedBy(args);
      this.#enter(this.dispatcherFor({ db }));
      this.owner.onSelect(this.dispatcher);
      if (!this.feed.topology.databases.has(db)) await this.requireDatabase(db);
      if (this.dispatcher.router.context.db === db) this.acceptedDb = db;
      return 'OK';
    } catch (error) {
      this.onRefusedSelect(args);
      throw error;
    }
  }

  /** What follows a refused SELECT was meant for another database, so the client ends as a proxy's connection does. */
  onRefusedSelect(args: Argument[]): void {
    if (args.length > 0 && String(args) !== String(this.acceptedDb)) this.owner.quit();
  }

  /** Refuses new calls, and closes once the earlier ones have been answered or have timed out. */
  async quit(): Promise<void> {
    const all = [...this.dispatchers];
    for (const dispatcher of all) dispatcher.isClosed = true;
    const blocked = Promise.all(all.map(({ exclusive }) => exclusive.finish()));
    while (!this.isClosed && !all.every(({ isIdle }) => isIdle)) await wait(QUIT_POLL_MS);
    await blocked;
    await this.close();
  }

  stats(): Stats {
    const { feed, nearCache } = this;
    const connections = this.dispatcher.router.connections.all;
    return {
      mapVersion: feed.topology.map.version,
      feedIsLive: feed.isLive,
      ...this.totals,
      waiting: this.dispatchers.reduce((sum, { router }) => sum + router.held.size, 0),
      nodes: connections.map((connection) => ({ id: connection.node.id, isUp: connection.isOpen })),
      ...(nearCache && { nearCache: { hits: nearCache.hits, misses: nearCache.misses, keys: nearCache.size } }),
    };
  }

  /** Emits on the next tick, so that the application's listeners cannot run while routing tables are changing. */
  #emit<Name extends keyof ClientEvents>(name: Name, ...args: ClientEvents[Name]): void {
    process.nextTick(() => (this.owner.emitter as EventEmitter).emit(name, ...args));
  }

  #onMap(next: Topology, previous: Topology): void {
    this.subscriptions.applyMap();
    this.nearCache?.applyMap();
    const { version } = next.map;
    if (this.owner.emitter.listenerCount('map') > 0) this.#emit('map', structuredClone(next.map));
    for (let slot = this.owner.emitter.listenerCount('moved') > 0 ? 0 : SLOT_COUNT; slot < SLOT_COUNT; slot++) {
      const from = previous.ownerOf(slot).id;
      const to = next.ownerOf(slot).id;
      if (from !== to) this.#emit('moved', { slot, from, to, version });
    }
  }

  #deliver(channel: Buffer, message: Buffer, pattern?: Buffer): void {
    const { emitter } = this.owner;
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
