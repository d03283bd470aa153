import type { ChainableCommander, RedisCommander, RedisKey } from 'ioredis';
import { type Command, commandNamed } from '@slotwise/resp';
import { type Dispatcher, fullKey, invalid, type ReplyForm, type SendTransaction, startWatch } from '@slotwise/router';
import { argumentsOf } from './arguments.ts';
import { alsoTo, type Callback, definedMethods, RUN, type Runner, withCommands } from './methods.ts';
import { Pipeline } from './pipeline.ts';
import { run } from './run.ts';

/** What `withWatch` lends: every command as usual, and a `multi()` whose `exec()` gives null after a conflict. */
export interface Watched extends RedisCommander {
  multi(commands?: unknown[][]): ChainableCommander;
  pipeline(commands?: unknown[][]): ChainableCommander;
}

/** Only EXEC needs the watching connection. All else takes the usual route, and so follows a move by itself. */
class WatchedCommands extends withCommands<object>() implements Runner {
  readonly #dispatcher: Dispatcher;
  readonly #sendWatched: SendTransaction;

  constructor(dispatcher: Dispatcher, sendWatched: SendTransaction) {
    super();
    this.#dispatcher = dispatcher;
    this.#sendWatched = sendWatched;
    Object.assign(this, definedMethods(dispatcher));
  }

  [RUN](command: Command, args: unknown[], form: ReplyForm, callback: Callback | undefined) {
    // The keys are let go when the function ends.
    const reply = command.name === 'unwatch' ? Promise.resolve('OK') : run(this.#dispatcher, command, args, form);
    return alsoTo(callback, reply);
  }

  multi(commands?: unknown[][]) {
    return new Pipeline(this.#dispatcher, true, commands, this.#sendWatched);
  }

  pipeline(commands?: unknown[][]) {
    return new Pipeline(this.#dispatcher, false, commands, this.#sendWatched);
  }
}

export async function withWatch<T>(
  dispatcher: Dispatcher,
  given: RedisKey | RedisKey[],
  work: (watched: Watched) => T | Promise<T>,
): Promise<T> {
  const keys = argumentsOf(commandNamed('watch'), [given]).map((key) => fullKey(dispatcher.prefix, key));
  if (keys.length === 0 || typeof work !== 'function')
    throw invalid('withWatch takes one or more keys and a function.');
  const watch = await startWatch(dispatcher, keys);
  try {
    return await work(new WatchedCommands(dispatcher, watch.send) as unknown as Watched);
  } finally {
    watch.end();
  }
}
