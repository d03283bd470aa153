import type { ChainableCommander, RedisCommander, RedisKey } from 'ioredis';
import { type Command, commandNamed } from '@slotwise/resp';
import { prefixedKey, invalidArgumentError, type ReplyForm, type SendTransaction, startWatch } from '@slotwise/router';
import { argumentsOf } from './arguments.ts';
import { withCallback, type Callback, RUN, type Runner, withCommands } from './methods.ts';
import { Pipeline } from './pipeline.ts';
import { type CommandTarget, run } from './run.ts';

/** The argument of `withWatch`'s function. It has every command, and its `multi().exec()` gives null after a conflict. */
export interface Watched extends RedisCommander {
  multi(commands?: unknown[][]): ChainableCommander;
  pipeline(commands?: unknown[][]): ChainableCommander;
}

/**
 * Only EXEC needs the watching connection. Every other command takes the usual route, and so follows a move by itself.
 */
class WatchedCommands extends withCommands<object>() implements Runner {
  readonly #target: CommandTarget;
  readonly #sendWatched: SendTransaction;

  constructor(target: CommandTarget, sendWatched: SendTransaction) {
    super();
    this.#target = target;
    this.#sendWatched = sendWatched;
    Object.assign(this, target.addedMethods);
  }

  [RUN](command: Command, args: unknown[], form: ReplyForm, callback: Callback | undefined) {
    // UNWATCH need not be sent, since the WATCH ends when the function does.
    const reply =
      command.name === 'unwatch' ? Promise.resolve('OK') : run(this.#target.dispatcher, command, args, form);
    return withCallback(callback, reply);
  }

  multi(commands?: unknown[][]) {
    return new Pipeline(this.#target, true, commands, this.#sendWatched);
  }

  pipeline(commands?: unknown[][]) {
    return new Pipeline(this.#target, false, commands, this.#sendWatched);
  }
}

export async function withWatch<T>(
  target: CommandTarget,
  given: RedisKey | RedisKey[],
  work: (watched: Watched) => T | Promise<T>,
): Promise<T> {
  const { dispatcher } = target;
  const keys = argumentsOf(commandNamed('watch'), [given]).map((key) => prefixedKey(dispatcher.prefix, key));
  if (keys.length === 0 || typeof work !== 'function')
    throw invalidArgumentError('withWatch takes one or more keys and a function.');
  const watch = await startWatch(dispatcher, keys);
  try {
    return await work(new WatchedCommands(target, watch.send) as unknown as Watched);
  } finally {
    watch.end();
  }
}
