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
import type { FetchOptions, Loader } from './caching/read-through.ts';
import { SplitCounter, type SplitCounterOptions } from './caching/split-counter.ts';
import type { Dispatcher } from './commands/dispatcher.ts';
import { fullKey } from './commands/keys.ts';
import { keyBatches, type KeyStream, keyStream } from './commands/keyspace.ts';
import { alsoTo, type Callback, type Methods, methodsFor, RUN, withCommands } from './commands/methods.ts';
import { Pipeline } from './commands/pipeline.ts';
import { range, type RangeEntry, type RangeOptions } from './commands/range.ts';
import { type Watched, withWatch } from './commands/watch.ts';
import { type Command, commandNamed } from './connections/command.ts';
import { Engine } from './engine.ts';
import { closedError, ignore } from './errors.ts';
import type { ClientEvents, Stats } from './events.ts';
import { Coordinator } from './maps/coordinator.ts';
import type { Bearings } from './maps/map-file.ts';
import { type ConnectOptions, type Settings, settingsOf } from './options.ts';
import { commandTracing, type CommandTrace, traceCommand } from './telemetry/tracing.ts';

export const OPENED = Symbol('opened');

const Base: new () => RedisCommander & EventEmitter<ClientEvents> = withCommands(EventEmitter);

/** A Slotwise cluster, with the methods of an ioredis client. `connect` makes one. */
export class Client extends Base {
  /** The part of ioredis's `options` that libraries read. */
  readonly options: { readonly keyPrefix: string };
  /** @internal Resolves when every node has been tried once. */
  readonly [OPENED]: Promise<unknown>;
  readonly #engine: Engine;
  readonly #dispatcher: Dispatcher;

  /** @internal */
  constructor(settings: Settings, coordinator: Coordinator, bearings: Bearings) {
    super();
    this.options = { keyPrefix: settings.keyPrefix };
    const engine = (this.#engine = new Engine(settings, coordinator, bearings, this));
    this.#dispatcher = engine.dispatcher;
    this.#dispatcher.handlers.set('quit', () => (void engine.quit(), 'OK'));
    const attempts = engine.router.lanes.all.map((lane) => lane.opened.catch(ignore));
    this[OPENED] = Promise.all([...attempts, engine.feed.file?.saved]);
    // Late enough for a listener that is added right after `await connect()`.
    void this[OPENED].then(() => setImmediate(() => engine.isClosed || (this.emit('connect'), this.emit('ready'))));
  }

  /** @internal */
  [RUN](command: Command, args: unknown[], binary: boolean, callback: Callback | undefined): Promise<unknown> {
    const reply = commandTracing.hasSubscribers
      ? this.#trace(command, args, binary)
      : this.#dispatcher.run(command, args, binary);
    return callback === undefined ? reply : alsoTo(callback, reply);
  }

  #trace(command: Command, args: unknown[], binary: boolean): Promise<unknown> {
    const { topology } = this.#engine.router;
    const context: CommandTrace = { command: command.name, cluster: topology.map.name };
    return traceCommand(context, () =>
      this.#dispatcher.run(command, args, binary, ({ slot }) => {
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
    Object.assign(this.#dispatcher.defined, methods);
    Object.assign(this, methods);
  }

  /** Each key of the cluster, at least once even while slots move. */
  async *scanIterator(options: ScanStreamOptions = {}): AsyncGenerator<string, void> {
    for await (const keys of keyBatches(this.#dispatcher, options, false)) yield* keys as string[];
  }

  scanStream(options: ScanStreamOptions = {}): KeyStream {
    return keyStream(keyBatches(this.#dispatcher, options, false));
  }

  scanBufferStream(options: ScanStreamOptions = {}): KeyStream {
    return keyStream(keyBatches(this.#dispatcher, options, true));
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
      ...this.#dispatcher.tally,
      redirects: router.redirects,
      waiting: router.room.size,
      nodes: router.lanes.all.map((lane) => ({ id: lane.node.id, isUp: lane.isOpen })),
      ...(nearCache && { nearCache: { hits: nearCache.hits, misses: nearCache.misses, keys: nearCache.size } }),
    };
  }

  /** Another client of the same cluster, usable at once. */
  duplicate(override: Partial<Omit<ConnectOptions, 'coordinator' | 'cluster'>> = {}): Client {
    const settings = settingsOf({ ...this.#engine.settings, ...override });
    return new Client(settings, new Coordinator(settings), this.#engine.feed.bearings);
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
