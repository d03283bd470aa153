import type { Argument, Command } from '@slotwise/resp';
import { Call, type Dispatcher, type ReplyForm } from '@slotwise/router';
import { argumentsOf } from './arguments.ts';
import type { Methods } from './methods.ts';
import { replyTransformerOf } from './transformers.ts';

/** What a client shares with its pipelines and counters. The dispatcher changes with SELECT, and when it connects again. */
export interface CommandTarget {
  dispatcher: Dispatcher;
  /** The methods from `defineCommand` and `addBuiltinCommand`. */
  readonly addedMethods: Methods;
  /** Is told of a SELECT in a transaction, which is refused. */
  onRefusedSelect(args: Argument[]): void;
}

/** Runs one command of the application's, with arguments as ioredis takes them. A name in upper case has no transformers. */
export function run<T>(
  dispatcher: Dispatcher,
  command: Command,
  given: unknown[],
  form: ReplyForm = 'text',
  onRouted?: (call: Call) => void,
): Promise<T> {
  return new Promise<unknown>((resolve, reject) => {
    const call = new Call(command, argumentsOf(command, given), form, resolve, reject);
    call.transformReply = replyTransformerOf(command);
    dispatcher.submit(call);
    onRouted?.(call);
  }) as Promise<T>;
}
