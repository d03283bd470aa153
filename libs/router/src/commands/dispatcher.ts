import { type Argument, type Command, hasOnlyFirstKey, keyPlaces } from '@slotwise/resp';
import { ANY_NODE, type Call } from '../connections/call.ts';
import { closedError } from '../errors.ts';
import { ExclusiveConnections } from '../routing/exclusive-connections.ts';
import { ObserverConnection } from '../routing/observer-connection.ts';
import type { Router } from '../routing/router.ts';
import type { Sampler } from '../telemetry/sampler.ts';
import { traitsOfTransaction, type TrialLog } from '../telemetry/trial-log.ts';
import { block, mayBlock, timeoutPlace } from './blocking.ts';
import { scanCollection } from './collection-scan.ts';
import { isKeylessScript, KeylessScripts, undeclaredKeysError } from './keyless-scripts.ts';
import { crossSlotError, isOneSlot, isReserved, prefixedKey, reservedError, TRANSACTION } from './keys.ts';
import { isMessage, slotOfMessage } from './keyspace-events.ts';
import { allOf, type Lookup, Lookups } from './lookups.ts';
import { ModuleCommands } from './module-commands.ts';
import { checkSupported, isAlwaysUnsupported, sortPatternPlaces, unsupported } from './unsupported.ts';
import { relocate } from './relocate.ts';
import { ScriptCalls } from './script-calls.ts';
import type { Scripts } from './scripts.ts';
import { canSplit, split, SPLITTABLE } from './split-by-node.ts';
import { routesOf, splitTransaction } from './split-transaction.ts';
import { wrapTransaction } from './transaction.ts';

export type SendTransaction = (whole: Call, db: number) => void;
/** Answers a command that is not simply routed, since it needs several requests to nodes or none. */
export type Handler = (call: Call) => unknown;

interface NearCacheHooks {
  /** Returns true if the near cache takes the call over, to answer it from memory or to read the key itself. */
  intercept(call: Call): boolean;
  forget(key: Argument): void;
}

const COLLECTION_SCANS = new Set(['hscan', 'sscan', 'zscan']);
const FIRST_PLACE = [0];

const hasOnePlainKey = (name: string) =>
  !isAlwaysUnsupported(name) &&
  !mayBlock(name) &&
  !COLLECTION_SCANS.has(name) &&
  name !== 'spublish' &&
  hasOnlyFirstKey(name);

/** Whether the first argument is the only key whatever follows it, and the command needs no other handling. */
export const isPlain = (command: Command): boolean => (command.plain ??= hasOnePlainKey(command.name));

const failing = (call: Call) => (error: Error) => call.fail(error);

/** Finds each command's keys and slot, and passes the command to the router or to its special handler. */
export class Dispatcher {
  readonly counters = { calls: 0, errors: 0 };
  readonly handlers = new Map<string, Handler>();
  /** These are told of each key that this client is about to write. */
  readonly writeWatchers = new Set<(key: Argument) => void>();
  nearCache: NearCacheHooks | undefined;
  isClosed = false;
  readonly prefix: string;
  readonly exclusive: ExclusiveConnections;
  readonly observer: ObserverConnection;
  readonly scriptCalls: ScriptCalls;
  /** Counts the calls that take several requests, which the router cannot see between two of them. */
  #multiStepCalls = 0;
  readonly #modules: ModuleCommands;
  readonly #lookups: Lookups;
  readonly #keyless: KeylessScripts;

  constructor(
    readonly router: Router,
    readonly scripts: Scripts,
    private readonly sampler: Sampler,
    private readonly trialLog: TrialLog,
  ) {
    router.relocate = (call) => relocate(this, call);
    this.prefix = router.scheduler.settings.keyPrefix;
    this.exclusive = new ExclusiveConnections(router);
    this.#modules = new ModuleCommands(router);
    this.#lookups = new Lookups(router);
    this.scriptCalls = new ScriptCalls(router, scripts);
    this.observer = new ObserverConnection(router);
    this.#keyless = new KeylessScripts(router, this.observer, (call, answer) => this.#settle(call, answer));
  }

  readonly slotOf = (key: Argument): number => this.router.database.slotOf(key);

  get isWhole(): boolean {
    return this.router.database.onlySlot !== undefined;
  }

  get isIdle(): boolean {
    return this.#multiStepCalls === 0 && this.#lookups.isIdle && this.router.isIdle;
  }

  submit(call: Call): void {
    const { command, args } = call;
    this.counters.calls++;
    call.counters = this.counters;
    try {
      if (this.isClosed) throw closedError();
      if (!isPlain(command) || args.length === 0) return this.#submitSpecial(call);
      call.slot = this.#routeKey(call, 0);
      const isTaken = this.nearCache?.intercept(call);
      // A call that the near cache has answered is no load on any node.
      if (!call.settled) this.#sample(args[0]!);
      if (!isTaken) this.router.send(call);
    } catch (error) {
      call.fail(error as Error);
    }
  }

  /** Adds the key prefix to the argument at `place`, and returns the slot that the key is routed by. */
  #routeKey({ args, command, extras }: Call, place: number): number {
    const key = (args[place] = prefixedKey(extras?.hasPrefixedKeys ? '' : this.prefix, args[place]!));
    const slot = this.router.routeOf(key);
    if (this.writeWatchers.size > 0 && !command.readOnly) for (const watcher of this.writeWatchers) watcher(key);
    return slot;
  }

  #sample(key: Argument): void {
    if (--this.sampler.countdown === 0) this.#takeSample(key);
  }

  #takeSample(key: Argument): void {
    const { context, topology } = this.router;
    if (topology.isTrial) this.trialLog.countCalls(context.db, key, this.sampler.weight);
    this.sampler.take(context.db, key, this.slotOf(key));
  }

  #routeAndSampleKey(call: Call, place: number): number {
    const slot = this.#routeKey(call, place);
    this.#sample(call.args[place]!);
    return slot;
  }

  #keysOf(call: Call): { places: number[]; slots: number[] } {
    const { args, command } = call;
    if (isPlain(command) && args.length > 0) return { places: FIRST_PLACE, slots: [this.#routeAndSampleKey(call, 0)] };
    checkSupported(command.name, args, this.isWhole);
    const patternPlaces = sortPatternPlaces(command.name, args);
    if (this.router.topology.isTrial && this.isWhole && (patternPlaces.length > 0 || isKeylessScript(call)))
      this.trialLog.noteUnnamedKeys(command.name, this.router.context.db);
    for (const place of patternPlaces)
      args[place] = prefixedKey(call.extras?.hasPrefixedKeys ? '' : this.prefix, args[place]!);
    if (command.name === 'publish' && isReserved(args[0] ?? '')) throw reservedError();
    const places = keyPlaces(command.name, args, this.#modules.specs.get(command.name));
    return { places, slots: places.map((place) => this.#routeAndSampleKey(call, place)) };
  }

  /** In a trial, logs keys that are used together. */
  noteInTrial(name: string, keysOf: () => Argument[]): void {
    const { topology } = this.router;
    if (topology.isTrial && !SPLITTABLE.has(name)) this.trialLog.note(name, keysOf(), topology, this.router.context.db);
  }

  /** In a trial, logs a transaction that watches nothing. If it may be split, each command still needs its own keys together. */
  #noteTransaction(whole: Call, commands: Call[], maySplit: boolean): void {
    const { context, topology } = this.router;
    const names = commands.map(({ command }) => command.name);
    this.trialLog.note('multi', this.prefixedKeys(whole), topology, context.db, traitsOfTransaction(names, maySplit));
    if (maySplit) for (const call of commands) this.noteInTrial(call.command.name, () => this.prefixedKeys(call));
  }

  /** Returns the keys, prefix included, of a call or a whole transaction that has been routed. */
  prefixedKeys({ command: { name }, args, extras }: Call): Argument[] {
    if (extras?.prelude) return extras.prelude.flatMap((part) => this.prefixedKeys(part));
    return keyPlaces(name, args, this.#modules.specs.get(name)).map((place) => args[place]!);
  }

  #submitSpecial(call: Call): void {
    const { args } = call;
    const { name } = call.command;
    const handler = this.handlers.get(name);
    if (handler) return this.#settle(call, handler(call));
    const lookup = this.#modules.neededLookup(name);
    if (lookup) return this.#lookups.after(lookup, undefined, () => this.#submitSpecial(call), failing(call));

    const { places, slots } = this.#keysOf(call);
    if (places.length > 1) this.noteInTrial(name, () => places.map((place) => args[place]!));
    if (!isOneSlot(slots)) {
      if (!SPLITTABLE.has(name)) throw crossSlotError(name.toUpperCase(), slots);
      return this.router.send(canSplit(call) ? split(call, slots) : call);
    }
    call.slot = isMessage(call) ? slotOfMessage(this.router.topology, args[0]!, args[1]!) : (slots[0] ?? ANY_NODE);
    if (/^(eval|fcall)/.test(name)) return this.#sendScript(call);
    if (slots.length === 0) return this.router.send(call);
    if (COLLECTION_SCANS.has(name)) return this.#settle(call, scanCollection(this.router, call));
    const place = timeoutPlace(call);
    if (place === undefined) return this.router.send(call);
    // This is not counted in `#multiStepCalls`, since `quit` must not wait for a call that may block for ever.
    block(this.router, this.exclusive, call, places, place).then((reply) => call.succeed(reply), failing(call));
  }

  #sendScript(call: Call): void {
    const lookup = this.scriptCalls.neededLookup(call, call.slot, false);
    if (lookup) return this.#lookups.after(lookup, call.slot, () => this.#sendScript(call), failing(call));
    this.scriptCalls.prepare(call);
    if (isKeylessScript(call)) this.#keyless.send(call);
    else this.router.send(call);
  }

  /** Routes MULTI, its commands and EXEC as one call. `send` is given for a transaction that depends on a WATCH. */
  transact(multi: Call, commands: Call[], exec: Call, send?: SendTransaction) {
    const fail = (error: Error) => [multi, ...commands, exec].forEach((call) => call.fail(error));
    const maySplit = !send && this.router.scheduler.settings.splitTransactions;
    const route = () => {
      for (const { command } of commands) {
        const lookup = isPlain(command) ? undefined : this.#modules.neededLookup(command.name);
        if (lookup) return this.#lookups.after(lookup, undefined, route, fail);
      }
      const slotsOfEach = commands.map((call) => this.#keysOf(call).slots);
      const slots: number[] = [];
      // This is several times faster than `flat`.
      for (const own of slotsOfEach) for (const slot of own) slots.push(slot);
      if (!maySplit && !isOneSlot(slots)) throw crossSlotError(send ? 'the watched transaction' : TRANSACTION, slots);
      const routes = isOneSlot(slots) ? undefined : routesOf(commands, slotsOfEach);
      const slot = slots[0] ?? ANY_NODE;
      const lookups: Lookup[] = [];
      for (let index = 0; index < commands.length; index++) {
        const lookup = this.scriptCalls.neededLookup(commands[index]!, routes?.[index]![0] ?? slot, true);
        if (lookup) lookups.push(lookup);
      }
      if (lookups.length === 0) start(slot, routes);
      else this.#lookups.after(allOf(lookups), routes ? undefined : slot, () => start(slot, routes), fail);
    };
    const start = (slot: number, routes: number[][] | undefined) => {
      const guarded = commands.filter((call, index) => this.#prepareForTransaction(call, routes?.[index]![0] ?? slot));
      const whole = wrapTransaction(multi, commands, exec);
      if (guarded.length > 0) whole.extras!.guardedArgs = guarded.map(({ args }) => args);
      whole.slot = slot;
      if (!send && this.router.topology.isTrial) this.#noteTransaction(whole, commands, maySplit);
      const hasKeylessScript = commands.some(isKeylessScript);
      if (!send && hasKeylessScript) return this.#keyless.send(whole);
      if (!send) return this.router.send(routes ? splitTransaction(whole, routes) : whole);
      if (hasKeylessScript && !this.router.hasSoleOwner) {
        throw undeclaredKeysError('cannot be in a watched transaction');
      }
      send(whole, this.router.context.db);
    };
    this.counters.calls += commands.length;
    exec.counters = this.counters;
    try {
      if (this.isClosed) throw closedError();
      route();
    } catch (error) {
      fail(error as Error);
    }
  }

  /** Returns whether the call has a guard. */
  #prepareForTransaction(call: Call, slot: number): boolean {
    const { name } = call.command;
    if (this.handlers.has(name)) throw unsupported(`${name} in a transaction`, 'it asks every node. Call it by itself');
    return this.scriptCalls.prepareInTransaction(call, slot);
  }

  #settle(call: Call, answer: unknown): void {
    this.#multiStepCalls++;
    Promise.resolve(answer)
      .finally(() => this.#multiStepCalls--)
      .then((reply) => call.succeed(reply), failing(call));
  }
}
