import { type MapNode, POSITION_COUNT_FIELD, POSITION_KEY, REPLICATION_CHANNEL } from '@slotwise/protocol/wire';
import { clock } from '../clock.ts';
import { ignore } from '../errors.ts';
import { bookkeeping, type Call, type Words } from './call.ts';
import { callError } from './call-errors.ts';
import { isPop, isWrite } from './write-kinds.ts';
import type { WriteScheduler } from './write-scheduler.ts';

/** A WAIT holds up every later command on its connection, so it is short, and is repeated. */
const WAIT_MS = 50;
/** Each WAIT asks for a later offset, so it has to outlast the way to a distant replica and back. */
const LONGEST_WAIT_MS = 400;

const COUNT: Words = ['hincrby', POSITION_KEY, POSITION_COUNT_FIELD, '1'];
/** A full server refuses HINCRBY, though it runs writes such as LPOP and DEL. */
const COUNT_WHEN_FULL: Words = ['eval', `#!lua flags=allow-oom\nreturn redis.call('${COUNT.join("', '")}')`, '0'];
const PUBLISH: Words = ['publish', REPLICATION_CHANNEL, ''];

/** What a ReplicaWait needs of its connection. */
interface WaitingConnection {
  readonly node: MapNode;
  readonly cause: Error | undefined;
  readonly timeoutMs: number;
  readonly hasUnansweredCalls: boolean;
  send(call: Call): void;
  flush(now: number): void;
  close(cause: Error): void;
  /** Is called after held replies have been released, or a WAIT has ended. */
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
  /** Whether the last WAIT failed. The map may then be out of date, so the engine polls the nodes for a newer one. */
  isStalled = false;
  /** When the latest WAIT was sent, and the latest one that a replica answered. */
  askedAt = 0;
  confirmedAt = 0;
  /** The calls that have been answered, from the oldest unconfirmed write on, and their replies. */
  #calls: Call[] = [];
  #replies: unknown[] = [];
  #isWaitPending = false;
  #waitMs = WAIT_MS;
  #isWaitDue = false;
  /** Whether a write has been sent since the last count. */
  #isCountDue = false;
  /** Whether the last count was refused for lack of memory. */
  #isFull = false;
  #wasCountRefused = false;

  constructor(
    private readonly scheduler: WriteScheduler,
    private readonly connection: WaitingConnection,
  ) {}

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
  get isSwitchedOff(): boolean {
    const node = this.#nodeNow;
    return node?.runId === this.connection.node.runId && !node.waitForReplica;
  }

  noteWrite(): void {
    this.#isWaitDue = this.#isCountDue = true;
  }

  /** Sends a WAIT soon, unless one is under way. */
  askReplica(): void {
    if (this.#isWaitPending) return;
    this.#isWaitDue = true;
    this.scheduler.flushSoon(this.connection);
  }

  /** Appends the count, PUBLISH and WAIT to a batch that is about to be sent, if they are due. */
  appendWait(now: number): void {
    if (!this.#isWaitDue || this.#isWaitPending) return;
    const count = this.#isCountDue && (this.#isFull ? COUNT_WHEN_FULL : COUNT);
    const needed = this.isSwitchedOff ? 0 : 1;
    const isCountEnough = needed === 0 && !this.#wasCountRefused;
    this.#isWaitDue = this.#isCountDue = this.#isFull = this.#wasCountRefused = false;
    this.#isWaitPending = true;
    this.askedAt = now;
    const send = (...call: Parameters<typeof bookkeeping>) => this.connection.send(bookkeeping(...call));
    const onRefusal = ({ message }: Error) => {
      this.#wasCountRefused = true;
      if (count === COUNT && message.startsWith('OOM ')) this.#isFull = this.#isCountDue = true;
    };
    // If the map asks for no replica, a count shows that the server is the primary. So does WAIT 0, where that is refused.
    if (count && isCountEnough) {
      const askAgain = (error: Error) => (onRefusal(error), (this.#isWaitPending = false), this.askReplica());
      return send(count, () => this.#onWaitEnd(true, true), askAgain);
    }
    let isPublished = false;
    const onReplicas = (replicas: unknown) => this.#onWaitEnd(isPublished, Number(replicas) >= needed);
    if (count) send(count, ignore, onRefusal);
    send(PUBLISH, () => (isPublished = true), ignore);
    send(['wait', String(needed), String(this.#waitMs)], onReplicas, () => this.#onWaitEnd(false, false));
  }

  /** Takes a reply or an error. What comes after a held write is held too, so that calls settle in their order. */
  take(call: Call, reply: unknown): void {
    if (this.isHolding ? call.extras?.attached : !isWrite(call)) return call.settle(reply);
    // The time for which a call was meant to block does not count against its wait.
    if (this.connection.timeoutMs > this.scheduler.settings.commandTimeout) call.since = clock();
    this.#calls.push(call);
    this.#replies.push(reply);
  }

  #onWaitEnd(hasRun: boolean, isConfirmed: boolean): void {
    this.#isWaitPending = false;
    if (this.connection.cause) return;
    const wasStalled = this.isStalled;
    this.isStalled = !hasRun || !isConfirmed;
    if (!this.isStalled) {
      if (this.#waitMs > WAIT_MS && clock() - this.askedAt < WAIT_MS) this.#waitMs = WAIT_MS;
      this.confirmedAt = this.askedAt;
      if (!this.#isFull) this.#release();
    } else {
      this.#waitMs = Math.min(2 * this.#waitMs, LONGEST_WAIT_MS);
      if (!wasStalled) this.scheduler.onStalledWait();
      this.#giveUp(-Infinity);
    }
    // A server that refuses these commands is asked again at the next check of deadlines, and not in a tight loop.
    if (this.#isWaitDue || (hasRun && this.isHolding)) this.askReplica();
    this.connection.afterWait();
  }

  checkDeadlines(soon: number): void {
    if (!this.isHolding) return;
    this.#giveUp(soon - this.scheduler.settings.commandTimeout);
    if (this.isHolding) this.askReplica();
    else this.connection.afterWait();
  }

  #release(): void {
    const [calls, replies] = this.takeAll();
    for (let i = 0; i < calls.length; i++) calls[i]!.settle(replies[i]);
  }

  /** Stops waiting for the writes made up to a time, and for the reads that follow no held write to their slots. */
  #giveUp(madeBy: number): void {
    const { node } = this.connection;
    const successor = this.#nodeNow;
    // After a switchover the new primary has every write that the former one answered. After a failover it may not.
    if (successor?.switchedFrom === node.runId) return this.#release();
    if (successor && successor.runId !== node.runId && this.isHolding && !this.connection.hasUnansweredCalls)
      return this.connection.close(new Error('another server has taken over the node'));
    const [calls, replies] = this.takeAll();
    const written = new Set<number>();
    for (const [index, call] of calls.entries()) {
      const reply = replies[index];
      const needsReplica = isWrite(call) && !(reply instanceof Error);
      if (needsReplica && call.since <= madeBy) {
        const why = `no replica confirmed it within ${this.scheduler.settings.commandTimeout} ms`;
        settleUnconfirmed(call, reply, node, why);
      } else if (needsReplica || call.slots.some((slot) => written.has(slot))) {
        for (const slot of call.slots) written.add(slot);
        this.#calls.push(call);
        this.#replies.push(reply);
      } else call.settle(reply);
    }
  }

  takeAll(): [Call[], unknown[]] {
    const all: [Call[], unknown[]] = [this.#calls, this.#replies];
    this.#calls = [];
    this.#replies = [];
    return all;
  }
}

/** Ends a write that the primary answered and no replica confirmed. Failing a pop would lose its element. */
export function settleUnconfirmed(write: Call, reply: unknown, node: MapNode, why: string): void {
  if (reply instanceof Error || isPop(write)) return write.settle(reply);
  const what = `ran on the primary, outcome unknown (a failover may undo it): ${why}`;
  write.fail(callError('outcome-unknown', write, node, what));
}
