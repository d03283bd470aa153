import type { ChainableCommander, RedisCommander, RedisKey } from 'ioredis';
import { ANY_NODE, type Argument, ask, Call } from '../connections/call.ts';
import { type Command, commandNamed } from '../connections/command.ts';
import type { Connection } from '../connections/connection.ts';
import { ClientError, closedError, ignore, invalid } from '../errors.ts';
import { isDemotion, refusalOf } from '../routing/refusals.ts';
import { argumentsOf } from './arguments.ts';
import type { Dispatcher, SendTransaction } from './dispatcher.ts';
import { crossSlotError, fullKey, isOneSlot } from './keys.ts';
import { alsoTo, type Callback, RUN, type Runner, withCommands } from './methods.ts';
import { Pipeline } from './pipeline.ts';

/** What `withWatch` lends: every command as usual, and a `multi()` whose `exec()` gives null after a conflict. */
export interface Watched extends RedisCommander {
  multi(commands?: unknown[][]): ChainableCommander;
  pipeline(commands?: unknown[][]): ChainableCommander;
}

/** Only EXEC needs the watching connection. All else takes the usual route, and so follows a move by itself. */
class Session extends withCommands<object>() implements Runner {
  readonly #dispatcher: Dispatcher;
  readonly #sendWatched: SendTransaction;

  constructor(dispatcher: Dispatcher, sendWatched: SendTransaction) {
    super();
    this.#dispatcher = dispatcher;
    this.#sendWatched = sendWatched;
    Object.assign(this, dispatcher.defined);
  }

  [RUN](command: Command, args: unknown[], binary: boolean, callback: Callback | undefined) {
    // The keys are let go when the function ends.
    const reply = command.name === 'unwatch' ? Promise.resolve('OK') : this.#dispatcher.run(command, args, binary);
    return alsoTo(callback, reply);
  }

  multi(commands?: unknown[][]) {
    return new Pipeline(this.#dispatcher, true, commands, this.#sendWatched);
  }

  pipeline(commands?: unknown[][]) {
    return new Pipeline(this.#dispatcher, false, commands, this.#sendWatched);
  }
}

async function watch({ exclusive }: Dispatcher, keys: Argument[], slot: number): Promise<Connection> {
  for (let losses = 0; ;) {
    const { connection, error } = await exclusive.lend(slot, (connection) =>
      ask(['watch', ...keys], (call) => connection.send(Object.assign(call, { slot }))).then(
        () => ({ connection, error: undefined }),
        (error: Error) => ({ connection, error }),
      ),
    );
    if (!error) return connection;
    connection.close();
    if (error instanceof ClientError ? ++losses > 2 : !error.message.startsWith('NOPERM')) throw error;
    await exclusive.reach(slot);
    if (!(error instanceof ClientError) && exclusive.owns(connection, slot)) throw error;
  }
}

export async function withWatch<T>(
  dispatcher: Dispatcher,
  given: RedisKey | RedisKey[],
  work: (watched: Watched) => T | Promise<T>,
): Promise<T> {
  const { exclusive, nearCache } = dispatcher;
  const keys = argumentsOf(commandNamed('watch'), [given]).map((key) => fullKey(dispatcher.prefix, key));
  const slots = keys.map(dispatcher.slotOf);
  const [slot] = slots;
  if (slot === undefined || typeof work !== 'function')
    throw invalid('withWatch takes one or more keys and a function.');
  if (!isOneSlot(slots)) throw crossSlotError('WATCH', slots);
  if (dispatcher.isClosed) throw closedError();
  const connection = await watch(dispatcher, keys, slot);
  // A value in memory may be older than the WATCH, which would then not see the change that replaced it.
  for (const key of keys) nearCache?.forget(key);
  let isSpent = false;
  let execution: Promise<unknown> | undefined;

  const send: SendTransaction = (whole) => {
    if (isSpent) throw invalid('This WATCH has ended. Call withWatch again for each attempt.');
    if (whole.slot !== slot && whole.slot !== ANY_NODE)
      throw crossSlotError('the watched transaction', [slot, whole.slot]);
    isSpent = true;
    // The WATCH cannot follow the slot, so the transaction is never sent again. It did not run, as after a conflict.
    if (!exclusive.serves(connection, slot)) return whole.succeed(null);
    let demoted = false;
    const prelude = whole.extras!.prelude!.map((part) => {
      const note = (error: Error) => ((demoted ||= isDemotion(error.message)), part.fail(error));
      return Object.assign(new Call(part.command, part.args, false, ignore, note), { extras: part.extras });
    });
    execution = ask(
      ['exec'],
      (call) => connection.send(Object.assign(call, { slot, extras: { prelude } })),
      whole.binary,
    ).then(
      (replies) => {
        // A GET on the shared connection may have overtaken these writes.
        if (nearCache) for (const part of prelude) for (const key of dispatcher.storedKeys(part)) nearCache.forget(key);
        whole.succeed(replies);
      },
      (error: Error) => {
        if (!demoted && !refusalOf(whole, error)) return whole.fail(error);
        connection.close();
        whole.succeed(null);
      },
    );
  };

  try {
    return await work(new Session(dispatcher, send) as unknown as Watched);
  } finally {
    isSpent = true;
    (execution ?? connection.ask('unwatch')).then(
      () => exclusive.release(connection),
      () => connection.close(),
    );
  }
}
