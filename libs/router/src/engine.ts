import { EventEmitter } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { createKeyMapper } from '@slotwise/placement';
import type { MapNode } from '@slotwise/protocol/wire';
import { Dispatcher } from './commands/dispatcher.ts';
import { dbsize, keys, randomKey, scan } from './commands/keyspace.ts';
import { checkSupported } from './commands/refused.ts';
import { manageCode, Scripts } from './commands/scripts.ts';
import { describeChannels, SUBSCRIPTION_COMMANDS, Subscriptions } from './commands/subscriptions.ts';
import { Connection } from './connections/connection.ts';
import { WriteScheduler } from './connections/write-scheduler.ts';
import type { CoordinatorClient } from './maps/coordinator-client.ts';
import { MapFeed } from './maps/map-feed.ts';
import type { MapAndCredentials } from './maps/map-file.ts';
import { NodeMapPoller } from './maps/node-map-poller.ts';
import { ExclusiveConnections } from './routing/exclusive-connections.ts';
import { isStaleSignIn } from './routing/refusals.ts';
import { Router } from './routing/router.ts';
import { reasonOf, type Settings } from './settings.ts';
import { Reporter } from './telemetry/reporter.ts';
import { Sampler } from './telemetry/sampler.ts';
import type { Topology } from './topology.ts';

const QUIT_POLL_MS = 2;

interface EngineEvents {
  map: [next: Topology, previous: Topology];
  nodeUp: [{ node: string }];
  nodeDown: [{ node: string; error: Error }];
  message: [channel: Buffer, message: Buffer, pattern?: Buffer];
  close: [];
}

/** The parts that route one client's commands, wired together. It emits its events in the middle of its own work. */
export class Engine extends EventEmitter<EngineEvents> {
  readonly feed: MapFeed;
  readonly router: Router;
  readonly dispatcher: Dispatcher;
  readonly down = new Set<string>();
  isClosed = false;
  readonly scheduler: WriteScheduler;
  readonly #poller: NodeMapPoller;
  readonly #subscriptions: Subscriptions;
  readonly #reporter: Reporter;

  constructor(
    readonly settings: Settings,
    private readonly coordinator: CoordinatorClient,
    current: MapAndCredentials,
    sdkVersion: string,
  ) {
    super();
    const feed = (this.feed = new MapFeed(settings, coordinator, current));
    const scheduler = (this.scheduler = new WriteScheduler(settings, () => feed.credentials.password));
    this.#poller = new NodeMapPoller(scheduler, feed, () =>
      this.router.held.nodes.flatMap((id) => feed.topology.node(id) ?? []),
    );
    const router = (this.router = new Router(scheduler, feed.topology, {
      onWaiting: () => this.#poller.start(),
      onOpen: (node) => this.#onOpen(node),
      onDialFailed: (node, error) => this.#onDialFailed(node, error),
    }));
    const { slotOf } = createKeyMapper(current.map.keyMapping);
    const sampler = new Sampler(settings.reportHotKeys);
    const exclusive = new ExclusiveConnections(scheduler, router);
    const scripts = new Scripts(router, settings.commandTimeout / 10);
    const dispatcher = new Dispatcher(router, exclusive, scripts, slotOf, settings.keyPrefix, sampler);
    this.dispatcher = dispatcher;
    this.#subscriptions = new Subscriptions(scheduler, feed, (...message) => this.emit('message', ...message));
    this.#reporter = new Reporter(settings, coordinator, () => ({
      sdkVersion,
      ...dispatcher.counters,
      ...sampler.drain(slotOf),
      redirects: router.redirects,
      mapVersion: feed.topology.map.version,
    }));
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

  #onMap(next: Topology, previous: Topology): void {
    this.router.follow(next);
    this.#subscriptions.follow();
    this.#reporter.afterMap();
    for (const id of this.down) if (!next.node(id)) this.down.delete(id);
    const { version } = next.map;
    this.settings.logger.debug({ version }, 'applied a map');
    this.emit('map', next, previous);
  }

  #onOpen({ id }: MapNode): void {
    if (!this.down.delete(id)) return;
    this.settings.logger.info({ node: id }, 'a node is up again');
    this.emit('nodeUp', { node: id });
  }

  #onDialFailed({ id }: MapNode, error: Error): void {
    if (isStaleSignIn(error)) return this.feed.refreshCredentials();
    if (this.down.has(id)) return;
    this.down.add(id);
    this.settings.logger.warn({ node: id, ...reasonOf(error) }, 'a node is down');
    this.emit('nodeDown', { node: id, error });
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
    const { feed, router, dispatcher, coordinator } = this;
    for (const part of [feed, this.#reporter, router, dispatcher.exclusive, this.#subscriptions]) part.close();
    this.#poller.stop();
    for (const item of this.scheduler.timed) if (item instanceof Connection) item.close();
    this.scheduler.close();
    coordinator.close();
    this.emit('close');
  }
}
