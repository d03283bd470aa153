import {
  type Argument,
  type Command,
  commandNamed,
  Frame,
  itemsOf,
  MAX_FRAME_BYTES,
  nullArrayFrame,
  OK,
} from '@slotwise/resp';
import type { Dispatcher } from '../commands/dispatcher.ts';
import { prefixedKey } from '../commands/keys.ts';
import { SUBSCRIPTION_COMMANDS } from '../commands/subscriptions.ts';
import { explained } from '../commands/transaction.ts';
import { checkSupported, unsupported } from '../commands/unsupported.ts';
import { startWatch, type Watch } from '../commands/watch.ts';
import { Call, type Sender } from '../connections/call.ts';
import { arityError, ignore } from '../errors.ts';

const QUEUED = new Frame('+QUEUED\r\n');
const MULTI = commandNamed('multi');
const EXEC = commandNamed('exec');
/** About what a queued command takes in memory besides its bytes. */
const COMMAND_OVERHEAD = 256;

/** Puts an OK at each of these places, which are in ascending order, and the replies in those between. */
function withOkAt(places: number[], replies: unknown[]): unknown[] {
  let passed = 0;
  return Array.from({ length: places.length + replies.length }, (_, place) =>
    places[passed] === place ? (passed++, OK) : replies[place - passed],
  );
}

/** One connection's MULTI and WATCH. Commands are queued here and sent whole, since their keys choose the node. */
export class SessionTransaction {
  queuedBytes = 0;
  /** The database that the connection is in once the transaction has run. */
  lastDb = 0;
  /** Present between MULTI and its end. */
  #queued: [Command, Argument[]][] | undefined;
  /** The places of the SELECTs among the replies. No node is sent those. */
  #selects: number[] = [];
  /** The database that the queued commands are for, once there is one. */
  #db: number | undefined;
  #hasFailed = false;
  #watch: Watch | undefined;

  constructor(private readonly dispatcherOf: (db: number) => Dispatcher) {}

  get hasSelect(): boolean {
    return this.#selects.length > 0;
  }

  get isOpen(): boolean {
    return this.#queued !== undefined;
  }

  get isWatching(): boolean {
    return this.#watch !== undefined;
  }

  begin(db: number): Frame {
    if (this.#queued) throw new Error('ERR MULTI calls can not be nested');
    this.#queued = [];
    this.lastDb = db;
    return OK;
  }

  /** As in Redis, a command that is refused here makes EXEC discard the whole transaction. */
  queue(command: Command, args: Argument[], size: number): Frame {
    const { name } = command;
    if (name === 'watch') throw new Error('ERR WATCH inside MULTI is not allowed');
    try {
      if (this.lastDb !== (this.#db ??= this.lastDb))
        throw unsupported(
          'a transaction in several databases',
          'their keys may be on different nodes. Use one for each',
        );
      const dispatcher = this.dispatcherOf(this.#db);
      checkSupported(name, args, dispatcher.isWhole);
      if (dispatcher.handlers.has(name) || SUBSCRIPTION_COMMANDS.includes(name))
        throw unsupported(`${name} in a transaction`, 'send it by itself');
      if (this.queuedBytes + size > MAX_FRAME_BYTES)
        throw new Error(`a transaction has at most ${MAX_FRAME_BYTES} bytes`);
    } catch (error) {
      this.fail();
      throw error;
    }
    this.queuedBytes += size + COMMAND_OVERHEAD;
    this.#queued!.push([command, args]);
    return QUEUED;
  }

  queueSelect(db: number): Frame {
    this.#selects.push(this.#queued!.length + this.#selects.length);
    this.queuedBytes += COMMAND_OVERHEAD;
    this.lastDb = db;
    return QUEUED;
  }

  /** Makes the EXEC of an open transaction discard it. */
  fail(): void {
    this.#hasFailed = this.isOpen;
  }

  discard(): Frame {
    if (!this.#queued) throw new Error('ERR DISCARD without MULTI');
    return this.reset();
  }

  /** The reply of a transaction with a SELECT is an array if it ran, and otherwise a Frame. */
  exec(sender: Sender): Promise<unknown> {
    const queued = this.#queued;
    if (!queued) throw new Error('ERR EXEC without MULTI');
    const dispatcher = this.dispatcherOf(this.#db ?? this.#watch?.db ?? this.lastDb);
    const selects = this.#selects;
    const reply = new Promise<unknown>((resolve, reject) => {
      if (this.#hasFailed) throw new Error('EXECABORT Transaction discarded because of previous errors.');
      // The client was told QUEUED, so it learns only now why a node refused one of the commands.
      const { note, fail } = explained(reject);
      const aborted = nullArrayFrame(dispatcher.router.context.protocol!);
      const finish = (replies: unknown) => {
        const hasRun = replies !== null && !(replies instanceof Frame && replies.encoded === aborted.encoded);
        resolve(!hasRun ? aborted : selects.length > 0 ? withOkAt(selects, itemsOf(replies)) : replies);
      };
      dispatcher.transact(
        new Call(MULTI, [], 'frame', ignore, ignore),
        queued.map(([command, args]) => new Call(command, args, 'frame', ignore, note)),
        Object.assign(new Call(EXEC, [], 'frame', finish, fail), { sender }),
        this.#watch?.send,
      );
    });
    // The transaction may be sent later, after a look-up, and the keys must stay watched until then.
    const watch = this.#watch;
    this.#watch = undefined;
    this.reset();
    return watch ? reply.finally(() => watch.end()) : reply;
  }

  async watch(dispatcher: Dispatcher, args: Argument[]): Promise<Frame> {
    if (args.length === 0) throw arityError('watch');
    const keys = args.map((key) => prefixedKey(dispatcher.prefix, key));
    if (this.#watch) await this.#watch.add(keys, dispatcher.router.context.db);
    else this.#watch = await startWatch(dispatcher, keys);
    return OK;
  }

  /** Ends both the MULTI and the WATCH. */
  reset(): Frame {
    this.#watch?.end();
    this.#watch = this.#queued = this.#db = undefined;
    if (this.hasSelect) this.#selects = [];
    this.#hasFailed = false;
    this.queuedBytes = 0;
    return OK;
  }
}
