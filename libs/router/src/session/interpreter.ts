import { type Argument, type Command, Frame, OK } from '@slotwise/resp';
import { timeoutPlace } from '../commands/blocking.ts';
import type { Dispatcher } from '../commands/dispatcher.ts';
import { SUBSCRIPTION_COMMANDS } from '../commands/subscriptions.ts';
import { ask, type Sender } from '../connections/call.ts';
import { clock } from '../clock.ts';
import { selectedBy } from '../databases.ts';
import { auth, client, hello, notSignedIn } from './client-commands.ts';
import { type ClientState, FIRST_CONTEXT, type LocalCommand, type SharedState } from './session-state.ts';
import { config, info, ping, scan } from './server-commands.ts';
import { SessionSubscriptions } from './session-subscriptions.ts';
import { SessionTransaction } from './session-transaction.ts';

const LOCAL = new Map<string, LocalCommand>(Object.entries({ auth, client, config, hello, info, ping, scan }));
const NO_REPLY = new Frame('');
const RESET = new Frame('+RESET\r\n');

/** The work for one request. `run` returns the reply, or a promise of it. */
export interface Step {
  run(): unknown;
  /** Whether it must wait for every earlier command, and every later one for it. */
  isBarrier: boolean;
  /** The size of the earlier requests that it sends, as EXEC does. */
  queuedBytes?: number;
  isSubscription?: boolean;
}

const pipelined = (run: () => unknown): Step => ({ run, isBarrier: false });
const barrier = (run: () => unknown): Step => ({ run, isBarrier: true });
const rejection = (error: Error): Step => pipelined(() => Promise.reject(error));

const ALLOWED_WHILE_LISTENING = '(P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET';
const onlyListeningError = (name: string) =>
  new Error(`Can't execute '${name}': only ${ALLOWED_WHILE_LISTENING} are allowed in this context`);

interface Connection {
  sender: Sender;
  /** Writes a message that answers no request. */
  push(frame: Frame): void;
  /** Takes no more requests. */
  finish(): void;
}

/** Holds the state that Redis keeps for a connection, and decides by it what each command means. */
export class Interpreter {
  readonly transaction = new SessionTransaction((db) => this.#dispatcherOf(db));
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

  #dispatcherOf(db: number): Dispatcher {
    const { context } = this.client;
    return this.shared.engine.dispatcherFor(db === context.db ? context : { ...context, db });
  }

  get isSubscribed(): boolean {
    return this.#subscriptions !== undefined;
  }

  /** In RESP2 a subscriber can run only a few commands. */
  get #isOnlyListening(): boolean {
    return this.isSubscribed && this.client.context.protocol === 2;
  }

  /** Whether a data command may go straight to the dispatcher. */
  get isOrdinary(): boolean {
    return this.client.credential !== undefined && !this.transaction.isOpen && !this.#isOnlyListening;
  }

  /** Returns the step that runs a command, or undefined if the command only needs routing. A SUBSCRIBE calls `onEnd`. */
  interpret(command: Command, args: Argument[], size: number, onEnd?: () => void): Step | undefined {
    const { name } = command;
    const { client, transaction } = this;
    if (name === 'quit') return barrier(() => (this.connection.finish(), OK));
    if (name === 'reset') return barrier(() => this.#reset());
    if (name === 'select') return barrier(() => this.#select(command, args));
    if (client.credential === undefined && name !== 'auth' && name !== 'hello') return rejection(notSignedIn());
    const isSubscription = SUBSCRIPTION_COMMANDS.includes(name);
    if (this.#isOnlyListening && !isSubscription)
      return name === 'ping' ? pipelined(() => ['pong', args[0] ?? '']) : rejection(onlyListeningError(name));
    if (name === 'multi') return pipelined(() => transaction.begin(client.context.db));
    if (name === 'discard') return pipelined(() => transaction.discard());
    if (name === 'exec') {
      // A watched transaction travels on its own connection, where nothing else keeps it in order.
      const isBarrier = transaction.isWatching || transaction.hasSelect;
      return { run: () => this.#exec(), isBarrier, queuedBytes: transaction.queuedBytes };
    }
    if (transaction.isOpen) return pipelined(() => transaction.queue(command, args, size));
    if (name === 'watch') return barrier(() => transaction.watch(this.dispatcher, args));
    if (name === 'unwatch') return pipelined(() => transaction.reset());
    if (isSubscription)
      return { ...barrier(() => this.#changeSubscriptions(command, args).finally(onEnd)), isSubscription };
    const local = LOCAL.get(name);
    if (local) return { run: () => local(args, client, this.shared), isBarrier: local !== ping };
    if (timeoutPlace({ command, args }) !== undefined) return barrier(() => this.#block(command, args));
    const { dispatcher } = this;
    const subscribed = this.shared.pendingSubscriptions.awaitedBy(command, args);
    if (!subscribed && !dispatcher.handlers.has(name)) return undefined;
    const send = () => ask([command.spelling, ...args], (call) => dispatcher.submit(call), 'frame');
    return barrier(subscribed ? () => subscribed.then(send) : send);
  }

  /** Libraries go on after a refused SELECT, and would write into the wrong database. So the connection ends instead. */
  async #select(command: Command, args: Argument[]): Promise<Frame> {
    const { client, transaction } = this;
    try {
      if (client.credential === undefined) throw notSignedIn();
      if (this.#isOnlyListening) throw onlyListeningError(command.name);
      const db = selectedBy(args);
      await this.shared.engine.requireDatabase(db);
      if (transaction.isOpen) return transaction.queueSelect(db);
      client.context = { ...client.context, db };
      return OK;
    } catch (error) {
      transaction.fail();
      if (args.length > 0 && String(args) !== String(client.context.db)) this.connection.finish();
      throw error;
    }
  }

  /** A transaction's SELECT takes effect only if it runs. If it fails, the connection ends as after a refused SELECT. */
  #exec(): Promise<unknown> {
    const { client, transaction, connection } = this;
    const { lastDb: db } = transaction;
    const reply = transaction.exec(connection.sender);
    if (db === client.context.db) return reply;
    return reply.then(
      (replies) => {
        if (Array.isArray(replies)) client.context = { ...client.context, db };
        return replies;
      },
      (error: Error) => (connection.finish(), Promise.reject(error)),
    );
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
