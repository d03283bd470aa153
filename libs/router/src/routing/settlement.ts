import { type MapNode, MARKS_KEY } from '@slotwise/protocol/wire';
import { clock } from '../clock.ts';
import { ask, type Call, type Extras, ONE_NODE, type Words } from '../connections/call.ts';
import { isClosedByCaller, noReplyError } from '../connections/call-errors.ts';
import type { Marks, Presence } from '../connections/marks.ts';
import { settleUnconfirmed } from '../connections/replica-wait.ts';
import { CONFIRMING_PING, isRead, isWrite } from '../connections/write-kinds.ts';
import type { Timed } from '../connections/write-scheduler.ts';
import type { ClientError } from '../errors.ts';
import type { Router } from './router.ts';
import { SlotSet } from './slot-set.ts';

/** A read is sent again after this many broken connections at most, in case it is what breaks them. */
const MAX_LOSSES = 2;
const PASSING_FAULTS = ['timeout', 'connection-lost', 'outcome-unknown'];

/** The cause of the error of a write that the new primary has, and whose reply never came. */
export const ON_SUCCESSOR = new Error('the primary was lost before it answered, and its successor has the write');

/** A call that a connection had sent when it closed, with the reply that was being held for it, if one had come. */
export interface CaughtCall {
  call: Call;
  answer?: { reply: unknown };
  /** The server may have been running it when it fell silent. */
  mayHaveHung?: boolean;
}

interface LostConnection {
  node: MapNode;
  marks: Marks | undefined;
  cause: Error;
  /** Whether its one write is a blocking call. */
  isBlocking: boolean;
}

interface SettlementOwner {
  sendAgain(call: Call): void;
  onSettled(): void;
}

/** What the node's next server has of the lost connection's writes. */
interface Evidence {
  runId: string;
  mark: number | undefined;
  /**
   * Whether the former server was fenced after the connection was made, as it is before a slot leaves. A mover may then
   * have carried a write to another node, though the replica never got it.
   */
  wasFenced: boolean;
  isAfterHang: boolean;
}

/**
 * Decides what becomes of the calls of a closed connection. If another server takes over the node, the connection's mark
 * there tells which writes can be acknowledged and which can be sent again. A write that is in any doubt fails.
 */
export class Settlement implements Timed {
  constructor(
    private readonly router: Router,
    private readonly lost: LostConnection,
    private readonly caught: CaughtCall[],
    private readonly owner: SettlementOwner,
  ) {}

  get #hasOpenWrites(): boolean {
    return this.caught.some(({ call }) => !call.settled && isWrite(call));
  }

  start(): void {
    const { marks, cause } = this.lost;
    if (!marks || isClosedByCaller(cause) || !this.#hasOpenWrites) return this.#conclude();
    this.router.scheduler.timed.add(this);
    void this.#investigate(marks);
  }

  async #investigate(marks: Marks): Promise<void> {
    let evidence: Evidence | undefined;
    for (let isDone = false; !isDone && this.#hasOpenWrites;) {
      try {
        evidence = await this.#readEvidence(marks);
        isDone = true;
      } catch (error) {
        isDone = !PASSING_FAULTS.includes((error as ClientError).code);
      }
    }
    if (this.router.scheduler.timed.delete(this)) this.#conclude(evidence);
  }

  /** Waits until the node answers. Gives nothing if its server is still the same. */
  async #readEvidence(marks: Marks): Promise<Evidence | undefined> {
    const { id, user, runId: formerRunId } = this.lost.node;
    const [score, { runId }] = await this.#ask(['zscore', MARKS_KEY, marks.id]);
    if (runId === formerRunId) return undefined;
    const node = this.router.topology.node(id);
    if (node?.runId !== runId) return this.#readEvidence(marks);
    const evidence = {
      runId,
      mark: score === null ? undefined : Number(score),
      wasFenced: node.formerUser !== user,
      isAfterHang: node.failedOverFromHang === true,
    };
    if (this.caught.some((each) => each.answer && this.#presenceOf(each, evidence) === 'present'))
      await this.#ask(['ping'], { command: CONFIRMING_PING, resendTo: runId });
    return evidence;
  }

  /** Returns the reply of the node, and the server that gave it. */
  async #ask(words: Words, fields?: Partial<Call>): Promise<[unknown, MapNode]> {
    const extras: Extras = { node: this.lost.node.id };
    // A call that has a `since` is not refused when the queue of held calls is full.
    const send = (call: Call) =>
      this.router.send(Object.assign(call, { slot: ONE_NODE, since: clock(), extras }, fields));
    return [await ask(words, send), extras.sentTo!];
  }

  checkDeadlines(_now: number, soon: number): void {
    const { commandTimeout } = this.router.scheduler.settings;
    for (const each of this.caught) {
      if (!each.call.settled && soon - each.call.since >= commandTimeout) this.#giveUp(each);
    }
    if (!this.#hasOpenWrites && this.router.scheduler.timed.delete(this)) this.#conclude();
  }

  #presenceOf({ call, answer }: CaughtCall, evidence: Evidence | undefined): Presence {
    if (!evidence || isRead(call)) return 'unknown';
    // A blocking call's first mark runs long before its pop. The pop leaves for the replica together with the last mark.
    const wasStillBlocked = answer && this.lost.isBlocking && call.batch && evidence.mark === call.batch.begin;
    const presence = wasStillBlocked ? 'absent' : this.lost.marks!.presenceOf(call.batch, evidence.mark);
    return presence === 'absent' && evidence.wasFenced ? 'unknown' : presence;
  }

  #conclude(evidence?: Evidence): void {
    const again = this.#callsToSendAgain(evidence);
    for (const each of this.caught) {
      const { call, answer } = each;
      if (again.has(call)) {
        if (!isRead(call)) call.resendTo = evidence!.runId;
        this.owner.sendAgain(call);
      } else if (this.#presenceOf(each, evidence) !== 'present') {
        if (!call.settled) this.#giveUp(each);
      } else if (answer) call.settle(answer.reply);
      else call.fail(noReplyError('connection-lost', call, this.lost.node, ON_SUCCESSOR.message, ON_SUCCESSOR));
    }
    this.owner.onSettled();
  }

  #callsToSendAgain(evidence: Evidence | undefined): Set<Call> {
    const again = new Set<Call>();
    if (isClosedByCaller(this.lost.cause)) return again;
    const writtenLater = new SlotSet();
    for (const each of this.caught.toReversed()) {
      const { call } = each;
      const isAbsent = this.#presenceOf(each, evidence) === 'absent';
      const isOvertaken = writtenLater.overlaps(call);
      if (!isRead(call) && !isAbsent) writtenLater.add(call);
      if (call.settled || isOvertaken) continue;
      if (isRead(call)) {
        const extras = (call.extras ??= {});
        extras.losses = (extras.losses ?? 0) + 1;
        if (extras.losses <= MAX_LOSSES) again.add(call);
      } else if (isAbsent && call.resendTo === undefined) {
        // What hung the former primary would hang the next one too.
        if (!(evidence!.isAfterHang && each.mayHaveHung)) again.add(call);
      }
    }
    return again;
  }

  #giveUp({ call, answer }: CaughtCall): void {
    const { node, cause } = this.lost;
    if (!answer) return call.fail(noReplyError('connection-lost', call, node, cause.message, cause));
    if (!isWrite(call)) return call.settle(answer.reply);
    settleUnconfirmed(call, answer.reply, node, `the connection ended before a replica confirmed it: ${cause.message}`);
  }
}
