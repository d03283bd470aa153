import { type Argument, type Command, Frame, OK } from '@slotwise/resp';
import { timeoutPlace } from '../commands/blocking.ts';
import type { Dispatcher } from '../commands/dispatcher.ts';
import { SUBSCRIPTION_COMMANDS } from '../commands/subscriptions.ts';
import { ask } from '../connections/call.ts';
import { clock } from '../connections/write-scheduler.ts';
import { auth, client, hello, notSignedIn } from './client-commands.ts';
import type { ClientState, LocalCommand, SharedContext } from './context.ts';
import { config, info, ping, scan, select } from './server-commands.ts';
import { SessionSubscriptions } from './session-subscriptions.ts';
import { SessionTransaction } from './session-transaction.ts';

const LOCAL = new Map<string, LocalCommand>(Object.entries({ auth, client, config, hello, info, ping, scan, select }));
const NO_REPLY = new Frame('');
const RESET = new Frame('+RESET\r\n');

/** What must happen for one request, which gives its reply or a promise of it. */
export interface Step {
  run(): unknown;
  /** Whether it must wait for every earlier command, and every later one for it. */
  isAlone: boolean;
}

const inTurn = (run: () => unknown): Step => ({ run, isAlone: false });
const alone = (run: () => unknown): Step => ({ run, isAlone: true });
const refusal = (error: Error): Step => inTurn(() => Promise.reject(error));

interface Connection {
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
    private readonly shared: SharedContext,
    private readonly client: ClientState,
    private readonly connection: Connection,
  ) {}

  get dispatcher(): Dispatcher {
    return this.shared.engine.dispatcherFor(this.client.protocol);
  }

  get isSubscribed(): boolean {
    return this.#subscriptions !== undefined;
  }

  /** Whether a data command may go straight to the dispatcher. */
  get isOrdinary(): boolean {
    const { credential, protocol } = this.client;
    return credential !== undefined && !this.transaction.isOpen && (protocol === 3 || !this.isSubscribed);
  }

  /** Gives nothing for a command that only needs routing. */
  interpret(command: Command, args: Argument[], size: number): Step | undefined {
    const { name } = command;
    const { client, transaction } = this;
    if (name === 'quit') return alone(() => (this.connection.finish(), OK));
    if (name === 'reset') return alone(() => this.#reset());
    if (client.credential === undefined && name !== 'auth' && name !== 'hello') return refusal(notSignedIn());
    const isSubscription = SUBSCRIPTION_COMMANDS.includes(name);
    if (this.isSubscribed && client.protocol === 2 && !isSubscription) {
      if (name === 'ping') return inTurn(() => ['pong', args[0] ?? '']);
      const allowed = '(P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET';
      return refusal(new Error(`Can't execute '${name}': only ${allowed} are allowed in this context`));
    }
    const { dispatcher } = this;
    if (name === 'multi') return inTurn(() => transaction.begin());
    if (name === 'discard') return inTurn(() => transaction.discard());
    // A watched transaction travels on its own connection, where nothing else keeps it in order.
    if (name === 'exec') return { run: () => transaction.exec(dispatcher), isAlone: transaction.isWatching };
    if (transaction.isOpen) return inTurn(() => transaction.queue(dispatcher, command, args, size));
    if (name === 'watch') return alone(() => transaction.watch(dispatcher, args));
    if (name === 'unwatch') return inTurn(() => transaction.reset());
    if (isSubscription) return alone(() => this.#changeSubscriptions(command, args));
    const local = LOCAL.get(name);
    if (local) return { run: () => local(args, client, this.shared), isAlone: local !== ping };
    if (timeoutPlace({ command, args }) !== undefined) return alone(() => this.#block(command, args));
    if (!dispatcher.handlers.has(name)) return undefined;
    return alone(() => ask([command.spelling, ...args], (call) => dispatcher.submit(call), 'frame'));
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
      // It took nothing, so a client that sees the connection close may ask again elsewhere.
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
    Object.assign(this.client, { name: '', protocol: 2, signedOutAt: clock() });
    if (this.shared.authenticate) this.client.credential = undefined;
    return RESET;
  }

  /** Ends a blocking command, now or when one comes, so that it takes nothing for a client that has gone. */
  stopBlocking(): void {
    this.#mayBlock = false;
    this.#blocking?.abort();
  }

  /** Lets go of what the connection holds on the nodes. */
  release(): void {
    this.transaction.reset();
    this.#unsubscribe();
  }
}
