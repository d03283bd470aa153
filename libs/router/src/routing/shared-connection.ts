import type { MapNode } from '@slotwise/protocol/wire';
import { commandNamed } from '@slotwise/resp';
import { clock } from '../clock.ts';
import { attach, bookkeeping, Call, SOLE_OWNER } from '../connections/call.ts';
import { callError, withCallDetails } from '../connections/call-errors.ts';
import { openingCalls, wasSkipped } from '../connections/replies-first.ts';
import { ignore } from '../errors.ts';
import { DataConnection } from './data-connection.ts';
import { PrimaryDoubts } from './primary-doubts.ts';
import { isCodeMissing, isDemotion, refusalOf, runsScript, withoutGuardTraces } from './refusals.ts';
import type { Router } from './router.ts';

/** A connection that is refused and sees no newer map is dialled again after this long, in case the node was repaired. */
const REFUSED_MS = 1000;
const CONGESTED_MS = 500;
/** What has been written cannot be taken back, so a node that has not answered this much is sent no more. */
const CONGESTED_BYTES = 16 << 20;
const MAX_LOADED_SCRIPTS = 10_000;

/**
 * open ──denial──▶ probing ──PING denied──▶ refused ──▶ closed
 *  │ ◀──PING answered──┘                       ▲
 *  ├──NOSCRIPT──▶ reloading ──idle──▶ open     │
 *  ├──READONLY─────────────────────────────────┘
 *  └──a map with another user──▶ dismissed ──last reply──▶ closed
 *
 * A connection is also `congested`, and takes no calls, while its node is silent with too much unanswered.
 */
type State = 'open' | 'probing' | 'congested' | 'reloading' | 'refused' | 'dismissed';

/** The shared data connection to a node. It tells refusals from errors, and gives back the calls that did not run. */
export class SharedConnection extends DataConnection {
  /** Whether it takes calls. Only the router sets this, with the routes. Leaving the `open` state clears it. */
  isUsable = false;
  readonly doubts = new PrimaryDoubts(this.scheduler.maps);
  #state: State = 'open';
  /** The error that showed the node to be a replica. */
  #demotion: Error | undefined;
  /** The calls that were returned to the router since `#demotion` was set. */
  readonly #returnedSinceDemotion = new Set<Call>();
  #refusedAt = 0;
  #isAskingRole = false;
  #hasProbedLast = false;
  /**
   * Calls that got NOPERM and were returned to the router. If a later call succeeds, the error was real and they fail.
   */
  #denied: [Call, Error][] = [];
  /**
   * Scripts that got NOSCRIPT and were returned to the router. One fails if a later call on its slot has already run.
   */
  #unloaded: [Call, Error][] = [];
  readonly #scripts = new Set<string>();

  constructor(router: Router, node: MapNode) {
    super(router, node, 'shared');
  }

  protected override prepare(): Promise<void> {
    return this.scheduler.former.endLateWriters(this);
  }

  protected override onOpen(): void {
    super.onOpen();
    this.#reviewDoubts(clock());
  }

  get isHealthy(): boolean {
    return this.isOpen && this.#state === 'open';
  }

  override send(call: Call): void {
    if (call.extras?.attached) return this.enqueue(call);
    if (this.doubts.exist && (this.doubts.keepBack(call) || this.router.held.overlaps(call)))
      return this.router.hold(call);
    if (call.resendTo !== undefined && (call.resendTo !== this.node.runId || call.sender?.hasLeft)) {
      const what = 'was caught by a failover, outcome unknown: it could no longer be sent again safely';
      return call.fail(callError('outcome-unknown', call, this.node, what));
    }
    if (call.extras === undefined) return this.enqueue(call);
    call.extras.sentTo = this.node;
    const { script } = call.extras;
    // Loading ahead keeps the order of writes, which a retry after NOSCRIPT would not.
    if (script && !this.#scripts.has(script.sha) && call.command.name.startsWith('evalsha')) {
      if (this.#scripts.size === MAX_LOADED_SCRIPTS) this.#scripts.clear();
      this.#scripts.add(script.sha);
      this.enqueue(
        attach(new Call(commandNamed('script'), ['load', script.preloaded!.source], 'text', ignore, ignore)),
      );
    }
    super.send(call);
  }

  override flush(now: number): void {
    super.flush(now);
    if (this.isUsable && this.bytesSinceHeard >= CONGESTED_BYTES) this.#pause('congested');
  }

  forgetScripts(): void {
    this.#scripts.clear();
  }

  protected override openBatch(): void {
    for (const call of openingCalls().reverse()) this.prepend(call);
  }

  /** Takes the call that a reply or an error is for. */
  #answered(error?: Error): Call {
    const call = this.shift();
    if (call.extras === undefined || !wasSkipped(call, error)) return call;
    this.shift();
    return this.shift();
  }

  override reply(value: unknown): void {
    const call = this.#answered();
    if (this.isUsable) return this.answer(call, value);
    this.#failOvertakenScripts(call);
    // A retired user may still run WAIT, so its success does not show that the earlier NOPERM errors were real.
    if (call.extras?.isBookkeeping) {
      call.succeed(value);
    } else if (this.#demotion) {
      this.#replyOfReplica(call, value, this.#demotion);
    } else {
      for (const [denied, error] of this.#denied.splice(0)) denied.fail(error);
      this.answer(call, value);
    }
    this.#afterReply();
  }

  /**
   * Handles a reply from a server that has become a replica, and so has refused earlier writes. A read is sent again
   * after those writes. Any other call, such as a script, may have had effects, so its reply is kept, and the refused
   * calls on its slots fail so that they cannot run after it.
   */
  #replyOfReplica(call: Call, value: unknown, demotion: Error): void {
    if (call.command.readOnly && !call.extras?.attached) return this.#returnToRouter(call, true);
    const slots = new Set(call.slots);
    if (slots.size > 0) {
      for (const earlier of this.#returnedSinceDemotion)
        if (earlier.slots.some((slot) => slots.has(slot))) earlier.fail(demotion);
    }
    this.answer(call, value);
  }

  override errorReply(error: Error): void {
    const call = this.#answered(error);
    const { message } = error;
    const refusal = call.extras?.attached ? undefined : refusalOf(call, error);
    if (runsScript(call)) error.message = withoutGuardTraces(message, call);
    withCallDetails(error, call, this.node);
    if (this.isOpen && isDemotion(message)) {
      if (runsScript(call)) this.#askRole(error);
      else this.#demote(error);
    }
    if (refusal === 'denied') this.#probeUser(call, error);
    if (refusal || this.#wasAbortedByDemotion(call)) this.#returnToRouter(call, true);
    else if (call.extras?.fallBack && isCodeMissing(message)) this.#retryScript(call, error);
    else this.#fail(call, error);
    if (!this.isUsable) this.#afterReply();
  }

  #fail(call: Call, error: Error): void {
    this.#failOvertakenScripts(call);
    if (this.replicaWait?.isHolding) this.replicaWait.take(call, error);
    else call.fail(error);
  }

  override afterWait(): void {
    // The slots of a closed connection get another only now that its calls are settled.
    if (this.cause) return this.wasOpen ? this.router.reroute() : undefined;
    if (!this.isUsable) this.#afterReply();
    else if (this.doubts.exist || this.replicaWait?.isStalled) this.#reviewDoubts(clock());
  }

  #reviewDoubts(now: number): void {
    if (!this.isHealthy) return;
    const silentMs = this.hasUnansweredCalls && !this.hasReceived ? now - this.quietSince : 0;
    if (this.doubts.review(this.replicaWait, now, silentMs)) this.router.reroute();
  }

  /** A replica refuses a transaction's writes as they are queued, and EXEC then discards all of it. */
  #wasAbortedByDemotion(call: Call): boolean {
    return this.#demotion !== undefined && call.command.name === 'exec';
  }

  #retryScript(call: Call, error: Error): void {
    this.#scripts.clear();
    this.#unloaded.push([call, error]);
    if (this.#state === 'open' || this.#state === 'congested') this.#pause('reloading');
    call.extras!.fallBack!();
    call.extras!.fallBack = undefined;
    this.#returnToRouter(call, false);
  }

  #failOvertakenScripts({ slot, slots }: Call): void {
    if (slots.length === 0 && slot !== SOLE_OWNER) return;
    for (const [script, error] of this.#unloaded)
      if (slot === SOLE_OWNER || script.slot === SOLE_OWNER || slots.includes(script.slot)) script.fail(error);
  }

  /** After a NOPERM, pauses and sends a PING, which tells a retired user from a command that is really forbidden. */
  #probeUser(call: Call, error: Error): void {
    this.#denied.push([call, error]);
    if (this.#state !== 'open' && this.#state !== 'congested' && this.#state !== 'reloading') return;
    this.#pause('probing');
    const verdict = (state: State) => () => void (this.#state === 'probing' && (this.#state = state));
    this.enqueue(attach(new Call(commandNamed('ping'), [], 'text', verdict('open'), verdict('refused'))));
  }

  /** A script can say READONLY by itself, so the server is asked, and calls go on meanwhile. */
  #askRole(error: Error): void {
    if (this.#isAskingRole) return;
    const onReply = (info: unknown) => {
      this.#isAskingRole = false;
      if (this.isOpen && String(info).includes('role:slave')) this.#demote(error);
    };
    this.#isAskingRole = true;
    this.enqueue(bookkeeping(['info', 'replication'], onReply, onReply));
  }

  #demote(error: Error): void {
    this.#demotion ??= error;
    if (this.#state !== 'dismissed') this.#pause('refused');
  }

  /** Retires the connection. It stays open for the replies to sent calls, which alone tell whether those ran. */
  dismiss(): void {
    if (!this.isOpen) return this.close();
    this.#pause('dismissed');
    this.#afterReply();
  }

  #pause(state: State): void {
    this.#state = state;
    this.isUsable = false;
    const recalled = this.recall();
    if (recalled.length > 0) this.#scripts.clear();
    this.#isAskingRole = false;
    for (const call of recalled) this.#returnToRouter(call, false);
  }

  #afterReply(): void {
    if (this.#state === 'congested') this.#reviewCongestion(clock());
    if (!this.isIdle || !this.isOpen) return;
    // A script that has only imitated a denial has run, and must not go on to the next connection.
    if (this.#state === 'dismissed' && !this.#hasProbedLast && this.#denied.some(([call]) => runsScript(call))) {
      this.#hasProbedLast = true;
      return void this.ask('ping').catch(ignore);
    }
    this.#denied = [];
    this.#unloaded = [];
    this.#returnedSinceDemotion.clear();
    if (this.#state === 'reloading') this.#state = 'open';
    if (this.#state === 'dismissed') this.close();
    else this.router.reroute();
  }

  #returnToRouter(call: Call, refused: boolean): void {
    if (call.settled || call.extras?.attached) return;
    if (refused && this.#demotion) this.#returnedSinceDemotion.add(call);
    this.router.resend(call, refused);
  }

  #reviewCongestion(now: number): void {
    const isFull = this.size >= this.scheduler.settings.maxQueuedCommands;
    const isStalled = (isFull && now - this.quietSince >= CONGESTED_MS) || this.bytesSinceHeard >= CONGESTED_BYTES;
    if (this.#state === 'open' && isStalled) {
      this.#pause('congested');
    } else if (this.#state === 'congested' && !isStalled) {
      this.#state = 'open';
      this.router.reroute();
    }
  }

  override checkDeadlines(now: number, soon: number): void {
    super.checkDeadlines(now, soon);
    this.#reviewDoubts(soon);
    this.#reviewCongestion(now);
    if (this.#state === 'refused' && this.isIdle && now - (this.#refusedAt ||= now) >= REFUSED_MS) {
      this.close(new Error('it refuses the user that the map names, and no newer map has come'));
    }
  }

  protected override abandon(sent: Call[], unsent: Call[], cause: Error): void {
    this.isUsable = false;
    for (const call of sent) if (!call.command.readOnly) this.#failOvertakenScripts(call);
    for (const call of unsent) {
      if (!call.extras?.attached) this.#returnToRouter(call, false);
      else if (!call.extras.isBookkeeping) call.fail(cause);
    }
    super.abandon(sent, unsent, cause);
  }

  protected sendAgain(call: Call): void {
    this.#returnToRouter(call, false);
  }
}
