import { type Argument, type Command, Frame, OK } from '@slotwise/resp';
import { timeoutPlace } from '../commands/blocking.ts';
import type { Dispatcher } from '../commands/dispatcher.ts';
import { SUBSCRIPTION_COMMANDS } from '../commands/subscriptions.ts';
import { checkSupported } from '../commands/unsupported.ts';
import { ask, type Sender } from '../connections/call.ts';
import { clock } from '../clock.ts';
import { auth, client, hello, notSignedIn } from './client-commands.ts';
import { type ClientState, FIRST_CONTEXT, type LocalCommand, type SharedState } from './session-state.ts';
import { config, info, ping, scan, select } from './server-commands.ts';
import { SessionSubscriptions } from './session-subscriptions.ts';
import { SessionTransaction } from './session-transaction.ts';

const LOCAL = new Map<string, LocalCommand>(Object.entries({ auth, client, config, hello, info, ping, scan, select }));
const NO_REPLY = new Frame('');
const RESET = new Frame('+RESET\r\n');

/** The work for one request. `run` returns the reply, or a promise of it. */
export interface Step {
  run(): unknown;
  /** Whether it must wait for every earlier command, and every later one for it. */
  isBarrier: boolean;
  /** The size of the earlier requests that it sends, as EXEC does. */
  queuedBytes?: number;
}

const pipelined = (run: () => unknown): Step => ({ run, isBarrier: false });
const barrier = (run: () => unknown): Step => ({ run, isBarrier: true });
const rejection = (error: Error): Step => pipelined(() => Promise.reject(error));

interface Connection {
  sender: Sender;
  /** Writes a message that answers no request. */
  push(frame: Frame): void;
  /** Takes no more requests. */
  finish(): void;
}

/** Holds the state that Redis keeps for a connection, and decides by it what each command means. */
export class Interpreter {
  readonly transaction = new SessionTransaction();
  #subscriptions: SessionSubscriptions | undefined;
  #blocking: AbortController | undefined;
  #mayBlock = true;

  constructor(
    private readonly shared: SharedState,
    private readonly client: ClientState,
    private readonly connection: Connection,
  ) {}

  get dispatcher(): Dispatcher {
    return this.shared.engine.dispatcherFor(this.client.context);
  }

  get isSubscribed(): boolean {
    return this.#subscriptions !== undefined;
  }

  /** Whether a data command may go straight to the dispatcher. */
  get isOrdinary(): boolean {
    const { credential, context } = this.client;
    return credential !== undefined && !this.transaction.isOpen && (context.protocol === 3 || !this.isSubscribed);
  }

  /** Returns the step that runs a command, or undefined if the command only needs routing. */
  interpret(command: Command, args: Argument[], size: number): Step | undefined {
    const { name } = command;
    const { client, transaction } = this;
    if (name === 'quit') return barrier(() => (this.connection.finish(), OK));
    if (name === 'reset') return barrier(() => this.#reset());
    // Libraries go on after a refused SELECT, and would write into database 0.
    if (name === 'select' && args.length === 1 && args[0] !== '0')
      return barrier(() => (this.connection.finish(), checkSupported(name, args)));
    if (client.credential === undefined && name !== 'auth' && name !== 'hello') return rejection(notSignedIn());
    const isSubscription = SUBSCRIPTION_COMMANDS.includes(name);
    if (this.isSubscribed && client.context.protocol === 2 && !isSubscription) {
      if (name === 'ping') return pipelined(() => ['pong', args[0] ?? '']);
      const allowed = '(P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET';
      return rejection(new Error(`Can't execute '${name}': only ${allowed} are allowed in this context`));
    }
    const { dispatcher } = this;
    if (name === 'multi') return pipelined(() => transaction.begin());
    if (name === 'discard') return pipelined(() => transaction.discard());
    // A watched transaction travels on its own connection, where nothing else keeps it in order.
    if (name === 'exec') {
      const { isWatching: isBarrier, queuedBytes } = transaction;
      return { run: () => transaction.exec(dispatcher, this.connection.sender), isBarrier, queuedBytes };
    }
    if (transaction.isOpen) return pipelined(() => transaction.queue(dispatcher, command, args, size));
    if (name === 'watch') return barrier(() => transaction.watch(dispatcher, args));
    if (name === 'unwatch') return pipelined(() => transaction.reset());
    if (isSubscription) return barrier(() => this.#changeSubscriptions(command, args));
    const local = LOCAL.get(name);
    if (local) return { run: () => local(args, client, this.shared), isBarrier: local !== ping };
    if (timeoutPlace({ command, args }) !== undefined) return barrier(() => this.#block(command, args));
    if (!dispatcher.handlers.has(name)) return undefined;
    return barrier(() => ask([command.spelling, ...args], (call) => dispatcher.submit(call), 'frame'));
  }

  async #block(command: Command, args: Argument[]): Promise<unknown> {
    const blocking = (this.#blocking = new AbortController());
    const extras = { signal: blocking.signal };
    if (!this.#mayBlock) blocking.abort();
    try {
      return await ask(
        [command.spelling, ...args],
        (call) => this.dispatcher.submit(Object.assign(call, { extras })),
        'frame',
      );
    } catch (error) {
      if (!blocking.signal.aborted || (error as { code?: string }).code !== 'closed') throw error;
      // The command popped nothing, so close without a reply. The client may then send it again elsewhere.
      this.connection.finish();
      return NO_REPLY;
    } finally {
      this.#blocking = undefined;
    }
  }

  async #changeSubscriptions(command: Command, args: Argument[]): Promise<Frame> {
    const subscriptions = (this.#subscriptions ??= new SessionSubscriptions(this.shared.engine, this.client, (frame) =>
      this.connection.push(frame),
    ));
    try {
      await subscriptions.change(command, args);
      return NO_REPLY;
    } finally {
      if (subscriptions.isEmpty) this.#unsubscribe();
    }
  }

  #unsubscribe(): void {
    this.#subscriptions?.close();
    this.#subscriptions = undefined;
  }

  #reset(): Frame {
    this.release();
    Object.assign(this.client, { name: '', context: FIRST_CONTEXT, signedOutAt: clock() });
    if (this.shared.authenticate) this.client.credential = undefined;
    return RESET;
  }

  /** Ends the current blocking command and any later one, so that nothing is popped for a client that has gone. */
  stopBlocking(): void {
    this.#mayBlock = false;
    this.#blocking?.abort();
  }

  /** Ends the connection's WATCH and subscriptions on the nodes. */
  release(): void {
    this.transaction.reset();
    this.#unsubscribe();
  }
}
