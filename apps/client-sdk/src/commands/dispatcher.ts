import { ANY_NODE, type Argument, Call } from '../connections/call.ts';
import { type Command, commandNamed } from '../connections/command.ts';
import { closedError } from '../errors.ts';
import type { ExclusiveConnections } from '../routing/exclusive.ts';
import type { Router } from '../routing/router.ts';
import type { Sampler } from '../telemetry/sampler.ts';
import { argumentsOf } from './arguments.ts';
import { block, mayBlock, timeoutPlace } from './blocking.ts';
import { scanCollection } from './collection-scan.ts';
import { crossSlotError, fullKey, isOneSlot, isReserved, keyPlaces, reservedError } from './keys.ts';
import type { Methods } from './methods.ts';
import { ModuleCommands } from './modules.ts';
import { checkSupported, isAlwaysRefused, unsupported } from './refused.ts';
import { Scripts } from './scripts.ts';
import { split, SPLITTABLE } from './split.ts';
import { bundle } from './transaction.ts';

export type SendTransaction = (whole: Call) => void;
/** Answers a command that takes more than one request, or none. */
export type Handler = (call: Call) => unknown;

const COLLECTION_SCANS = new Set(['hscan', 'sscan', 'zscan']);
const PROBE = Array.from({ length: 8 }, () => '1');

/** Works out what each command of the application's needs, and hands it to the part that does that. */
export class Dispatcher {
  readonly tally = { calls: 0, errors: 0 };
  readonly scripts = new Scripts();
  /** The methods that `defineCommand` has added. */
  readonly defined: Methods = {};
  readonly handlers = new Map<string, Handler>();
  /** Told of each key that this client is about to write. */
  readonly writeWatchers = new Set<(key: Argument) => void>();
  /** May answer a GET, or send it in its own way. */
  interceptGet: ((call: Call) => boolean) | undefined;
  /** Calls that are between two of their requests, and so unknown to the router. */
  composites = 0;
  isClosed = false;
  readonly #modules: ModuleCommands;

  constructor(
    readonly router: Router,
    readonly exclusive: ExclusiveConnections,
    readonly slotOf: (key: Argument) => number,
    readonly prefix: string,
    private readonly sampler: Sampler,
  ) {
    this.#modules = new ModuleCommands(router);
  }

  run<T>(command: Command, given: unknown[], binary = false, onRouted?: (call: Call) => void): Promise<T> {
    return new Promise<unknown>((resolve, reject) => {
      const call = new Call(command, argumentsOf(command, given), binary, resolve, reject);
      this.submit(call);
      onRouted?.(call);
    }) as Promise<T>;
  }

  submit(call: Call): void {
    const { command, args } = call;
    this.tally.calls++;
    call.tally = this.tally;
    try {
      if (this.isClosed) throw closedError();
      if (!(command.plain ??= this.#isPlain(command.name)) || args.length === 0) return this.#submitSpecial(call);
      call.slot = this.#admit(call, 0);
      if (this.interceptGet === undefined || !this.interceptGet(call)) this.router.send(call);
    } catch (error) {
      call.fail(error as Error);
    }
  }

  /** Whether the first argument is the only key whatever follows it, and nothing else is particular. */
  #isPlain(name: string): boolean {
    if (isAlwaysRefused(name) || mayBlock(name) || COLLECTION_SCANS.has(name) || /^(sort|georadius)/.test(name)) {
      return false;
    }
    return String(keyPlaces(name, PROBE)) === '0';
  }

  /** Turns an argument into a stored key, and gives its slot. */
  #admit({ args, command }: Call, place: number): number {
    const key = (args[place] = fullKey(this.prefix, args[place]!));
    const slot = this.slotOf(key);
    if (--this.sampler.countdown === 0) this.sampler.take(key, slot);
    if (this.writeWatchers.size > 0 && !command.readOnly) for (const watcher of this.writeWatchers) watcher(key);
    return slot;
  }

  #keysOf(call: Call): { places: number[]; slots: number[] } {
    const { args, command } = call;
    checkSupported(command.name, args);
    if (command.name === 'publish' && isReserved(args[0] ?? '')) throw reservedError();
    if (/^eval(_ro)?$/.test(command.name) && args.length > 0) this.scripts.remember(args[0]!);
    const places = keyPlaces(command.name, args, this.#modules.specs.get(command.name));
    return { places, slots: places.map((place) => this.#admit(call, place)) };
  }

  #submitSpecial(call: Call): void {
    const { args } = call;
    const { name } = call.command;
    const handler = this.handlers.get(name);
    if (handler) return this.#settle(call, handler(call));
    if (this.#modules.isNew(name))
      return this.#learn(
        [call],
        () => this.#submitSpecial(call),
        (error) => call.fail(error),
      );

    const { places, slots } = this.#keysOf(call);
    if (!isOneSlot(slots)) {
      if (!SPLITTABLE.has(name)) throw crossSlotError(name.toUpperCase(), slots);
      // Any node will refuse an MSET that lacks a value, and so none of it is applied.
      return this.router.send(name === 'mset' && args.length % 2 === 1 ? call : split(call, slots));
    }
    call.slot = name === 'publish' && args[0] !== undefined ? this.slotOf(args[0]) : (slots[0] ?? ANY_NODE);
    if (name.startsWith('evalsha')) call.extras = { script: this.scripts.find(args[0]) };
    if (slots.length === 0) return this.router.send(call);
    if (COLLECTION_SCANS.has(name)) return this.#settle(call, scanCollection(this.router, call));
    const place = timeoutPlace(call);
    if (place === undefined) return this.router.send(call);
    // Not counted as a composite: `quit` does not wait for what may block for ever.
    block(this.router, this.exclusive, call, places, place).then(
      (reply) => call.succeed(reply),
      (error: Error) => call.fail(error),
    );
  }

  transact(multi: Call, commands: Call[], exec: Call, send: SendTransaction = (whole) => this.router.send(whole)) {
    const fail = (error: Error) => [multi, ...commands, exec].forEach((call) => call.fail(error));
    const start = () => {
      const whole = bundle(multi, commands.map(this.#enlist), exec);
      const slots = commands.flatMap((call) => this.#keysOf(call).slots);
      if (!isOneSlot(slots)) throw crossSlotError('the transaction', slots);
      whole.slot = slots[0] ?? ANY_NODE;
      send(whole);
    };
    this.tally.calls += commands.length;
    exec.tally = this.tally;
    try {
      if (this.isClosed) throw closedError();
      const unknown = commands.filter((call) => this.#modules.isNew(call.command.name));
      if (unknown.length > 0) this.#learn(unknown, start, fail);
      else start();
    } catch (error) {
      fail(error as Error);
    }
  }

  /** A transaction cannot be retried in part, so its scripts go with their source. */
  readonly #enlist = (call: Call): Call => {
    const { name } = call.command;
    if (this.handlers.has(name)) throw unsupported(`${name} in a transaction`, 'it asks every node. Call it by itself');
    const script = name.startsWith('evalsha') ? this.scripts.find(call.args[0]) : undefined;
    if (script) {
      call.command = commandNamed(name.replace('sha', ''));
      call.args[0] = script.source;
    }
    return call;
  };

  #learn(calls: Call[], then: () => void, fail: (error: Error) => void): void {
    const guarded = () => {
      try {
        then();
      } catch (error) {
        fail(error as Error);
      }
    };
    const names = calls.map((call) => call.command.name);
    void this.#track(this.#modules.learn(names, guarded, fail));
  }

  #settle(call: Call, answer: unknown): void {
    this.#track(Promise.resolve(answer)).then(
      (reply) => call.succeed(reply),
      (error: Error) => call.fail(error),
    );
  }

  #track<T>(work: Promise<T>): Promise<T> {
    this.composites++;
    return work.finally(() => this.composites--);
  }
}
