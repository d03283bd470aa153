import type { EventEmitter } from 'node:events';
import { SLOT_COUNT } from '@slotwise/placement';
import { type Argument, type Command, commandNamed } from '@slotwise/resp';
import {
  Call,
  closedError,
  CoordinatorClient,
  prefixedKey,
  type MapAndCredentials,
  type ReplyForm,
} from '@slotwise/router';
import {
  type ChainableCommander,
  type Command as IoredisCommand,
  Redis,
  type RedisCommander,
  type RedisKey,
  type RedisOptions,
  type ScanStreamOptions,
} from 'ioredis';
import type { FetchOptions, Loader } from './caching/read-through.ts';
import { SplitCounter, type SplitCounterOptions } from './caching/split-counter.ts';
import { ClientEngine } from './client-engine.ts';
import { argumentsOf } from './commands/arguments.ts';
import { keyBatches, type KeyStream, keyStream, type ScanIteratorOptions } from './commands/key-streams.ts';
import { type Callback, type Methods, methodsFor, RUN, withCallback, withCommands } from './commands/methods.ts';
import { Pipeline } from './commands/pipeline.ts';
import { range, type RangeEntry, type RangeOptions } from './commands/range.ts';
import { type CommandTarget, run } from './commands/run.ts';
import { type Watched, withWatch } from './commands/with-watch.ts';
import type { ClientEvents, Stats } from './events.ts';
import { fromIoredisOptions, ioredisOptionsOf } from './ioredis-options.ts';
import { type ClientSettings, type ConnectOptions, type ScriptDefinition, settingsOf } from './options.ts';
import { type CommandTrace, commandTracing, traceCommand } from './telemetry/tracing.ts';

/** A Slotwise cluster, which can be passed wherever an ioredis client is wanted. `connect` makes one. */
export type Client = ClusterClient & Redis;

type Inherited = RedisCommander & EventEmitter<ClientEvents> & Pick<Redis, 'options' | 'status'>;

const Base = withCommands<Inherited, [RedisOptions]>(Redis);

/**
 * It extends ioredis's class, so that libraries recognise it and its helpers, such as `hscanStream`, come with it. That
 * class never opens a socket here: every command goes to the router instead.
 */
export class ClusterClient extends Base {
  /** An engine cannot be reopened, so `connect` replaces a closed one. */
  #engine: ClientEngine;
  readonly #target: CommandTarget;
  readonly #scripts: string[] = [];

  /** @internal */
  constructor(settings: ClientSettings, coordinator: CoordinatorClient, current: MapAndCredentials) {
    super({ ...ioredisOptionsOf(settings), lazyConnect: true });
    Object.assign(this.options, { lazyConnect: false, scripts: settings.scripts });
    this.#engine = this.#open(settings, coordinator, current, settings.db);
    const onRefusedSelect = (args: Argument[]) => this.#engine.onRefusedSelect(args);
    this.#target = { dispatcher: this.#engine.dispatcher, addedMethods: {}, onRefusedSelect };
    for (const [name, script] of Object.entries(settings.scripts)) this.defineCommand(name, script);
  }

  #open(
    settings: ClientSettings,
    coordinator: CoordinatorClient,
    current: MapAndCredentials,
    db: number,
  ): ClientEngine {
    const engine = new ClientEngine(settings, coordinator, current, db, {
      emitter: this,
      quit: () => void this.quit(),
      onSelect: (dispatcher) => (this.#target.dispatcher = dispatcher),
    });
    engine.once('close', () => {
      // Whoever closed the client may be waiting for `end`, even if other code has opened it again by then.
      const hasEnded = this.status === 'end';
      process.nextTick(() => (this.emit('close'), hasEnded && this.emit('end')));
    });
    this.status = 'ready';
    // This is late enough for a listener that is added right after `await connect()`.
    void engine.opened.then(() => setImmediate(() => engine.isClosed || (this.emit('connect'), this.emit('ready'))));
    return engine;
  }

  /** Opens a closed client again, with its database, scripts and subscriptions. It does no harm to an open one. */
  connect(callback?: (error: Error | null) => void): Promise<void> {
    const former = this.#engine;
    if (former.dispatcher.isClosed) {
      this.#engine = this.#open(
        former.settings,
        new CoordinatorClient(former.settings),
        former.feed.current,
        former.acceptedDb,
      );
      this.#target.dispatcher = this.#engine.dispatcher;
      for (const source of this.#scripts) this.#engine.dispatcher.scripts.define(source);
      this.#engine.subscriptions.restoreFrom(former.subscriptions);
    }
    const engine = this.#engine;
    this.status = 'ready';
    const opened = Promise.all([engine.openDatabase(), engine.subscriptions.joined()]).then(() => {
      if (engine.dispatcher.isClosed) throw closedError();
    });
    return withCallback(callback, opened);
  }

  /** Lets the calls already made finish, then closes every connection. */
  override quit(callback?: (error: Error | null, reply?: 'OK') => void): Promise<'OK'> {
    this.status = 'end';
    const done = this.#engine.quit().then(() => 'OK' as const);
    return withCallback(callback as Callback, done);
  }

  /** Closes at once, and opens again if told to. Calls that have not been answered reject. */
  disconnect(reconnect = false): void {
    this.status = reconnect ? 'reconnecting' : 'end';
    void this.#engine.close();
    if (reconnect) this.connect().catch(() => {});
  }

  /**
   * Makes another client of the same cluster, usable at once. It also takes the options that libraries pass to ioredis.
   */
  duplicate(override: Partial<Omit<ConnectOptions, 'coordinator' | 'cluster'>> | RedisOptions = {}): Client {
    const settings = settingsOf({ ...this.#engine.settings, ...fromIoredisOptions(override ?? {}, this.options) });
    return new ClusterClient(settings, new CoordinatorClient(settings), this.#engine.feed.current) as Client;
  }

  /** Reports the mode as ioredis does, although a subscriber here can run any command. */
  get mode(): 'normal' | 'subscriber' {
    return this.#engine.subscriptions.isEmpty ? 'normal' : 'subscriber';
  }

  /** @internal */
  [RUN](command: Command, args: unknown[], form: ReplyForm, callback: Callback | undefined): Promise<unknown> {
    const reply = commandTracing.hasSubscribers
      ? this.#trace(command, args, form)
      : run(this.#target.dispatcher, command, args, form);
    return callback === undefined ? reply : withCallback(callback, reply);
  }

  #trace(command: Command, args: unknown[], form: ReplyForm): Promise<unknown> {
    const { router } = this.#target.dispatcher;
    const { topology } = router;
    const context: CommandTrace = { command: command.name, cluster: topology.map.name };
    if (router.context.db !== 0) context.db = router.context.db;
    return traceCommand(context, () =>
      run(this.#target.dispatcher, command, args, form, ({ slot }) => {
        if (slot < SLOT_COUNT) Object.assign(context, { slot, node: topology.ownerOf(slot).id });
      }),
    );
  }

  /** Runs one of ioredis's `Command` objects, which has prefixed its own keys and converts its own reply. */
  sendCommand(command: IoredisCommand): unknown {
    // Transformers apply only to lower-case names, so upper case keeps them from running twice.
    const named = commandNamed(command.name.toUpperCase());
    const args: Argument[] = argumentsOf(named, [...command.args]);
    const resolve = (reply: unknown) => process.nextTick(() => command.resolve(reply));
    const call = new Call(named, args, 'bytes', resolve, (error) => command.reject(error));
    call.extras = { hasPrefixedKeys: true };
    this.#target.dispatcher.submit(call);
    return command.promise;
  }

  pipeline(commands?: unknown[][]): ChainableCommander {
    return new Pipeline(this.#target, false, commands) as unknown as ChainableCommander;
  }

  /** Starts a transaction, whose keys must share a slot unless the client has `splitTransactions`. */
  multi(commands?: unknown[][] | { pipeline: true }, options?: { pipeline: true }): ChainableCommander {
    const isList = Array.isArray(commands);
    const isUnchained = ((isList ? options : (commands ?? options))?.pipeline as boolean | undefined) === false;
    const chain = isUnchained ? this.call('multi') : new Pipeline(this.#target, true, isList ? commands : undefined);
    return chain as unknown as ChainableCommander;
  }

  /** Watches keys of one slot while `work` runs. In it, `watched.multi()….exec()` gives null if they changed or moved. */
  withWatch<T>(keys: RedisKey | RedisKey[], work: (watched: Watched) => T | Promise<T>): Promise<T> {
    return withWatch(this.#target, keys, work);
  }

  defineCommand(name: string, { lua, numberOfKeys }: ScriptDefinition): void {
    const { sha } = this.#target.dispatcher.scripts.define(lua);
    if (!this.#scripts.includes(lua)) this.#scripts.push(lua);
    const leading = typeof numberOfKeys === 'number' ? [sha, String(numberOfKeys)] : [sha];
    this.#addMethods(methodsFor(name, commandNamed('evalsha'), leading));
  }

  /** Adds methods for a command that ioredis lacks, such as a module's. */
  addBuiltinCommand(name: string): void {
    this.#addMethods(methodsFor(name, commandNamed(name)));
  }

  /** Returns the text and Buffer methods for a command without adding them to the client. */
  createBuiltinCommand(name: string): { string: unknown; buffer: unknown } {
    const methods = methodsFor(name, commandNamed(name));
    return { string: methods[name], buffer: methods[`${name}Buffer`] };
  }

  #addMethods(methods: Methods): void {
    Object.assign(this.#target.addedMethods, methods);
    Object.assign(this, methods);
  }

  /** Yields each key of the cluster, at least once even while slots move. */
  async *scanIterator(options: ScanIteratorOptions = {}): AsyncGenerator<string, void> {
    const { MATCH, COUNT, TYPE, match = MATCH, count = COUNT, type = TYPE } = options;
    for await (const keys of keyBatches(this.#target.dispatcher, { match, count, type }, 'text'))
      yield* keys as string[];
  }

  /** MGET as node-redis spells it. connect-redis takes any client that has `scanIterator` for one of node-redis. */
  mGet(keys: RedisKey[]): Promise<(string | null)[]> {
    return this.mget(keys);
  }

  scanStream(options: ScanStreamOptions = {}): KeyStream {
    return keyStream(keyBatches(this.#target.dispatcher, options, 'text'));
  }

  scanBufferStream(options: ScanStreamOptions = {}): KeyStream {
    return keyStream(keyBatches(this.#target.dispatcher, options, 'bytes'));
  }

  /** Yields the values from one id or key to another, in order, read only from the nodes that own them. */
  range<Id extends number | string, Value = string>(
    options: RangeOptions<Id, Value>,
  ): AsyncGenerator<RangeEntry<Value>, void> {
    return range(this.#target.dispatcher, options);
  }

  /** Returns the key's value, or else runs the loader and stores its result, unless a newer value has arrived. */
  fetch(key: RedisKey, loader: Loader, options?: FetchOptions): Promise<string | null> {
    return this.#engine.readThrough.fetch(key, loader, options);
  }

  splitCounter(key: string, options?: SplitCounterOptions): SplitCounter {
    return new SplitCounter(this.#target, key, options);
  }

  /** Returns a key's slot and node in this client's database, under its map. */
  locate(key: RedisKey): { slot: number; node: string; version: number } {
    const { dispatcher } = this.#target;
    const { topology } = dispatcher.router;
    const slot = dispatcher.slotOf(prefixedKey(dispatcher.prefix, Buffer.isBuffer(key) ? key : String(key)));
    return { slot, node: topology.ownerOf(slot).id, version: topology.map.version };
  }

  stats(): Stats {
    return this.#engine.stats();
  }
}
