import { list } from '@ioredis/commands';
import { type Command, commandNamed } from '@slotwise/resp';
import type { Dispatcher, ReplyForm } from '@slotwise/router';

export type Callback = (error: Error | null, reply?: unknown) => void;

export const RUN = Symbol('run');

/** What the methods named after commands call. The client runs the command; a pipeline queues it. */
export interface Runner {
  [RUN](command: Command, args: unknown[], form: ReplyForm, callback: Callback | undefined): unknown;
}

type Method = (this: Runner, ...args: unknown[]) => unknown;
export type Methods = Record<string, Method>;

const popCallback = (args: unknown[]) =>
  args.length > 0 && typeof args[args.length - 1] === 'function' ? (args.pop() as Callback) : undefined;

/** `name` and `nameBuffer`. Each call's arguments follow `leading`. */
export function methodsFor(name: string, command: Command, leading: string[] = []): Methods {
  const method = (form: ReplyForm): Method =>
    leading.length === 0
      ? function (...args) {
          return this[RUN](command, args, form, popCallback(args));
        }
      : function (...args) {
          const callback = popCallback(args);
          return this[RUN](command, [...leading, ...args], form, callback);
        };
  return { [name]: method('text'), [`${name}Buffer`]: method('bytes') };
}

const caller = (form: ReplyForm): Method =>
  function (name, ...args) {
    return this[RUN](commandNamed(String(name)), args, form, popCallback(args));
  };

const METHODS: Methods = { call: caller('text'), callBuffer: caller('bytes'), send_command: caller('text') };
for (const name of list) Object.assign(METHODS, methodsFor(name, commandNamed(name)));

/** A base class with a method for every Redis command, typed as `T`. */
export function withCommands<T>(Base: new () => object = Object): new () => T {
  const WithCommands = Base === Object ? class {} : class extends Base {};
  for (const [name, value] of Object.entries(METHODS)) {
    Object.defineProperty(WithCommands.prototype, name, { value, writable: true, configurable: true });
  }
  return WithCommands as new () => T;
}

/** Calls a callback outside the promise chain, so that what it throws is an uncaught exception, as in ioredis. */
export function alsoTo<T>(callback: Callback | undefined, promise: Promise<T>): Promise<T> {
  if (callback) {
    promise.then(
      (reply) => process.nextTick(callback, null, reply),
      (error) => process.nextTick(callback, error),
    );
  }
  return promise;
}

const defined = new WeakMap<Dispatcher, Methods>();

/** The methods that `defineCommand` has added to a client, which its pipelines have too. */
export function definedMethods(dispatcher: Dispatcher): Methods {
  if (!defined.has(dispatcher)) defined.set(dispatcher, {});
  return defined.get(dispatcher)!;
}
