import type { Argument } from '@slotwise/resp';
import { ANY_NODE, ask, Call } from '../connections/call.ts';
import { ClientError, closedError, ignore, invalidArgumentError } from '../errors.ts';
import type { ExclusiveConnection } from '../routing/exclusive-connection.ts';
import { isDemotion, refusalOf } from '../routing/refusals.ts';
import type { Dispatcher, SendTransaction } from './dispatcher.ts';
import { crossSlotError, isOneSlot } from './keys.ts';
import { unsupported } from './unsupported.ts';

async function watchOnOwnConnection(
  { exclusive }: Dispatcher,
  keys: Argument[],
  slot: number,
): Promise<ExclusiveConnection> {
  for (let losses = 0; ;) {
    const { connection, error } = await exclusive.lend(slot, true, (connection) =>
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

/** A WATCH on keys of one slot. */
export interface Watch {
  readonly db: number;
  /** Watches more keys of the same slot. */
  add(keys: Argument[], db: number): Promise<void>;
  /** Sends the one transaction that depends on it, whose reply is null if the keys have changed or moved. */
  send: SendTransaction;
  /** Ends the WATCH and releases the connection. */
  end(): void;
}

/** Starts a WATCH on a connection of its own. The keys must already have the key prefix. */
export async function startWatch(dispatcher: Dispatcher, keys: Argument[]): Promise<Watch> {
  const { exclusive, router } = dispatcher;
  const { topology, lastStaleOrder } = router;
  const routeOf = (key: Argument) => router.routeOf(key);
  const slots = keys.map(routeOf);
  const watched = [...keys];
  const slot = slots[0]!;
  if (!isOneSlot(slots)) throw crossSlotError('WATCH', slots);
  if (dispatcher.isClosed) throw closedError();
  dispatcher.noteInTrial('watch', () => watched);
  const connection = await watchOnOwnConnection(dispatcher, keys, slot);
  // Drop the keys from the near cache, since WATCH would not notice a change that an older cached value has missed.
  for (const key of keys) dispatcher.nearCache?.forget(key);
  let isSpent = false;
  let execution: Promise<unknown> | undefined;

  const checkDatabase = (db: number) => {
    if (db === router.context.db) return;
    const reason = `the WATCH is in database ${router.context.db}, whose keys may be on another node than those of ${db}`;
    throw unsupported('watch across databases', reason);
  };
  const send: SendTransaction = (whole, db) => {
    if (isSpent) throw invalidArgumentError('This WATCH has ended. Call withWatch again for each attempt.');
    checkDatabase(db);
    // The key mapping or the trial has changed since the WATCH, so answer as after a conflict.
    if (router.lastStaleOrder !== lastStaleOrder) return ((isSpent = true), whole.succeed(null));
    dispatcher.noteInTrial('multi', () => [...watched, ...dispatcher.prefixedKeys(whole)]);
    if (whole.slot !== slot && whole.slot !== ANY_NODE)
      throw crossSlotError('the watched transaction', [slot, whole.slot]);
    isSpent = true;
    // The WATCH cannot follow the slot, so the transaction is never sent again. It did not run, as after a conflict.
    if (!exclusive.serves(connection, slot)) return whole.succeed(null);
    let demoted = false;
    const prelude = whole.extras!.prelude!.map((part) => {
      const note = (error: Error) => ((demoted ||= isDemotion(error.message)), part.fail(error));
      return Object.assign(new Call(part.command, part.args, 'text', ignore, note), { extras: part.extras });
    });
    execution = ask(
      ['exec'],
      (call) => connection.send(Object.assign(call, { slot, extras: { prelude } })),
      whole.form,
    ).then(
      (replies) => {
        // A GET on the shared connection may have overtaken these writes.
        const { nearCache } = dispatcher;
        if (nearCache) for (const key of dispatcher.prefixedKeys(whole)) nearCache.forget(key);
        whole.succeed(replies);
      },
      (error: Error) => {
        if (!demoted && !refusalOf(whole, error)) return whole.fail(error);
        connection.close();
        whole.succeed(null);
      },
    );
  };

  const end = () => {
    isSpent = true;
    (execution ?? connection.ask('unwatch')).then(
      () => exclusive.release(connection),
      () => connection.close(),
    );
  };
  const add = async (more: Argument[], db: number) => {
    checkDatabase(db);
    // The slot is out of date, and the transaction will be answered as after a conflict.
    if (router.lastStaleOrder !== lastStaleOrder) return;
    const all = [slot, ...more.map(routeOf)];
    if (!isOneSlot(all)) throw crossSlotError('WATCH', all);
    for (const key of topology.isTrial ? more : []) watched.push(key);
    // Once the connection is closed, the transaction is answered as after a conflict.
    await connection.ask('watch', ...more).catch(() => connection.close());
  };
  return { db: router.context.db, add, send, end };
}
