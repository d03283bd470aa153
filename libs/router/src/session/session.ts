import {
  encodeError,
  encodeValue,
  Frame,
  MAX_FRAME_BYTES,
  ProtocolError,
  releaseRequest,
  RequestReader,
} from '@slotwise/resp';
import { type Dispatcher, isPlain } from '../commands/dispatcher.ts';
import { Call, type Sender } from '../connections/call.ts';
import type { Flushable } from '../connections/write-scheduler.ts';
import type { ClientError } from '../errors.ts';
import type { ClientState, SharedState } from './session-state.ts';
import { encodeFailure } from './error-reply.ts';
import { Interpreter, type Step } from './interpreter.ts';
import { ReadAhead, type Request } from './read-ahead.ts';
import { ReplyQueue } from './reply-queue.ts';

const LIMITS = { bytes: MAX_FRAME_BYTES, words: 1 << 20 };
const LIMITS_BEFORE_SIGN_IN = { bytes: 16 << 10, words: 10 };
/** No more of a client's commands start while it has this much to read. Its socket is paused when we have as much. */
const BACKLOG_BYTES = 1 << 20;
/** Messages cannot be held back, so a subscriber that is this far behind is closed, as Redis does by default. */
const SUBSCRIBER_BACKLOG_BYTES = 32 << 20;

/** A session's link to its client. Its owner calls the session's `receive`, `endInput` and `flush`. */
export interface Transport {
  /** Writes a latin1 string, or a Buffer that the caller may then reuse. Does nothing once the client has gone. */
  write(bytes: string | Buffer): void;
  /** Returns how many written bytes the client has not read yet. */
  backlog(): number;
  setPaused(isPaused: boolean): void;
  /** Closes after all that was written. */
  end(): void;
  destroy(): void;
}

export interface SessionOwner extends SharedState {
  /** Is told by how much a session's buffered bytes have changed. */
  addBufferedBytes(change: number): void;
  /** Calls back within a few milliseconds. */
  afterDelay(callback: () => void): void;
  forget(session: Session): void;
}

/** Gives one client connection the behaviour of one Redis: it starts requests in order and writes their replies in order. */
export class Session implements Flushable, Sender {
  hasLeft = false;
  bufferedBytes = 0;
  readonly #reader = new RequestReader(LIMITS_BEFORE_SIGN_IN);
  readonly #replies: ReplyQueue;
  readonly #interpreter: Interpreter;
  /** A step that must run alone, from when it is read until it has ended. */
  #barrier: Step | undefined;
  #barrierBytes = 0;
  readonly #readAhead = new ReadAhead();
  /** `ending`: the client sends no more. `draining`: an open MULTI may end. `finishing`: only replies are awaited. */
  #state: 'open' | 'ending' | 'draining' | 'finishing' | 'closed' = 'open';
  #backlog = 0;
  #isPaused = false;
  #isDue = false;
  #isLate = false;

  constructor(
    private readonly owner: SessionOwner,
    readonly client: ClientState,
    private readonly transport: Transport,
  ) {
    this.#replies = new ReplyQueue(transport);
    this.#interpreter = new Interpreter(owner, client, {
      sender: this,
      push: (frame) => this.#push(frame),
      finish: () => this.finish(),
    });
  }

  get isClosed(): boolean {
    return this.#state === 'closed';
  }

  /** Takes bytes from the client. The caller may reuse the chunk afterwards. */
  receive(chunk: Buffer): void {
    if (!this.#takesRequests) return;
    this.#reader.push(chunk, chunk.length);
    this.#advance();
    this.#reader.keep();
  }

  /** Is called when the client has closed or half-closed its connection. As in Redis, what it sent still runs. */
  endInput(): void {
    this.hasLeft = true;
    this.#windDown(this.#state === 'draining' ? 'finishing' : 'ending');
  }

  /** Closes once the commands that have started are answered, and an open MULTI has ended. The others never run. */
  drain(): void {
    this.#windDown('draining');
  }

  /** As `drain`, but an open MULTI is discarded. */
  finish(): void {
    this.#windDown('finishing');
  }

  #windDown(state: 'ending' | 'draining' | 'finishing'): void {
    if (this.#state === 'open' || (state === 'finishing' && this.#state !== 'closed')) this.#state = state;
    this.#interpreter.stopBlocking();
    this.#flushSoon();
  }

  /** Closes at once and frees its memory. The client is told why, unless that would pass for the reply to a command. */
  abort(reason: string): void {
    if (this.#state === 'closed') return;
    this.#write();
    const canTell = this.#replies.isIdle && this.#backlog === 0;
    if (canTell) this.transport.write(encodeError(`ERR ${reason}`));
    else this.transport.destroy();
    this.#close();
  }

  get #takesRequests(): boolean {
    const state = this.#state;
    return state === 'open' || state === 'ending' || (state === 'draining' && this.#interpreter.transaction.isOpen);
  }

  /** Writes the replies that are ready, and starts the requests that were waiting for room. */
  flush(): void {
    this.#isDue = false;
    if (this.#state === 'closed') return;
    this.#write();
    this.#advance();
  }

  #flushSoon(): void {
    if (this.#isDue) return;
    this.#isDue = true;
    this.owner.engine.scheduler.flushSoon(this);
  }

  /** Schedules a flush, so that replies that are ready do not wait long for a slow one in their batch. */
  #flushLate(): void {
    this.#isLate = true;
    this.owner.afterDelay(this.#onLate);
  }

  readonly #onLate = (): void => {
    this.#isLate = false;
    this.flush();
  };

  #write(): void {
    this.#replies.write();
    this.#backlog = this.transport.backlog();
  }

  #advance(): void {
    const reader = this.#reader;
    const replies = this.#replies;
    let needsMoreInput = false;
    reader.limits = this.client.credential === undefined ? LIMITS_BEFORE_SIGN_IN : LIMITS;
    try {
      while (this.#takesRequests && !this.#barrier && !replies.isFull && this.#backlog < BACKLOG_BYTES) {
        if (!this.#readAhead.isEmpty) this.#start(this.#readAhead.shift());
        else if ((needsMoreInput = !reader.next())) break;
        else if (this.#mayForward) this.#forward(this.#interpreter.dispatcher);
        else this.#start(this.#takeRequest());
      }
      if (this.#barrier?.isSubscription) this.#readAhead.fill(reader, () => this.#takeRequest());
    } catch (error) {
      if (!(error instanceof ProtocolError)) throw error;
      this.#answer(replies.reserve(0), encodeError(`ERR Protocol error: ${error.message}`));
      this.finish();
    }
    replies.endBatch();
    if (replies.isIdle && this.#barrier && this.#takesRequests) this.#run(this.#barrier, this.#barrierBytes);
    if (replies.isIdle && (!this.#takesRequests || (needsMoreInput && this.#state === 'ending'))) {
      this.#write();
      return this.#close();
    }
    // A client that is not reading may be writing a whole pipeline first, and pausing it would be a deadlock.
    const shouldPause = replies.isFull && this.#backlog < BACKLOG_BYTES && reader.unreadBytes > BACKLOG_BYTES;
    if (shouldPause !== this.#isPaused) this.transport.setPaused((this.#isPaused = shouldPause));
    const taken = (this.#barrier ? this.#barrierBytes : 0) + this.#readAhead.bytes;
    const unstarted = reader.unreadBytes + taken + this.#interpreter.transaction.queuedBytes;
    this.#setBufferedBytes(unstarted + replies.bufferedBytes + this.#backlog);
  }

  get #mayForward(): boolean {
    const { command, canForward } = this.#reader;
    return (
      this.#interpreter.isOrdinary &&
      canForward &&
      isPlain(command) &&
      !this.owner.pendingSubscriptions.mayHold(command)
    );
  }

  #takeRequest(): Request {
    const { command, size } = this.#reader;
    const args = this.#reader.args();
    const isSignedIn = this.client.credential !== undefined;
    return { command, args, size, onEnd: isSignedIn ? this.owner.pendingSubscriptions.add(command, args) : undefined };
  }

  #start({ command, args, size, onEnd }: Request): void {
    const interpreter = this.#interpreter;
    const step = interpreter.interpret(command, args, size, onEnd);
    if (step?.isBarrier) [this.#barrier, this.#barrierBytes] = [step, size];
    else if (step) this.#run(step, size);
    else {
      const call = new Call(command, args, 'frame', this.#resolve, this.#reject, this.#replies.reserve(size));
      call.sender = this;
      interpreter.dispatcher.submit(call);
    }
  }

  #forward(dispatcher: Dispatcher): void {
    const { command, size, firstArgument, encoded } = this.#reader;
    const resolve = typeof encoded === 'string' ? this.#passOn : this.#passOnAndRelease(encoded);
    const call = new Call(command, [firstArgument], 'frame', resolve, this.#reject, this.#replies.reserve(size));
    call.encoded = encoded;
    call.sender = this;
    dispatcher.submit(call);
  }

  readonly #passOn = (reply: unknown, place: number): void =>
    this.#answer(place, reply instanceof Frame ? reply.encoded : (reply as Buffer));

  /**
   * Returns a long request's buffer to the pool with its reply. After a failure it may still be queued, so it is not.
   */
  #passOnAndRelease(request: Buffer) {
    return (reply: unknown, place: number) => {
      releaseRequest(request);
      this.#passOn(reply, place);
    };
  }

  #run(step: Step, size: number): void {
    const place = this.#replies.reserve(size + (step.queuedBytes ?? 0));
    const settle = <T>(answer: (outcome: T, place: number) => void, outcome: T) => {
      if (step.isBarrier) this.#barrier = undefined;
      // A WATCH may have begun after the session closed.
      if (this.#state === 'closed') this.#interpreter.release();
      answer(outcome, place);
    };
    try {
      const reply = step.run();
      if (!(reply instanceof Promise)) return settle(this.#resolve, reply);
      reply.then(
        (value) => settle(this.#resolve, value),
        (error: Error) => settle(this.#reject, error),
      );
    } catch (error) {
      settle(this.#reject, error as Error);
    }
  }

  readonly #resolve = (reply: unknown, place: number): void =>
    this.#answer(place, reply instanceof Frame ? reply.encoded : this.#encode(reply));

  readonly #reject = (error: Error, place: number): void => {
    // Once a command of a client that has left is dropped, those after it must not start.
    if (this.hasLeft && (error as ClientError).code === 'closed') this.finish();
    this.#answer(place, encodeFailure(error));
  };

  #encode(value: unknown): string {
    try {
      const encoded = encodeValue(value, this.client.context.protocol);
      if (encoded.length <= MAX_FRAME_BYTES) return encoded;
    } catch (error) {
      if (!(error instanceof RangeError)) return encodeFailure(error as Error);
    }
    return encodeError(`ERR limit-exceeded: the reply is over the limit of ${MAX_FRAME_BYTES} bytes`);
  }

  #answer(place: number, reply: string | Buffer): void {
    if (this.#state === 'closed') return this.#countOff(place);
    // Like Redis, answer the requests of one read in one write, which costs both sides less than a write for each node.
    if (this.#replies.fill(place, reply)) this.#flushSoon();
    else if (!this.#isLate) this.#flushLate();
  }

  /** Notes that a call of this closed session takes no memory any more. */
  #countOff(place: number): void {
    this.#replies.fill(place, '');
    this.#setBufferedBytes(Math.min(this.bufferedBytes, this.#replies.bufferedBytes));
  }

  #push({ encoded }: Frame): void {
    if (this.#state === 'closed') return;
    if (this.#backlog > SUBSCRIBER_BACKLOG_BYTES) return this.abort('this subscriber is too far behind');
    this.#replies.append(encoded);
    this.#flushSoon();
  }

  #setBufferedBytes(bufferedBytes: number): void {
    const change = bufferedBytes - this.bufferedBytes;
    this.bufferedBytes = bufferedBytes;
    if (change !== 0) this.owner.addBufferedBytes(change);
  }

  #close(): void {
    this.#state = 'closed';
    this.hasLeft = true;
    this.#interpreter.stopBlocking();
    this.#interpreter.release();
    this.#reader.clear();
    this.#barrier = undefined;
    this.#setBufferedBytes(0);
    this.transport.end();
    this.owner.forget(this);
    if (this.#replies.isIdle) return;
    this.#replies.discardReplies();
    // What a node has been sent stays in memory until it answers. A node that works does so before this is counted.
    this.owner.afterDelay(() => {
      this.#interpreter.dispatcher.router.dropAbandonedCalls();
      this.#setBufferedBytes(this.#replies.bufferedBytes);
    });
  }
}
