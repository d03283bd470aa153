import { list } from '@ioredis/commands';
import { type Command, commandNamed } from '@slotwise/resp';
import type { ReplyForm } from '@slotwise/router';

export type Callback = (error: Error | null, reply?: unknown) => void;

export const RUN = Symbol('run');

/** Each command method calls `RUN` on its object. A client then runs the command, and a pipeline queues it. */
export interface Runner {
  [RUN](command: Command, args: unknown[], form: ReplyForm, callback: Callback | undefined): unknown;
}

type Method = (this: Runner, ...args: unknown[]) => unknown;
export type Methods = Record<string, Method>;

const popCallback = (args: unknown[]) =>
  args.length > 0 && typeof args[args.length - 1] === 'function' ? (args.pop() as Callback) : undefined;

/** Makes the methods `name` and `nameBuffer`, which put `leading` before the caller's arguments. */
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

const callMethod = (form: ReplyForm): Method =>
  function (name, ...args) {
    return this[RUN](commandNamed(String(name)), args, form, popCallback(args));
  };

const METHODS: Methods = {
  call: callMethod('text'),
  callBuffer: callMethod('bytes'),
  send_command: callMethod('text'),
};
for (const name of list) Object.assign(METHODS, methodsFor(name, commandNamed(name)));

/** A base class with a method for every Redis command, typed as `T`. */
export function withCommands<T, Args extends unknown[] = []>(
  Base?: new (...args: Args) => object,
): new (...args: Args) => T {
  const WithCommands = Base ? class extends Base {} : class {};
  for (const [name, value] of Object.entries(METHODS)) {
    Object.defineProperty(WithCommands.prototype, name, { value, writable: true, configurable: true });
  }
  return WithCommands as new (...args: Args) => T;
}

/**
 * Also passes the outcome to a callback, outside the promise chain, so that what it throws is an uncaught exception.
 * Anything but a function is ignored, as in ioredis: code that serves node-redis too calls `exec(true)`.
 */
export function withCallback<T>(callback: Callback | undefined, promise: Promise<T>): Promise<T> {
  if (typeof callback === 'function') {
    promise.then(
      (reply) => process.nextTick(callback, null, reply),
      (error) => process.nextTick(callback, error),
    );
  }
  return promise;
}
