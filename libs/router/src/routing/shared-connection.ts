import type { MapNode } from '@slotwise/protocol/wire';
import { commandNamed, type Protocol } from '@slotwise/resp';
import { attach, Call, SOLE_OWNER } from '../connections/call.ts';
import { Connection } from '../connections/connection.ts';
import { unanswered, withCallDetails } from '../connections/failures.ts';
import { isWaitCommand } from '../connections/replica-wait.ts';
import type { WriteScheduler } from '../connections/write-scheduler.ts';
import { ignore } from '../errors.ts';
import { isDemotion, refusalOf } from './refusals.ts';

/** A connection that is refused and sees no newer map is dialled again after this long, in case the node was repaired. */
const REFUSED_MS = 1000;
const CONGESTED_MS = 500;
/** A read is sent again after this many broken connections at most, in case it is what breaks them. */
const MOST_LOSSES = 2;
const MOST_SCRIPTS = 10_000;

export interface SharedConnectionOwner {
  readonly protocol?: Protocol;
  /** Takes back a call that has certainly not run, or that is harmless to run again. */
  resend(call: Call, refused: boolean): void;
  /** A connection can be used again, or has no more calls out. */
  reroute(): void;
}

/**
 * open ──denial──▶ doubted ──PING denied──▶ refused ──▶ closed
 *  │ ◀──PING answered──┘                       ▲
 *  ├──NOSCRIPT──▶ reloading ──idle──▶ open     │
 *  ├──READONLY─────────────────────────────────┘
 *  └──a map with another user──▶ dismissed ──last reply──▶ closed
 */
type State = 'open' | 'doubted' | 'congested' | 'reloading' | 'refused' | 'dismissed';

/** The shared data connection to a node. It tells refusals from errors, and gives back the calls that did not run. */
export class SharedConnection extends Connection {
  /** Whether it takes calls. Set only by the router, together with the routes, and cleared at the first bad sign. */
  isUsable = false;
  #state: State = 'open';
  /** The error that showed the node to be a replica. */
  #demotion: Error | undefined;
  /** The calls given back since then. */
  readonly #turnedBack = new Set<Call>();
  #refusedAt = 0;
  /** Calls that got NOPERM and were given back. If a later call succeeds, the user was not retired, and these fail. */
  #denied: [Call, Error][] = [];
  /** Scripts that got NOSCRIPT and were given back. One fails after all if a later call on its slot has run. */
  #unloaded: [Call, Error][] = [];
  readonly #scripts = new Set<string>();

  constructor(
    scheduler: WriteScheduler,
    node: MapNode,
    private readonly owner: SharedConnectionOwner,
  ) {
    super(scheduler, { node, user: node.user, isShared: true, protocol: owner.protocol });
  }

  get isFit(): boolean {
    return this.isOpen && this.#state === 'open';
  }

  override send(call: Call): void {
    if (call.extras === undefined) return this.enqueue(call);
    call.extras.sentTo = this.node;
    const { script } = call.extras;
    // Loading ahead keeps the order of writes, which a retry after NOSCRIPT would not.
    if (script && !this.#scripts.has(script.sha) && call.command.name.startsWith('evalsha')) {
      if (this.#scripts.size === MOST_SCRIPTS) this.#scripts.clear();
      this.#scripts.add(script.sha);
      this.enqueue(attach(new Call(commandNamed('script'), ['load', script.pinned!.source], 'text', ignore, ignore)));
    }
    super.send(call);
  }

  forgetScripts(): void {
    this.#scripts.clear();
  }

  override reply(value: unknown): void {
    const call = this.shift();
    if (this.isUsable) return this.answer(call, value);
    this.#failOvertakenScripts(call);
    // A retired user may still wait for a replica, so that says nothing of the denials before it.
    if (isWaitCommand(call)) {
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
   * A replica's answer overtakes the writes that it has just refused. A read is therefore asked again. Anything else,
   * such as a script, may have had effects and stands, so the calls that it overtook fail and do not run after it.
   */
  #replyOfReplica(call: Call, value: unknown, demotion: Error): void {
    if (call.command.readOnly && !call.extras?.attached) return this.#giveBack(call, true);
    const slots = new Set(call.slots);
    if (slots.size > 0) {
      for (const earlier of this.#turnedBack) if (earlier.slots.some((slot) => slots.has(slot))) earlier.fail(demotion);
    }
    this.answer(call, value);
  }

  override errorReply(error: Error): void {
    const call = this.shift();
    const refusal = call.extras?.attached ? undefined : refusalOf(call, error);
    const script = call.extras?.script;
    for (const variant of [script?.pinned, script?.guarded])
      if (variant) error.message = error.message.replaceAll(variant.sha, script!.sha);
    withCallDetails(error, call, this.node);
    if (this.isOpen && isDemotion(error.message)) this.#demote(error);
    if (refusal === 'denied') this.#doubt(call, error);
    if (refusal || this.#wasAbortedByDemotion(call)) this.#giveBack(call, true);
    else if (!this.#retryScript(call, error)) this.#fail(call, error);
    if (!this.isUsable) this.#afterReply();
  }

  #fail(call: Call, error: Error): void {
    this.#failOvertakenScripts(call);
    if (this.replicaWait?.isHolding) this.replicaWait.take(call, error);
    else call.fail(error);
  }

  override afterWait(): void {
    // The slots of a closed connection get another only now that it holds no reply.
    if (this.cause) this.owner.reroute();
    else if (!this.isUsable) this.#afterReply();
  }

  /** A replica refuses a transaction's writes as they are queued, and EXEC then discards all of it. */
  #wasAbortedByDemotion(call: Call): boolean {
    return this.#demotion !== undefined && call.command.name === 'exec';
  }

  #retryScript(call: Call, error: Error): boolean {
    const script = call.extras?.script;
    const isUnloaded =
      call.command.name.startsWith('evalsha') && error.message.startsWith('NOSCRIPT No matching script');
    if (!script || !isUnloaded) return false;
    this.#scripts.clear();
    this.#unloaded.push([call, error]);
    if (this.#state === 'open' || this.#state === 'congested') this.#pause('reloading');
    call.command = commandNamed(call.command.name.replace('sha', ''));
    call.args[0] = script.guarded!.source;
    this.#giveBack(call, false);
    return true;
  }

  #failOvertakenScripts({ slot, slots }: Call): void {
    if (slots.length === 0 && slot !== SOLE_OWNER) return;
    for (const [script, error] of this.#unloaded)
      if (slot === SOLE_OWNER || script.slot === SOLE_OWNER || slots.includes(script.slot)) script.fail(error);
  }

  #doubt(call: Call, error: Error): void {
    this.#denied.push([call, error]);
    if (this.#state !== 'open' && this.#state !== 'congested' && this.#state !== 'reloading') return;
    this.#pause('doubted');
    const verdict = (state: State) => () => void (this.#state === 'doubted' && (this.#state = state));
    this.enqueue(attach(new Call(commandNamed('ping'), [], 'text', verdict('open'), verdict('refused'))));
  }

  #demote(error: Error): void {
    this.#demotion ??= error;
    if (this.#state !== 'dismissed') this.#pause('refused');
  }

  /** The map names another user or address. Sent calls are awaited, since only their replies tell whether they ran. */
  dismiss(): void {
    if (!this.isOpen) return this.close();
    this.#pause('dismissed');
    if (this.isIdle) this.close();
  }

  #pause(state: State): void {
    this.#state = state;
    this.isUsable = false;
    const recalled = this.recall();
    if (recalled.length > 0) this.#scripts.clear();
    for (const call of recalled) this.#giveBack(call, false);
  }

  #afterReply(): void {
    if (!this.isIdle || !this.isOpen) return;
    this.#denied = [];
    this.#unloaded = [];
    this.#turnedBack.clear();
    if (this.#state === 'reloading') this.#state = 'open';
    if (this.#state === 'dismissed') this.close();
    else this.owner.reroute();
  }

  #giveBack(call: Call, refused: boolean): void {
    if (call.settled || call.extras?.attached) return;
    if (refused && this.#demotion) this.#turnedBack.add(call);
    this.owner.resend(call, refused);
  }

  override checkDeadlines(now: number, soon: number): void {
    super.checkDeadlines(now, soon);
    const isStalled = now - this.quietSince >= CONGESTED_MS && this.size >= this.scheduler.settings.maxQueuedCommands;
    if (this.#state === 'open' && isStalled) {
      this.#pause('congested');
    } else if (this.#state === 'congested' && !isStalled) {
      this.#state = 'open';
      this.owner.reroute();
    } else if (this.#state === 'refused' && this.isIdle && now - (this.#refusedAt ||= now) >= REFUSED_MS) {
      this.close(new Error('it refuses the user that the map names, and no newer map has come'));
    }
  }

  protected override abandon(sent: Call[], unsent: Call[], cause: Error): void {
    this.isUsable = false;
    // A read is not sent again past a later write to its slot, which it might then see.
    const written = new Set<number>();
    for (const call of sent.reverse()) {
      const extras = (call.extras ??= {});
      extras.losses = (extras.losses ?? 0) + 1;
      const isRead = call.command.readOnly;
      if (!isRead) for (const slot of call.slots) written.add(slot);
      if (!isRead) this.#failOvertakenScripts(call);
      if (extras.attached) call.fail(cause);
      else if (isRead && extras.losses <= MOST_LOSSES && !call.slots.some((slot) => written.has(slot))) {
        this.#giveBack(call, false);
      } else if (!call.settled) call.fail(unanswered('connection-lost', call, this.node, cause.message, cause));
    }
    for (const call of unsent) {
      if (call.extras?.attached) call.fail(cause);
      else this.#giveBack(call, false);
    }
    if (this.wasOpen) this.owner.reroute();
  }
}
