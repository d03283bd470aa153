import type { EventEmitter } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { createKeyMapper, SLOT_COUNT } from '@slotwise/placement';
import type { MapNode } from '@slotwise/protocol/wire';
import { NearCache } from './caching/near-cache.ts';
import { ReadThrough } from './caching/read-through.ts';
import { Dispatcher } from './commands/dispatcher.ts';
import { dbsize, keys, randomKey, scan } from './commands/keyspace.ts';
import { checkSupported } from './commands/refused.ts';
import { manageCode, Scripts } from './commands/scripts.ts';
import { describeChannels, SUBSCRIPTION_COMMANDS, Subscriptions } from './commands/subscriptions.ts';
import { Connection } from './connections/connection.ts';
import { Switchboard } from './connections/switchboard.ts';
import type { ClientEvents } from './events.ts';
import type { Coordinator } from './maps/coordinator.ts';
import { MapFeed } from './maps/map-feed.ts';
import type { Bearings } from './maps/map-file.ts';
import { MapHunt } from './maps/map-hunt.ts';
import type { Topology } from './maps/topology.ts';
import { reasonOf, type Settings } from './options.ts';
import { ExclusiveConnections } from './routing/exclusive.ts';
import { isStaleSignIn } from './routing/refusals.ts';
import { Router } from './routing/router.ts';
import { Reporter } from './telemetry/reporter.ts';
import { Sampler } from './telemetry/sampler.ts';

const QUIT_POLL_MS = 2;

/** The parts of one client, wired together. */
export class Engine {
  readonly feed: MapFeed;
  readonly router: Router;
  readonly dispatcher: Dispatcher;
  readonly readThrough: ReadThrough;
  readonly nearCache: NearCache | undefined;
  readonly down = new Set<string>();
  isClosed = false;
  readonly #board: Switchboard;
  readonly #hunt: MapHunt;
  readonly #subscriptions: Subscriptions;
  readonly #reporter: Reporter;

  constructor(
    readonly settings: Settings,
    private readonly coordinator: Coordinator,
    bearings: Bearings,
    private readonly emitter: EventEmitter<ClientEvents>,
  ) {
    const feed = (this.feed = new MapFeed(settings, coordinator, bearings));
    const board = (this.#board = new Switchboard(settings, () => feed.credentials.password));
    this.#hunt = new MapHunt(board, feed, () => this.router.room.nodes.flatMap((id) => feed.topology.node(id) ?? []));
    const router = (this.router = new Router(board, feed.topology, {
      onWaiting: () => this.#hunt.start(),
      onOpen: (node) => this.#onOpen(node),
      onDialFailed: (node, error) => this.#onDialFailed(node, error),
    }));
    const { slotOf } = createKeyMapper(bearings.map.keyMapping);
    const sampler = new Sampler(settings.reportHotKeys);
    const exclusive = new ExclusiveConnections(board, router);
    const scripts = new Scripts(router, settings.commandTimeout / 10);
    const dispatcher = new Dispatcher(router, exclusive, scripts, slotOf, settings.keyPrefix, sampler);
    this.dispatcher = dispatcher;
    this.#subscriptions = new Subscriptions(board, feed, (...message) =>
      process.nextTick(() => this.#deliver(...message)),
    );
    this.readThrough = new ReadThrough(dispatcher, settings.logger);
    this.#reporter = new Reporter(settings, coordinator, () => ({
      ...dispatcher.tally,
      ...sampler.drain(slotOf),
      redirects: router.redirects,
      mapVersion: feed.topology.map.version,
    }));
    if (settings.nearCache) {
      this.nearCache = dispatcher.nearCache = new NearCache(board, router, settings.nearCache);
      dispatcher.writeWatchers.add(this.nearCache.forget);
    }
    for (const [name, answer] of Object.entries({ scan, keys, dbsize, randomkey: randomKey })) {
      dispatcher.handlers.set(name, (call) => answer(dispatcher, call));
    }
    for (const name of ['script', 'function']) {
      dispatcher.handlers.set(name, (call) => manageCode(router, scripts, call));
    }
    for (const name of SUBSCRIPTION_COMMANDS) dispatcher.handlers.set(name, (call) => this.#subscriptions.change(call));
    dispatcher.handlers.set('pubsub', (call) => describeChannels(router, call));
    dispatcher.handlers.set('select', ({ args }) => (String(args) === '0' ? 'OK' : checkSupported('select', args)));
    feed.onChange = (next, previous) => this.#onMap(next, previous);
  }

  /** The application's listeners never run in the middle of our own work. */
  #emit<Name extends keyof ClientEvents>(name: Name, ...args: ClientEvents[Name]): void {
    process.nextTick(() => (this.emitter as EventEmitter).emit(name, ...args));
  }

  #onMap(next: Topology, previous: Topology): void {
    this.router.follow(next);
    this.nearCache?.follow();
    this.#subscriptions.follow();
    this.#reporter.afterMap();
    for (const id of this.down) if (!next.node(id)) this.down.delete(id);
    const { version } = next.map;
    this.settings.logger.debug({ version }, 'applied a map');
    if (this.emitter.listenerCount('map') > 0) this.#emit('map', structuredClone(next.map));
    for (let slot = this.emitter.listenerCount('moved') > 0 ? 0 : SLOT_COUNT; slot < SLOT_COUNT; slot++) {
      const from = previous.ownerOf(slot).id;
      const to = next.ownerOf(slot).id;
      if (from !== to) this.#emit('moved', { slot, from, to, version });
    }
  }

  #onOpen({ id }: MapNode): void {
    if (!this.down.delete(id)) return;
    this.settings.logger.info({ node: id }, 'a node is up again');
    this.#emit('nodeUp', { node: id });
  }

  #onDialFailed({ id }: MapNode, error: Error): void {
    if (isStaleSignIn(error)) return this.feed.refreshCredentials();
    if (this.down.has(id)) return;
    this.down.add(id);
    this.settings.logger.warn({ node: id, ...reasonOf(error) }, 'a node is down');
    this.#emit('nodeDown', { node: id, error });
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

  /** Takes no new call, and closes once those already made have settled, which their deadlines ensure. */
  async quit(): Promise<void> {
    this.dispatcher.isClosed = true;
    const blocked = this.dispatcher.exclusive.finish();
    while (!this.isClosed && !this.dispatcher.isIdle) await sleep(QUIT_POLL_MS);
    await blocked;
    this.close();
    await this.feed.file?.saved;
  }

  close(): void {
    if (this.isClosed) return;
    this.isClosed = this.dispatcher.isClosed = true;
    const { feed, router, dispatcher, nearCache, coordinator } = this;
    for (const part of [feed, this.#reporter, router, dispatcher.exclusive, this.#subscriptions, nearCache])
      part?.close();
    this.#hunt.stop();
    for (const item of this.#board.timed) if (item instanceof Connection) item.close();
    this.#board.close();
    coordinator.close();
    this.#emit('close');
    this.#emit('end');
  }
}
