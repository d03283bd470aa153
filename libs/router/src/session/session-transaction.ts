import { type Argument, type Command, commandNamed, Frame, MAX_FRAME_BYTES, nullArrayFrame, OK } from '@slotwise/resp';
import type { Dispatcher } from '../commands/dispatcher.ts';
import { prefixedKey } from '../commands/keys.ts';
import { SUBSCRIPTION_COMMANDS } from '../commands/subscriptions.ts';
import { checkSupported, unsupported } from '../commands/unsupported.ts';
import { startWatch, type Watch } from '../commands/watch.ts';
import { Call, type Sender } from '../connections/call.ts';
import { arityError, ignore } from '../errors.ts';

const QUEUED = new Frame('+QUEUED\r\n');
const MULTI = commandNamed('multi');
const EXEC = commandNamed('exec');
/** About what a queued command takes in memory besides its bytes. */
const COMMAND_OVERHEAD = 256;

/** One connection's MULTI and WATCH. Commands are queued here and sent whole, since their keys choose the node. */
export class SessionTransaction {
  queuedBytes = 0;
  /** Present between MULTI and its end. */
  #queued: [Command, Argument[]][] | undefined;
  #hasFailed = false;
  #watch: Watch | undefined;

  get isOpen(): boolean {
    return this.#queued !== undefined;
  }

  get isWatching(): boolean {
    return this.#watch !== undefined;
  }

  begin(): Frame {
    if (this.#queued) throw new Error('ERR MULTI calls can not be nested');
    this.#queued = [];
    return OK;
  }

  /** As in Redis, a command that is refused here makes EXEC discard the whole transaction. */
  queue(dispatcher: Dispatcher, command: Command, args: Argument[], size: number): Frame {
    const { name } = command;
    if (name === 'watch') throw new Error('ERR WATCH inside MULTI is not allowed');
    try {
      checkSupported(name, args);
      if (dispatcher.handlers.has(name) || SUBSCRIPTION_COMMANDS.includes(name))
        throw unsupported(`${name} in a transaction`, 'send it by itself');
      if (this.queuedBytes + size > MAX_FRAME_BYTES)
        throw new Error(`a transaction has at most ${MAX_FRAME_BYTES} bytes`);
    } catch (error) {
      this.#hasFailed = true;
      throw error;
    }
    this.queuedBytes += size + COMMAND_OVERHEAD;
    this.#queued!.push([command, args]);
    return QUEUED;
  }

  discard(): Frame {
    if (!this.#queued) throw new Error('ERR DISCARD without MULTI');
    return this.reset();
  }

  exec(dispatcher: Dispatcher, sender: Sender): Promise<unknown> {
    const queued = this.#queued;
    if (!queued) throw new Error('ERR EXEC without MULTI');
    const reply = new Promise<unknown>((resolve, reject) => {
      if (this.#hasFailed) throw new Error('EXECABORT Transaction discarded because of previous errors.');
      // The client was told QUEUED, so it learns only now why a node refused one of the commands.
      let cause: Error | undefined;
      const note = (error: Error) => void (cause ??= error);
      const fail = (error: Error) => {
        const isExplained = cause === undefined || !error.message.startsWith('EXECABORT');
        reject(isExplained ? error : new Error(`EXECABORT Transaction discarded because of: ${cause!.message}`));
      };
      const finish = (replies: unknown) => resolve(replies ?? nullArrayFrame(dispatcher.router.context.protocol!));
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
    if (this.#watch) await this.#watch.add(keys);
    else this.#watch = await startWatch(dispatcher, keys);
    return OK;
  }

  /** Ends both the MULTI and the WATCH. */
  reset(): Frame {
    this.#watch?.end();
    this.#watch = this.#queued = undefined;
    this.#hasFailed = false;
    this.queuedBytes = 0;
    return OK;
  }
}
