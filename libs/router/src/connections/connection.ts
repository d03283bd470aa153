import { isIP, connect as connectTcp, type Socket } from 'node:net';
import { connect as connectTls } from 'node:tls';
import type { MapNode } from '@slotwise/protocol/wire';
import {
  type Argument,
  createFrameReader,
  ReplyDecoder,
  type Frame,
  type FrameSink,
  INBOX,
  MAX_FRAME_BYTES,
  type ReplySink,
  RequestWriter,
  SocketWriter,
} from '@slotwise/resp';
import { ClientError, closedError } from '../errors.ts';
import { ask, attach, type Call } from './call.ts';
import { callError, noReplyError, withCallDetails } from './call-errors.ts';
import { handshake, type Identity, userOf } from './handshake.ts';
import { clock } from '../clock.ts';
import type { Flushable, Timed, WriteScheduler } from './write-scheduler.ts';

const KEEP_ALIVE_MS = 30_000;
/** Once another server has taken over its node, a server that is silent for this long is not waited for. */
const REPLACED_SILENCE_MS = 500;

function dial(
  { host, port, tls }: MapNode,
  { settings }: WriteScheduler,
  callback: (length: number) => boolean,
): Socket {
  const options = { host, port, onread: { buffer: INBOX, callback } };
  const socket = tls
    ? connectTls({ servername: isIP(host) ? undefined : host, ...settings.tls, ...options })
    : connectTcp(options);
  return socket.setNoDelay(true).setKeepAlive(true, KEEP_ALIVE_MS);
}

/**
 * One socket, signed in as one user for life. It never reconnects and never sends a call twice. Its queue runs from
 * `#head` to `#tail`; the calls from `#unsent` on leave at the end of this turn.
 */
export class Connection implements ReplySink, FrameSink, Flushable, Timed {
  readonly node: MapNode;
  readonly user: string;
  /** Resolves once the connection may be used. It is closed if this rejects. */
  readonly opened: Promise<void>;
  readonly closed: Promise<Error>;
  isOpen = false;
  /** Why it closed, or undefined while it has not. */
  cause: Error | undefined;
  /** How long a call may wait for its reply, and how long the server may stay silent while calls are unanswered. */
  timeoutMs: number;
  /** The server's name for this connection, if it gave one. */
  protected clientId: string | undefined;
  protected wasOpen = false;
  protected size = 0;
  protected quietSince = clock();
  /** Whether the server has sent anything since the last check of deadlines. */
  protected hasReceived = false;
  #head: Call | undefined;
  #tail: Call | undefined;
  #lastSent: Call | undefined;
  #unsent: Call | undefined;
  #onClosed!: (cause: Error) => void;
  readonly #socket: Socket;
  readonly #output: SocketWriter;
  readonly #writer: RequestWriter;
  #writtenWhenHeard = 0;
  readonly #decoder: ReplyDecoder;

  constructor(
    protected readonly scheduler: WriteScheduler,
    identity: Identity,
  ) {
    this.node = identity.node;
    this.user = userOf(identity, scheduler.maps);
    this.timeoutMs = scheduler.settings.connectTimeout;
    this.closed = new Promise((resolve) => (this.#onClosed = resolve));
    this.#decoder = new ReplyDecoder(this, scheduler.settings.stringNumbers);
    const read = identity.context.protocol ? createFrameReader(this) : this.#decoder.write.bind(this.#decoder);
    const onRead = (length: number) => {
      this.hasReceived = true;
      this.#writtenWhenHeard = this.#output.total;
      try {
        read(INBOX, length);
      } catch (error) {
        this.close(error as Error);
      }
      return true;
    };
    this.#socket = dial(this.node, scheduler, onRead)
      .on('error', (error: NodeJS.ErrnoException) => this.close(error.message ? error : new Error(error.code)))
      .on('end', () => this.onEnd());
    this.#output = new SocketWriter(this.#socket);
    this.#writer = new RequestWriter(this.#output);
    scheduler.timed.add(this);
    this.opened = this.#open(identity);
  }

  async #open(identity: Identity): Promise<void> {
    try {
      this.clientId = await handshake(this.ask, identity, this.scheduler.maps, this.scheduler.settings.name);
      await this.prepare();
    } catch (error) {
      this.close(error as Error);
    }
    if (this.cause) throw this.cause;
    this.isOpen = this.wasOpen = true;
    this.timeoutMs = this.scheduler.settings.commandTimeout;
    this.onOpen();
  }

  protected onOpen(): void {}

  /** Lets a subclass do more between the handshake and the first use. */
  protected prepare(): Promise<unknown> | void {}

  get isIdle(): boolean {
    return this.#head === undefined;
  }

  get hasUnansweredCalls(): boolean {
    return this.#head !== this.#unsent;
  }

  /** How much has been written since the server last sent anything. */
  protected get bytesSinceHeard(): number {
    return this.#output.total - this.#writtenWhenHeard;
  }

  /** The first of the calls that leave at the end of this turn. */
  protected get unsent(): Call | undefined {
    return this.#unsent;
  }

  /** Runs a command on this very connection, with no redirect. */
  readonly ask = <T>(...words: [string, ...Argument[]]): Promise<T> => ask<T>(words, (call) => this.send(attach(call)));

  send(call: Call): void {
    if (this.cause) return call.fail(this.cause);
    for (const part of call.extras?.prelude ?? []) {
      part.settled = false;
      this.enqueue(part);
    }
    this.enqueue(call);
  }

  protected enqueue(call: Call): void {
    if (this.#tail === undefined) this.#head = call;
    else this.#tail.next = call;
    this.#tail = call;
    this.size++;
    if (this.#unsent !== undefined) return;
    this.#unsent = call;
    this.scheduler.flushSoon(this);
  }

  /** Puts a call before those that have not left yet. */
  protected prepend(call: Call): void {
    if (this.#unsent === undefined) return this.enqueue(call);
    call.next = this.#unsent;
    if (this.#lastSent === undefined) this.#head = call;
    else this.#lastSent.next = call;
    this.#unsent = call;
    this.size++;
  }

  /** Writes a call at once, on a connection that is about to close without reading the reply. */
  protected sendLast(call: Call): void {
    this.#writer.write(call);
  }

  flush(now: number): void {
    const first = this.#unsent;
    if (first === undefined) return;
    if (first === this.#head) this.quietSince = now;
    for (let call: Call | undefined = first; call !== undefined; call = call.next) call.since ||= now;
    this.#unsent = undefined;
    this.#lastSent = this.#tail;
    this.#writer.write(first);
  }

  /** Takes back the calls that have not left yet. */
  protected recall(): Call[] {
    const calls = unlink(this.#unsent);
    this.size -= calls.length;
    this.#unsent = undefined;
    this.#tail = this.#lastSent;
    if (this.#tail) this.#tail.next = undefined;
    else this.#head = undefined;
    return calls;
  }

  protected shift(): Call {
    const call = this.#head;
    if (call === undefined || call === this.#unsent) throw new Error('the server sent a reply that nothing asked for');
    this.#head = call.next;
    call.next = undefined;
    this.size--;
    if (call === this.#lastSent) this.#lastSent = undefined;
    if (call === this.#tail) this.#tail = undefined;
    return call;
  }

  wantsBuffers(): boolean {
    return this.#head !== undefined && this.#head.form !== 'text';
  }

  /** Errors are always decoded, since they may call for a redirect. */
  frame(frame: Frame, isError: boolean): void {
    if (!isError && this.#head?.form === 'frame') return this.reply(frame);
    this.#decoder.write(Buffer.from(frame.encoded, 'latin1'), frame.encoded.length);
  }

  /** Passes a long reply on without copying it. Only a session's forwarded call can take that. */
  longFrame(bytes: Buffer): boolean {
    if (this.#head?.encoded === undefined) return false;
    this.reply(bytes);
    return true;
  }

  oversizedFrame(): void {
    const what = `ran, but its reply is over the limit of ${MAX_FRAME_BYTES} bytes`;
    this.errorReply(callError('limit-exceeded', this.#head!, this.node, what));
  }

  reply(value: unknown): void {
    this.shift().succeed(value);
  }

  errorReply(error: Error): void {
    const call = this.shift();
    call.fail(withCallDetails(error, call, this.node));
  }

  pushed(message: unknown[]): void {
    throw new Error(`the server pushed an unexpected ${String(message[0])}`);
  }

  checkDeadlines(now: number, soon: number): void {
    if (this.hasReceived || this.#head === this.#unsent) this.quietSince = now;
    this.hasReceived = false;
    const why = `the node was silent for ${this.timeoutMs} ms`;
    // A late call keeps its place in the queue, so that its reply cannot reach another caller.
    for (let call = this.#head; this.isOpen && call !== undefined && call !== this.#unsent; call = call.next) {
      if (call.settled || soon - call.since < this.timeoutMs) continue;
      call.fail(noReplyError('timeout', call, this.node, `it timed out after ${this.timeoutMs} ms`));
      this.onTimeout?.(call);
    }
    if (now - this.quietSince >= this.timeoutMs) this.close(new Error(why));
    if (now - this.quietSince >= REPLACED_SILENCE_MS && this.isReplaced) {
      this.close(new Error('the server is silent, and another has taken over the node'));
    }
  }

  /** Is called for a call that has timed out, and that the server may still run. */
  protected onTimeout?(call: Call): void;

  /** Whether the newest map gives the node another server, as after a failover. */
  get isReplaced(): boolean {
    const { id, runId, host, port } = this.node;
    const node = this.scheduler.maps.topology.node(id);
    return node !== undefined && node.runId !== runId && (node.host !== host || node.port !== port);
  }

  protected halfClose(): void {
    this.#socket.end();
  }

  /** Makes the kernel drop what it has not delivered, which a plain close would go on sending. Node cannot reset TLS. */
  protected reset(): void {
    if (!this.node.tls && !this.#socket.writableEnded) this.#socket.resetAndDestroy();
  }

  protected onEnd(): void {
    this.close(new Error('the server closed the connection'));
  }

  close(cause: Error = closedError()): void {
    if (this.cause) return;
    this.cause = cause;
    this.isOpen = false;
    this.scheduler.timed.delete(this);
    const unsent = this.recall();
    const sent = unlink(this.#head);
    this.#head = this.#tail = this.#lastSent = undefined;
    this.size = 0;
    this.abandon(sent, unsent, cause);
    this.#socket.destroy();
    this.#onClosed(cause);
  }

  protected abandon(sent: Call[], unsent: Call[], cause: Error): void {
    for (const call of sent) {
      call.fail(call.extras?.attached ? cause : noReplyError('connection-lost', call, this.node, cause.message, cause));
    }
    this.failUnsent(unsent, cause);
  }

  protected failUnsent(unsent: Call[], cause: Error): void {
    for (const call of unsent) {
      const isBare = call.extras?.attached || cause instanceof ClientError;
      call.fail(
        isBare ? cause : callError('connection-lost', call, this.node, `was not sent: ${cause.message}`, cause),
      );
    }
  }
}

function unlink(first: Call | undefined): Call[] {
  const calls: Call[] = [];
  for (let call = first; call !== undefined; call = call.next) calls.push(call);
  for (const call of calls) call.next = undefined;
  return calls;
}
