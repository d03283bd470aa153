import { EventEmitter } from 'node:events';
import { SLOT_COUNT } from '@slotwise/placement';
import {
  type ChainableCommander,
  type RedisCommander,
  type RedisKey,
  type RedisStatus,
  ScanStream,
  type ScanStreamOptions,
} from 'ioredis';
import { type Command, commandNamed } from '@slotwise/resp';
import {
  closedError,
  CoordinatorClient,
  type Dispatcher,
  fullKey,
  ignore,
  type MapAndCredentials,
  type ReplyForm,
} from '@slotwise/router';
import type { FetchOptions, Loader } from './caching/read-through.ts';
import { SplitCounter, type SplitCounterOptions } from './caching/split-counter.ts';
import { ClientEngine } from './client-engine.ts';
import { keyBatches, type KeyStream, keyStream } from './commands/key-streams.ts';
import {
  alsoTo,
  type Callback,
  definedMethods,
  type Methods,
  methodsFor,
  RUN,
  withCommands,
} from './commands/methods.ts';
import { Pipeline } from './commands/pipeline.ts';
import { range, type RangeEntry, type RangeOptions } from './commands/range.ts';
import { run } from './commands/run.ts';
import { type Watched, withWatch } from './commands/with-watch.ts';
import type { ClientEvents, Stats } from './events.ts';
import { type ClientSettings, type ConnectOptions, settingsOf } from './options.ts';
import { type CommandTrace, commandTracing, traceCommand } from './telemetry/tracing.ts';

export const OPENED = Symbol('opened');

const Base: new () => RedisCommander & EventEmitter<ClientEvents> = withCommands(EventEmitter);

/** A Slotwise cluster, with the methods of an ioredis client. `connect` makes one. */
export class Client extends Base {
  /** The part of ioredis's `options` that libraries read. */
  readonly options: { readonly keyPrefix: string };
  /** @internal Resolves when every node has been tried once. */
  readonly [OPENED]: Promise<unknown>;
  readonly #engine: ClientEngine;
  readonly #dispatcher: Dispatcher;

  /** @internal */
  constructor(settings: ClientSettings, coordinator: CoordinatorClient, current: MapAndCredentials) {
    super();
    this.options = { keyPrefix: settings.keyPrefix };
    const engine = (this.#engine = new ClientEngine(settings, coordinator, current, this));
    this.#dispatcher = engine.dispatcher;
    this.#dispatcher.handlers.set('quit', () => (void engine.quit(), 'OK'));
    const attempts = engine.router.connections.all.map((connection) => connection.opened.catch(ignore));
    this[OPENED] = Promise.all([...attempts, engine.feed.file?.saved]);
    // Late enough for a listener that is added right after `await connect()`.
    void this[OPENED].then(() => setImmediate(() => engine.isClosed || (this.emit('connect'), this.emit('ready'))));
  }

  /** @internal */
  [RUN](command: Command, args: unknown[], form: ReplyForm, callback: Callback | undefined): Promise<unknown> {
    const reply = commandTracing.hasSubscribers
      ? this.#trace(command, args, form)
      : run(this.#dispatcher, command, args, form);
    return callback === undefined ? reply : alsoTo(callback, reply);
  }

  #trace(command: Command, args: unknown[], form: ReplyForm): Promise<unknown> {
    const { topology } = this.#engine.router;
    const context: CommandTrace = { command: command.name, cluster: topology.map.name };
    return traceCommand(context, () =>
      run(this.#dispatcher, command, args, form, ({ slot }) => {
        if (slot < SLOT_COUNT) Object.assign(context, { slot, node: topology.ownerOf(slot).id });
      }),
    );
  }

  /** Only ever `ready` or `end`. */
  get status(): RedisStatus {
    return this.#dispatcher.isClosed ? 'end' : 'ready';
  }

  /** For programs written for ioredis's `lazyConnect`. The client connects by itself, and stays closed once closed. */
  connect(callback?: (error: Error | null) => void): Promise<void> {
    const opened = this[OPENED].then(() => {
      if (this.#dispatcher.isClosed) throw closedError();
    });
    return alsoTo(callback, opened);
  }

  pipeline(commands?: unknown[][]): ChainableCommander {
    return new Pipeline(this.#dispatcher, false, commands) as unknown as ChainableCommander;
  }

  /** A transaction, whose keys must share a slot. */
  multi(commands?: unknown[][] | { pipeline: true }): ChainableCommander {
    const isUnchained = (commands as { pipeline?: boolean } | undefined)?.pipeline === false;
    const chain = isUnchained
      ? this.call('multi')
      : new Pipeline(this.#dispatcher, true, Array.isArray(commands) ? commands : undefined);
    return chain as unknown as ChainableCommander;
  }

  /** Watches keys of one slot while `work` runs. In it, `watched.multi()….exec()` gives null if they changed or moved. */
  withWatch<T>(keys: RedisKey | RedisKey[], work: (watched: Watched) => T | Promise<T>): Promise<T> {
    return withWatch(this.#dispatcher, keys, work);
  }

  defineCommand(name: string, definition: { lua: string; numberOfKeys?: number; readOnly?: boolean }): void {
    const { sha } = this.#dispatcher.scripts.define(definition.lua);
    const leading = typeof definition.numberOfKeys === 'number' ? [sha, String(definition.numberOfKeys)] : [sha];
    this.#add(methodsFor(name, commandNamed('evalsha'), leading));
  }

  /** Adds methods for a command that ioredis lacks, such as a module's. */
  addBuiltinCommand(name: string): void {
    this.#add(methodsFor(name, commandNamed(name)));
  }

  #add(methods: Methods): void {
    Object.assign(definedMethods(this.#dispatcher), methods);
    Object.assign(this, methods);
  }

  /** Each key of the cluster, at least once even while slots move. */
  async *scanIterator(options: ScanStreamOptions = {}): AsyncGenerator<string, void> {
    for await (const keys of keyBatches(this.#dispatcher, options, 'text')) yield* keys as string[];
  }

  scanStream(options: ScanStreamOptions = {}): KeyStream {
    return keyStream(keyBatches(this.#dispatcher, options, 'text'));
  }

  scanBufferStream(options: ScanStreamOptions = {}): KeyStream {
    return keyStream(keyBatches(this.#dispatcher, options, 'bytes'));
  }

  readonly hscanStream = this.#streamOf('hscan');
  readonly hscanBufferStream = this.#streamOf('hscanBuffer');
  readonly sscanStream = this.#streamOf('sscan');
  readonly sscanBufferStream = this.#streamOf('sscanBuffer');
  readonly zscanStream = this.#streamOf('zscan');
  readonly zscanBufferStream = this.#streamOf('zscanBuffer');

  #streamOf(command: string) {
    return (key: RedisKey, options?: ScanStreamOptions): ScanStream =>
      new ScanStream({ objectMode: true, key, redis: this, command, ...options });
  }

  /** The values from one id or key to another, in order, read only from the nodes that own them. */
  range<Id extends number | string, Value = string>(
    options: RangeOptions<Id, Value>,
  ): AsyncGenerator<RangeEntry<Value>, void> {
    return range(this.#dispatcher, options);
  }

  /** The key's value. If it has none, the loader's, which is stored unless a newer one has arrived meanwhile. */
  fetch(key: RedisKey, loader: Loader, options?: FetchOptions): Promise<string | null> {
    return this.#engine.readThrough.fetch(key, loader, options);
  }

  splitCounter(key: string, options?: SplitCounterOptions): SplitCounter {
    return new SplitCounter(this.#dispatcher, key, options);
  }

  /** Where this client's map puts a key. */
  locate(key: RedisKey): { slot: number; node: string; version: number } {
    const { topology } = this.#engine.router;
    const slot = this.#dispatcher.slotOf(fullKey(this.options.keyPrefix, Buffer.isBuffer(key) ? key : String(key)));
    return { slot, node: topology.ownerOf(slot).id, version: topology.map.version };
  }

  stats(): Stats {
    const { feed, router, nearCache } = this.#engine;
    return {
      mapVersion: feed.topology.map.version,
      feedIsLive: feed.isLive,
      ...this.#dispatcher.counters,
      redirects: router.redirects,
      waiting: router.held.size,
      nodes: router.connections.all.map((connection) => ({ id: connection.node.id, isUp: connection.isOpen })),
      ...(nearCache && { nearCache: { hits: nearCache.hits, misses: nearCache.misses, keys: nearCache.size } }),
    };
  }

  /** Another client of the same cluster, usable at once. */
  duplicate(override: Partial<Omit<ConnectOptions, 'coordinator' | 'cluster'>> = {}): Client {
    const settings = settingsOf({ ...this.#engine.settings, ...override });
    return new Client(settings, new CoordinatorClient(settings), this.#engine.feed.current);
  }

  /** Lets the calls already made finish, then closes every connection. */
  override quit(callback?: (error: Error | null, reply?: 'OK') => void): Promise<'OK'> {
    const done = this.#engine.quit().then(() => 'OK' as const);
    return alsoTo(callback as Callback, done);
  }

  /** Closes at once. Calls that have not been answered reject. */
  disconnect(reconnect?: false): void;
  disconnect(): void {
    this.#engine.close();
  }
}
