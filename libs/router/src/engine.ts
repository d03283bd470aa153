import { EventEmitter } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import type { ClientReport, MapNode } from '@slotwise/protocol/wire';
import type { Protocol } from '@slotwise/resp';
import { Dispatcher } from './commands/dispatcher.ts';
import { dbsize, keys, randomKey, scan } from './commands/keyspace-commands.ts';
import { checkSupported } from './commands/unsupported.ts';
import { answerScriptCommand } from './commands/script-commands.ts';
import { Scripts } from './commands/scripts.ts';
import { describeChannels, SUBSCRIPTION_COMMANDS, Subscriptions } from './commands/subscriptions.ts';
import { Connection } from './connections/connection.ts';
import { WriteScheduler } from './connections/write-scheduler.ts';
import type { CoordinatorClient } from './maps/coordinator-client.ts';
import { MapFeed } from './maps/map-feed.ts';
import type { MapAndCredentials } from './maps/map-file.ts';
import { NodeMapPoller } from './maps/node-map-poller.ts';
import { DataConnection } from './routing/data-connection.ts';
import { ExclusiveConnections } from './routing/exclusive-connections.ts';
import { isStaleSignIn } from './routing/refusals.ts';
import { Router, type RouterEvents } from './routing/router.ts';
import { reasonOf, type Settings } from './settings.ts';
import { Reporter } from './telemetry/reporter.ts';
import { Sampler } from './telemetry/sampler.ts';
import { TrialLog } from './telemetry/trial-log.ts';
import type { Topology } from './topology.ts';

const QUIT_POLL_MS = 2;

/** What a client's reports say of it, besides its figures. */
export type ClientDescription = Pick<ClientReport, 'sdkVersion' | 'kind' | 'connections'>;

interface EngineEvents {
  map: [next: Topology, previous: Topology];
  nodeUp: [{ node: string }];
  nodeDown: [{ node: string; error: Error }];
  message: [channel: Buffer, message: Buffer, pattern?: Buffer];
  smessage: [channel: Buffer, message: Buffer];
  close: [];
}

/** Wires together the parts that route one client's commands. Its events are emitted synchronously, in mid-update. */
export class Engine extends EventEmitter<EngineEvents> {
  readonly feed: MapFeed;
  readonly router: Router;
  readonly dispatcher: Dispatcher;
  readonly down = new Set<string>();
  isClosed = false;
  /** After `close`, settles when the last commands of a trial have been reported. */
  lastReport: Promise<void> | undefined;
  readonly scheduler: WriteScheduler;
  /** The first is `dispatcher`. There is a second once sessions speak both versions of RESP. */
  readonly #dispatchers: Dispatcher[] = [];
  readonly #sampler: Sampler;
  readonly #trialLog = new TrialLog(() => this.#reporter.soon());
  readonly #poller: NodeMapPoller;
  readonly subscriptions: Subscriptions;
  readonly #reporter: Reporter;

  /** `protocol` is given if the engine serves sessions, and is the version of RESP for which it connects at once. */
  constructor(
    readonly settings: Settings,
    private readonly coordinator: CoordinatorClient,
    current: MapAndCredentials,
    describe: () => ClientDescription,
    protocol?: Protocol,
  ) {
    super();
    const feed = (this.feed = new MapFeed(settings, coordinator, current));
    const scheduler = (this.scheduler = new WriteScheduler(settings, feed));
    this.#poller = new NodeMapPoller(scheduler, feed, () => this.#awaitedNodes());
    scheduler.onStalledWait = () => this.#poller.start();
    this.#sampler = new Sampler(settings.reportHotKeys);
    this.dispatcher = this.#createDispatcher(protocol);
    this.router = this.dispatcher.router;
    this.subscriptions = new Subscriptions(this.dispatcher, feed, {
      onMessage: (...message) => this.emit('message', ...message),
      onShardMessage: (...message) => this.emit('smessage', ...message),
    });
    this.#reporter = new Reporter(settings, coordinator, this.#trialLog, () => ({
      ...describe(),
      ...this.totals,
      ...this.#sampler.drain(this.dispatcher.slotOf),
      mapVersion: feed.topology.map.version,
      waitsForReplicas: true,
      countsWrites: true,
    }));
    feed.onChange = (next, previous) => this.#onMap(next, previous);
  }

  #awaitedNodes(): MapNode[] {
    const ids = new Set(this.#dispatchers.flatMap(({ router }) => router.held.nodes));
    for (const item of this.scheduler.timed) {
      if (item instanceof DataConnection && item.replicaWait?.isStalled) ids.add(item.node.id);
    }
    return [...ids].flatMap((id) => this.feed.topology.node(id) ?? []);
  }

  /** A reply passes through a session undecoded, so each version of RESP has connections of its own. */
  dispatcherFor(protocol: Protocol): Dispatcher {
    if (this.isClosed || this.router.protocol === protocol) return this.dispatcher;
    return this.#dispatchers.find(({ router }) => router.protocol === protocol) ?? this.#createDispatcher(protocol);
  }

  #createDispatcher(protocol: Protocol | undefined): Dispatcher {
    const { scheduler, feed, settings } = this;
    const events: RouterEvents = {
      onWaiting: () => this.#poller.start(),
      onOpen: (node) => this.#onOpen(node),
      onDialFailed: (node, error) => this.#onDialFailed(node, error),
    };
    const router = new Router(scheduler, feed.topology, events, protocol);
    const exclusive = new ExclusiveConnections(scheduler, router);
    const scripts = this.#dispatchers[0]?.scripts ?? new Scripts(settings.commandTimeout / 10);
    const dispatcher = new Dispatcher(router, exclusive, scripts, settings.keyPrefix, this.#sampler, this.#trialLog);
    for (const [name, answer] of Object.entries({ scan, keys, dbsize, randomkey: randomKey })) {
      dispatcher.handlers.set(name, (call) => answer(dispatcher, call));
    }
    for (const name of ['script', 'function']) {
      dispatcher.handlers.set(name, (call) => answerScriptCommand(dispatcher, call));
    }
    for (const name of SUBSCRIPTION_COMMANDS) dispatcher.handlers.set(name, (call) => this.subscriptions.change(call));
    dispatcher.handlers.set('pubsub', (call) => describeChannels(router, call));
    dispatcher.handlers.set('select', ({ args }) => (String(args) === '0' ? 'OK' : checkSupported('select', args)));
    this.#dispatchers.push(dispatcher);
    return dispatcher;
  }

  get totals(): { calls: number; errors: number; redirects: number } {
    const sum = (count: (dispatcher: Dispatcher) => number) =>
      this.#dispatchers.reduce((all, each) => all + count(each), 0);
    return {
      calls: sum(({ counters }) => counters.calls),
      errors: sum(({ counters }) => counters.errors),
      redirects: sum(({ router }) => router.redirects),
    };
  }

  #onMap(next: Topology, previous: Topology): void {
    for (const { router } of this.#dispatchers) router.applyMap(next);
    this.subscriptions.applyMap();
    this.#reporter.soon();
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

  /** Refuses new calls, and closes once the earlier ones have been answered or have timed out. */
  async quit(): Promise<void> {
    this.dispatcher.isClosed = true;
    const blocked = this.dispatcher.exclusive.finish();
    while (!this.isClosed && !this.dispatcher.isIdle) await sleep(QUIT_POLL_MS);
    await blocked;
    this.close();
    await this.lastReport;
    await this.feed.file?.saved;
  }

  close(): void {
    if (this.isClosed) return;
    this.isClosed = true;
    this.lastReport = this.#reporter.close().then(() => this.coordinator.close());
    for (const dispatcher of this.#dispatchers) dispatcher.isClosed = true;
    const routing = this.#dispatchers.flatMap(({ router, exclusive }) => [router, exclusive]);
    for (const part of [this.feed, ...routing, this.subscriptions]) part.close();
    this.#poller.stop();
    for (const item of this.scheduler.timed) if (item instanceof Connection) item.close();
    this.scheduler.close();
    this.emit('close');
  }
}
