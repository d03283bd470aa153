import { type MapNode, POSITION_COUNT_FIELD, POSITION_KEY, REPLICATION_CHANNEL } from '@slotwise/protocol/wire';
import { commandNamed } from '@slotwise/resp';
import { ignore } from '../errors.ts';
import { Call } from './call.ts';
import { callError } from './call-errors.ts';
import { clock } from '../clock.ts';
import type { WriteScheduler } from './write-scheduler.ts';

/** A WAIT holds up every later command on its connection, so it is short, and is repeated. */
const WAIT_MS = 50;
/** A switchover may close the connection just before its map arrives. */
const MAP_GRACE_MS = 250;
const MAP_POLL_MS = 5;

type Words = [name: string, ...args: string[]];

const COUNT: Words = ['hincrby', POSITION_KEY, POSITION_COUNT_FIELD, '1'];
/** A full server refuses HINCRBY, though it runs writes such as LPOP and DEL. */
const COUNT_WHEN_FULL: Words = ['eval', `#!lua flags=allow-oom\nreturn redis.call('${COUNT.join("', '")}')`, '0'];
/** These lack the `readonly` flag, but leave nothing that a failover could lose. */
const STORE_NOTHING = new Set(['publish', 'spublish', 'script', 'watch', 'multi']);

/** The cause of the error of a write that the primary answered and no replica confirmed. */
export const UNCONFIRMED = new Error('No replica confirmed the write.');

const mayStore = ({ command }: Call) => !command.readOnly && !STORE_NOTHING.has(command.name);

function isWrite(call: Call): boolean {
  if (call.extras === undefined) return mayStore(call);
  return !call.extras.attached && (call.extras.prelude?.some(mayStore) ?? mayStore(call));
}

/** Whether a node's writes must be followed by a count, or by a wait for a replica. */
export const holdsWrites = (node: MapNode): boolean => node.countWrites === true || node.waitForReplica === true;

/** What a ReplicaWait needs of its connection. */
interface WaitingConnection {
  readonly node: MapNode;
  readonly cause: Error | undefined;
  readonly timeoutMs: number;
  send(call: Call): void;
  flush(now: number): void;
  /** Is called after held replies have been released. */
  afterWait(): void;
}

/**
 * Holds back the replies to one connection's writes until they have been counted in the node's position and, where the
 * map asks for it, a replica has them. A batch with a write is followed by the count, PUBLISH and WAIT, unless those
 * are still unanswered. WAIT covers only the replication offset of its own connection's last write. The PUBLISH moves
 * that offset to the end of the stream even if the count is refused, so that WAIT also covers a BLPOP that another
 * client served, and the earlier write that made one of ours a no-op.
 */
export class ReplicaWait {
  /** Whether a WAIT has timed out. The map may then be out of date, so the engine polls the nodes for a newer one. */
  isStalled = false;
  /** The calls that have been answered, from the oldest unconfirmed write on, and their replies. */
  #calls: Call[] = [];
  #replies: unknown[] = [];
  #isWaitPending = false;
  /** Whether a write has been sent since the last WAIT. */
  #isWaitDue: boolean;
  /** Whether the last count was refused for lack of memory. */
  #isFull = false;

  constructor(
    private readonly scheduler: WriteScheduler,
    readonly connection: WaitingConnection,
    hasUnansweredCalls: boolean,
  ) {
    this.#isWaitDue = hasUnansweredCalls;
  }

  get isHolding(): boolean {
    return this.#calls.length > 0;
  }

  get isIdle(): boolean {
    return !this.isHolding && !this.#isWaitPending && !this.#isWaitDue;
  }

  get #nodeNow(): MapNode | undefined {
    return this.scheduler.maps.topology.node(this.connection.node.id);
  }

  /** Whether the newest map has the same server, and lets its writes go without a replica. */
  get #isSwitchedOff(): boolean {
    const node = this.#nodeNow;
    return node?.runId === this.connection.node.runId && !node.waitForReplica;
  }

  /** Appends the count, PUBLISH and WAIT to a batch that is about to be sent, if they are due. */
  appendWait(batch: Call | undefined): void {
    for (let call = batch; call !== undefined && !this.#isWaitDue; call = call.next) this.#isWaitDue = isWrite(call);
    if (!this.#isWaitDue || this.#isWaitPending || this.connection.cause) return;
    this.#isWaitDue = false;
    this.#isWaitPending = true;
    // If the map no longer asks for a replica, WAIT 0 still shows that the server is the primary.
    const needed = this.#isSwitchedOff ? 0 : 1;
    let isPublished = false;
    const onCount = (count: unknown) => this.#onWaitEnd(isPublished, Number(count) >= needed);
    const onError = () => this.#onWaitEnd(false, false);
    const count = this.#isFull ? COUNT_WHEN_FULL : COUNT;
    this.#isFull = false;
    this.#send(count, ignore, ({ message }) => (this.#isFull = count === COUNT && message.startsWith('OOM ')));
    this.#send(['publish', REPLICATION_CHANNEL, ''], () => (isPublished = true), ignore);
    this.#send(['wait', String(needed), String(WAIT_MS)], onCount, onError);
  }

  #send([name, ...args]: Words, resolve: (reply: unknown) => void, reject: (error: Error) => void): void {
    const call = new Call(commandNamed(name), args, 'text', resolve, reject);
    call.extras = { attached: true, isBookkeeping: true };
    this.connection.send(call);
  }

  /** Takes a reply or an error. What comes after a held write is held too, so that calls settle in their order. */
  take(call: Call, reply: unknown): void {
    if (this.isHolding ? call.extras?.attached : !isWrite(call)) return settle(call, reply);
    // The time for which a call was meant to block does not count against its wait.
    if (this.connection.timeoutMs > this.scheduler.settings.commandTimeout) call.since = clock();
    this.#calls.push(call);
    this.#replies.push(reply);
  }

  #onWaitEnd(hasRun: boolean, isConfirmed: boolean): void {
    this.#isWaitPending = false;
    if (this.connection.cause) return;
    if (!hasRun || !isConfirmed) this.#onUnconfirmed();
    else if (!this.#isFull) this.#release();
    // A server that refuses these commands is asked again at the next check of deadlines, and not in a tight loop.
    this.#isWaitDue ||= hasRun && this.isHolding;
    if (this.#isWaitDue) this.scheduler.flushSoon(this.connection);
  }

  #onUnconfirmed(): void {
    this.#settleIfReplaced();
    this.#failOrRelease(() => undefined);
    if (this.isStalled || !this.isHolding) return;
    this.isStalled = true;
    this.scheduler.onStalledWait();
  }

  checkDeadlines(soon: number): void {
    if (!this.isHolding) return;
    const { commandTimeout } = this.scheduler.settings;
    const late = `no replica confirmed it within ${commandTimeout} ms`;
    this.#failOrRelease((call) => (soon - call.since >= commandTimeout ? late : undefined));
    this.#settleIfReplaced();
    if (!this.isHolding) return this.connection.afterWait();
    if (this.#isWaitPending) return;
    this.#isWaitDue = true;
    this.scheduler.flushSoon(this.connection);
  }

  /**
   * Settles the held calls of a closed connection. Unless the whole client has closed, it first waits for a new map.
   */
  abandon(cause: Error, isFinal: boolean): void {
    if (!this.isHolding) return;
    const giveUpAt = isFinal ? 0 : clock() + MAP_GRACE_MS;
    const check = () => {
      this.#settleIfReplaced();
      if (this.isHolding && clock() < giveUpAt) return void setTimeout(check, MAP_POLL_MS);
      this.#failOrRelease(() => `the connection ended before a replica confirmed it: ${cause.message}`);
      this.connection.afterWait();
    };
    if (isFinal) check();
    else setTimeout(check, 0);
  }

  /** After a switchover the new primary has every write that the former one answered. After a failover it may not. */
  #settleIfReplaced(): void {
    const { runId } = this.connection.node;
    const node = this.#nodeNow;
    if (!node || node.runId === runId) return;
    if (node.switchedFrom === runId) this.#release();
    else this.#failOrRelease(() => 'the node got another server before a replica confirmed it');
  }

  #release(): void {
    const [calls, replies] = this.#takeAll();
    this.isStalled = false;
    for (let i = 0; i < calls.length; i++) settle(calls[i]!, replies[i]);
  }

  /** Fails each write for which there is a reason, and releases the reads that follow no held write to their slots. */
  #failOrRelease(reasonToFail: (write: Call) => string | undefined): void {
    const [calls, replies] = this.#takeAll();
    const written = new Set<number>();
    for (const [index, call] of calls.entries()) {
      const reply = replies[index];
      const needsReplica = isWrite(call) && !(reply instanceof Error);
      const reason = needsReplica ? reasonToFail(call) : undefined;
      if (reason) {
        const what = `ran on the primary, outcome unknown (a failover may undo it): ${reason}`;
        call.fail(callError('outcome-unknown', call, this.connection.node, what, UNCONFIRMED));
      } else if (needsReplica || call.slots.some((slot) => written.has(slot))) {
        for (const slot of call.slots) written.add(slot);
        this.#calls.push(call);
        this.#replies.push(reply);
      } else settle(call, reply);
    }
    this.isStalled &&= this.isHolding;
  }

  #takeAll(): [Call[], unknown[]] {
    const all: [Call[], unknown[]] = [this.#calls, this.#replies];
    this.#calls = [];
    this.#replies = [];
    return all;
  }
}

function settle(call: Call, reply: unknown): void {
  if (reply instanceof Error) call.fail(reply);
  else call.succeed(reply);
}
