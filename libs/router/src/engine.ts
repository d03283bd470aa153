import { EventEmitter } from 'node:events';
import { isDeepStrictEqual } from 'node:util';
import type { ClientReport, MapNode } from '@slotwise/protocol/wire';
import type { CallContext } from './call-context.ts';
import { Dispatcher } from './commands/dispatcher.ts';
import { dbsize, keys, randomKey, scan } from './commands/keyspace-commands.ts';
import { answerScriptCommand } from './commands/script-commands.ts';
import { Scripts } from './commands/scripts.ts';
import { describeChannels } from './commands/subscriptions.ts';
import { Connection } from './connections/connection.ts';
import { WriteScheduler } from './connections/write-scheduler.ts';
import { unlistedError } from './databases.ts';
import { closedError } from './errors.ts';
import type { CoordinatorClient } from './maps/coordinator-client.ts';
import { MapFeed } from './maps/map-feed.ts';
import type { MapAndCredentials } from './maps/map-file.ts';
import { NodeMapPoller } from './maps/node-map-poller.ts';
import { DataConnection } from './routing/data-connection.ts';
import { isStaleSignIn } from './routing/refusals.ts';
import { Router, type RouterEvents } from './routing/router.ts';
import { reasonOf, type Settings } from './settings.ts';
import { Reporter } from './telemetry/reporter.ts';
import { Sampler } from './telemetry/sampler.ts';
import { TrialLog } from './telemetry/trial-log.ts';
import type { Topology } from './topology.ts';

/** What a client's reports say of it, besides its figures. */
export type ClientDescription = Pick<ClientReport, 'sdkVersion' | 'kind' | 'connections'>;

interface EngineEvents {
  map: [next: Topology, previous: Topology];
  nodeUp: [{ node: string }];
  nodeDown: [{ node: string; error: Error }];
  close: [];
}

/** Wires together the parts that route one client's commands. Its events are emitted synchronously, in mid-update. */
export class Engine extends EventEmitter<EngineEvents> {
  readonly feed: MapFeed;
  readonly down = new Set<string>();
  isClosed = false;
  readonly scheduler: WriteScheduler;
  protected readonly dispatchers: Dispatcher[] = [];
  readonly #byContext = new WeakMap<CallContext, Dispatcher>();
  readonly #scripts: Scripts;
  readonly #sampler: Sampler;
  readonly #trialLog = new TrialLog(() => this.#reporter.soon());
  readonly #poller: NodeMapPoller;
  readonly #reporter: Reporter;
  #closing: Promise<unknown> | undefined;
  #mapLookup: Promise<unknown> | undefined;

  /** It connects at once for `context`, in which it also asks its own questions. */
  constructor(
    readonly settings: Settings,
    private readonly coordinator: CoordinatorClient,
    current: MapAndCredentials,
    describe: () => ClientDescription,
    readonly context: CallContext,
  ) {
    super();
    const feed = (this.feed = new MapFeed(settings, coordinator, current));
    const scheduler = (this.scheduler = new WriteScheduler(settings, feed));
    this.#poller = new NodeMapPoller(scheduler, feed, () => this.#awaitedNodes());
    scheduler.onStalledWait = () => this.#poller.start();
    this.#sampler = new Sampler(settings.reportHotKeys);
    this.#scripts = new Scripts(settings.commandTimeout / 10);
    this.dispatcherFor(context);
    this.#reporter = new Reporter(settings, coordinator, this.#trialLog, () => ({
      ...describe(),
      ...this.totals,
      ...this.#sampler.drain(feed.topology.databases),
      mapVersion: feed.topology.map.version,
      countsWrites: true,
    }));
    feed.onChange = (next, previous) => this.#onMap(next, previous);
  }

  #awaitedNodes(): MapNode[] {
    const ids = new Set(this.dispatchers.flatMap(({ router }) => router.held.nodes));
    for (const item of this.scheduler.timed) {
      if (item instanceof DataConnection && item.replicaWait?.isStalled) ids.add(item.node.id);
    }
    return [...ids].flatMap((id) => this.feed.topology.node(id) ?? []);
  }

  /** This is the only way to the data. Equal contexts share a dispatcher, whose connections open on its first use. */
  dispatcherFor(context: CallContext): Dispatcher {
    let dispatcher = this.#byContext.get(context);
    if (dispatcher) return dispatcher;
    // A closed engine opens no connection, and any of its dispatchers refuses every call.
    dispatcher = this.dispatchers.find(({ router }) => this.isClosed || isDeepStrictEqual(router.context, context));
    this.#byContext.set(context, (dispatcher ??= this.#createDispatcher(context)));
    return dispatcher;
  }

  /** Rejects unless the cluster lists the database. It first looks for a newer map, which may be on its way. */
  async requireDatabase(db: number): Promise<void> {
    const { feed } = this;
    if (feed.topology.databases.has(db)) return;
    if (this.isClosed) throw closedError();
    this.#mapLookup ??= (feed.isLive ? feed.askCoordinator() : this.#poller.readAll()).finally(
      () => (this.#mapLookup = undefined),
    );
    await this.#mapLookup;
    if (!feed.topology.databases.has(db)) throw unlistedError(db);
  }

  #createDispatcher(context: CallContext): Dispatcher {
    const events: RouterEvents = {
      onWaiting: () => this.#poller.start(),
      onOpen: (node) => this.#onOpen(node),
      onDialFailed: (node, error) => this.#onDialFailed(node, error),
    };
    const router = new Router(this.scheduler, this.feed.topology, events, context);
    const dispatcher = new Dispatcher(router, this.#scripts, this.#sampler, this.#trialLog);
    for (const [name, answer] of Object.entries({ scan, keys, dbsize, randomkey: randomKey })) {
      dispatcher.handlers.set(name, (call) => answer(dispatcher, call));
    }
    for (const name of ['script', 'function']) {
      dispatcher.handlers.set(name, (call) => answerScriptCommand(dispatcher, call));
    }
    dispatcher.handlers.set('pubsub', (call) => describeChannels(router, call));
    this.dispatchers.push(dispatcher);
    return dispatcher;
  }

  get totals(): { calls: number; errors: number; redirects: number } {
    const sum = (count: (dispatcher: Dispatcher) => number) =>
      this.dispatchers.reduce((all, each) => all + count(each), 0);
    return {
      calls: sum(({ counters }) => counters.calls),
      errors: sum(({ counters }) => counters.errors),
      redirects: sum(({ router }) => router.redirects),
    };
  }

  #onMap(next: Topology, previous: Topology): void {
    for (const { router } of this.dispatchers) router.applyMap(next);
    if (next.databases !== previous.databases) this.#sampler.forgetSlots();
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

  /** Closes at once. Resolves when the last commands of a trial have been reported, and the map has been saved. */
  async close(): Promise<void> {
    if (!this.isClosed) {
      this.isClosed = true;
      this.#closing = this.#reporter.close().then(() => this.coordinator.close());
      for (const dispatcher of this.dispatchers) dispatcher.isClosed = true;
      const routing = this.dispatchers.flatMap(({ router, exclusive }) => [router, exclusive]);
      for (const part of [this.feed, ...routing]) part.close();
      this.emit('close');
      this.#poller.stop();
      for (const item of this.scheduler.timed) if (item instanceof Connection) item.close();
      this.scheduler.close();
    }
    await Promise.all([this.#closing, this.feed.file?.saved]);
  }
}
