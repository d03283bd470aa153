import { clock } from '../clock.ts';
import { ask, type Call } from '../connections/call.ts';
import { noReplyError } from '../connections/call-errors.ts';
import { CONFIRMING_PING } from '../connections/write-kinds.ts';
import { closedError } from '../errors.ts';
import { DataConnection } from './data-connection.ts';

/** The cause of the error of a write that the node's new primary is known to lack. */
export const NOT_ON_SUCCESSOR = new Error('the node has another server now');

/** A connection that one caller has to itself. That caller decides whether a call is made again. */
export class ExclusiveConnection extends DataConnection {
  #isFinishing = false;
  #isHalfClosed = false;

  /** Whether a failover now would find no mark, and so could not tell whether a pop had happened. */
  get lacksConfirmedMark(): boolean {
    return this.isOpen && this.marks !== undefined && this.replicaWait?.confirmedAt === 0;
  }

  /** Resolves once a replica has the mark. The command timeout counts from `since`. */
  confirmMark(since: number): Promise<unknown> {
    return ask(['ping'], (ping) => this.send(Object.assign(ping, { command: CONFIRMING_PING, since })));
  }

  protected sendAgain(call: Call): void {
    const cause = call.command.readOnly ? this.cause! : NOT_ON_SUCCESSOR;
    call.fail(noReplyError('connection-lost', call, this.node, cause.message, cause));
  }

  protected override abandon(sent: Call[], unsent: Call[], cause: Error): void {
    super.abandon(sent, unsent, cause);
    this.failUnsent(unsent, cause);
  }

  /** Half-closes the socket, so that the server answers what it has run before the connection ends. */
  finish(): void {
    if (this.#isFinishing) return;
    if (!this.isOpen || this.isIdle) return this.close();
    this.flush(clock());
    this.#isFinishing = true;
    this.isOpen = false;
    const isBlocked = this.timeoutMs > this.scheduler.settings.commandTimeout && !this.replicaWait?.isHolding;
    this.timeoutMs = this.scheduler.settings.commandTimeout;
    this.quietSince = clock();
    // A server drops the WAIT of a client that half-closes, so `checkDeadlines` closes this one once it is idle.
    if (this.replicaWait && !isBlocked) return;
    // An element that is popped at this very moment is delivered unconfirmed, since it would otherwise reach nobody.
    this.replicaWait = undefined;
    this.#isHalfClosed = true;
    this.halfClose();
  }

  protected override onEnd(): void {
    // If we half-closed first, the server has answered all that it ran, so the remaining calls were still blocked.
    while (this.#isHalfClosed && this.hasUnansweredCalls) this.shift().fail(closedError());
    super.onEnd();
  }

  override checkDeadlines(now: number, soon: number): void {
    super.checkDeadlines(now, soon);
    if (this.#isFinishing && this.isIdle) this.close();
  }
}
