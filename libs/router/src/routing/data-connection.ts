import type { MapNode } from '@slotwise/protocol/wire';
import { clock } from '../clock.ts';
import type { Call } from '../connections/call.ts';
import { isClosedByCaller } from '../connections/call-errors.ts';
import { Connection } from '../connections/connection.ts';
import { Marks } from '../connections/marks.ts';
import { ReplicaWait } from '../connections/replica-wait.ts';
import { isWrite } from '../connections/write-kinds.ts';
import { closedError } from '../errors.ts';
import type { Router } from './router.ts';
import { type CaughtCall, Settlement } from './settlement.ts';

/**
 * A connection that carries the application's writes. On a node with managed replicas it marks each batch of them, holds
 * their replies until they are safe, and has the calls that it was carrying settled when it closes.
 */
export abstract class DataConnection extends Connection {
  /** Present while writes on this connection must be counted, or reach a replica, before they are answered. */
  replicaWait: ReplicaWait | undefined;
  /** Present once writes have had to wait for a replica. */
  protected marks: Marks | undefined;
  #isSettling = false;

  constructor(
    protected readonly router: Router,
    node: MapNode,
    role: 'shared' | 'extra',
  ) {
    super(router.scheduler, { node, role, context: router.context });
  }

  /** Takes a call of this closed connection that is harmless to send again. */
  protected abstract sendAgain(call: Call): void;

  /** Is called after held replies have been released, a WAIT has ended, or the last call has been settled. */
  afterWait(): void {}

  override get isIdle(): boolean {
    return super.isIdle && !this.replicaWait?.isHolding && !this.#isSettling;
  }

  /** Starts or stops holding replies and marking writes, by what the newest map that names this server says of it. */
  protected followMap(): void {
    const newest = this.scheduler.maps.topology.node(this.node.id);
    const { countWrites, waitForReplica } = newest?.runId === this.node.runId ? newest : this.node;
    if (!countWrites && !waitForReplica) {
      if (this.replicaWait?.isIdle) this.replicaWait = undefined;
    } else if (!this.replicaWait) {
      this.replicaWait = new ReplicaWait(this.scheduler, this);
      if (this.hasUnansweredCalls) this.replicaWait.noteWrite();
    }
    if (!waitForReplica || this.marks) return;
    this.marks = new Marks();
    this.prepend(this.marks.first(this.scheduler.former.takeSpentMarks(this.node, this.router.context.db)));
  }

  protected override onOpen(): void {
    this.followMap();
  }

  override flush(now: number): void {
    if (this.isOpen) this.followMap();
    if (this.replicaWait !== undefined && !this.cause) {
      if (this.#markBatch()) this.replicaWait.noteWrite();
      this.replicaWait.appendWait(now);
    }
    super.flush(now);
  }

  /** Returns whether there is a write among the unsent calls, and puts any marks around them. */
  #markBatch(): boolean {
    let write = this.unsent;
    while (write !== undefined && !isWrite(write)) write = write.next;
    if (write === undefined || this.marks === undefined) return write !== undefined;
    const { batch, before, after } = this.marks.surround();
    for (let call = this.unsent; call !== undefined; call = call.next) call.batch = batch;
    this.prepend(before);
    this.openBatch();
    this.enqueue(after);
    return true;
  }

  /** Lets a subclass put more before a batch's first mark. */
  protected openBatch(): void {}

  /** A held reply must be copied. */
  override longFrame(bytes: Buffer): boolean {
    return this.replicaWait === undefined && super.longFrame(bytes);
  }

  override reply(value: unknown): void {
    this.answer(this.shift(), value);
  }

  protected answer(call: Call, value: unknown): void {
    if (this.replicaWait === undefined) call.succeed(value);
    else this.replicaWait.take(call, value);
  }

  protected override onTimeout(call: Call): void {
    if (isWrite(call) && this.clientId) this.scheduler.former.addLateWriter(this.node, this.clientId);
  }

  override checkDeadlines(now: number, soon: number): void {
    super.checkDeadlines(now, soon);
    if (this.isOpen) this.followMap();
    this.replicaWait?.checkDeadlines(soon);
  }

  override close(cause: Error = closedError()): void {
    if (this.marks && this.isOpen && this.isIdle) this.sendLast(this.marks.removal());
    super.close(cause);
  }

  /** Settles the calls that were sent. A subclass deals with those that were not. */
  protected override abandon(sent: Call[], _unsent: Call[], cause: Error): void {
    const [held, replies] = this.replicaWait?.takeAll() ?? [[], []];
    const caught: CaughtCall[] = held.map((call, index) => ({ call, answer: { reply: replies[index] } }));
    const isBlocking = this.timeoutMs > this.scheduler.settings.commandTimeout;
    // The server runs all that it has received in one pass, and answers none of it, until a WAIT stops it.
    const firstWrite = sent.findIndex(isWrite);
    const nextWait = sent.findIndex(({ command }, index) => index > firstWrite && command.name === 'wait');
    for (const [index, call] of sent.entries()) {
      if (isBlocking) call.since = clock();
      if (!call.extras?.attached) caught.push({ call, mayHaveHung: nextWait < 0 || index < nextWait });
      // The end of a connection does not mean that its marks were refused.
      else if (!call.extras.isBookkeeping) call.fail(cause);
    }
    const lateWrites = sent.filter(isWrite);
    if (lateWrites.length > 0 && this.clientId) this.scheduler.former.addLateWriter(this.node, this.clientId);
    // The writes that a client makes just before it disconnects are still delivered, as on any connection to Redis.
    if (lateWrites.some(({ settled }) => settled || !isClosedByCaller(cause))) this.reset();
    this.#isSettling = true;
    new Settlement(this.router, { node: this.node, marks: this.marks, cause, isBlocking }, caught, {
      sendAgain: (call) => this.sendAgain(call),
      onSettled: () => {
        this.#isSettling = false;
        if (this.marks) this.scheduler.former.addSpentMark(this.node.id, this.router.context.db, this.marks.id);
        this.afterWait();
      },
    }).start();
  }
}
