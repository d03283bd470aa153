import type { ServerAction } from '../decide/actions.ts';
import type { ServerMemory } from '../decide/users.ts';
import { shownAddress } from '../model/address.ts';
import type { Liveness, ProbeIdentity } from '../model/liveness.ts';
import type { Observation, ServerAddress, ServerEffect, ServerSession, WorkerLogin } from '../model/servers.ts';
import type { Ports } from './ports.ts';
import { createWorker } from './worker-user.ts';

/** A check ends in an error after this many rounds of acting, since something must be undoing its work. */
const MOST_ROUNDS = 20;

/** An observation, with the connection that it came over and on which to act on it. */
export interface Reading {
  session: ServerSession;
  seen: Observation;
}

/** Checks one server once an interval, and at once when woken. Each server has its own loop, so a dead one delays no other. */
export abstract class ServerLoop {
  readonly memory = { retired: new Set<string>(), mayListClients: false } as ServerMemory & { retired: Set<string> };
  /** Why the latest check failed, if it did. */
  trouble: unknown;
  /** The latest observation, however old. */
  lastSeen: Observation | undefined;
  #stopped = false;
  #cancelTimer: (() => void) | undefined;
  #running = false;
  /** The check that follows the one under way, once somebody has asked for it. */
  #next: { ended: Promise<void>; end(): void } | undefined;

  constructor(
    protected readonly ports: Ports,
    readonly address: ServerAddress,
  ) {}

  /** The next steps, or undefined if the record has changed so that the observation says nothing about it. */
  protected abstract decide(reading: Reading): ServerAction[] | undefined;
  protected abstract perform(
    action: Exclude<ServerAction, { type: 'apply' | 'wait' }>,
    reading: Reading,
  ): Promise<void>;
  /** One check. `woken` tells one that was asked for from one that the interval brought. */
  protected abstract check(woken: boolean): Promise<void>;

  get stopped(): boolean {
    return this.#stopped;
  }

  start(afterMs: number): void {
    this.#cancelTimer = this.ports.runtime.setTimer(afterMs, () => void this.#run());
  }

  stop(): void {
    this.#stopped = true;
    this.#cancelTimer?.();
    this.#next?.end();
  }

  /** Resolves when a check that began after this call has ended, whether or not it passed. */
  wake(): Promise<void> {
    if (this.#stopped) return Promise.resolve();
    if (!this.#next) {
      let end!: () => void;
      this.#next = { ended: new Promise((resolve) => (end = resolve)), end };
    }
    const { ended } = this.#next;
    if (!this.#running) void this.#run();
    return ended;
  }

  async #run(): Promise<void> {
    const { runtime, timings } = this.ports;
    const startedAt = runtime.elapsed();
    this.#cancelTimer?.();
    this.#running = true;
    do {
      const asked = this.#next;
      this.#next = undefined;
      this.memory.mapOffered = undefined;
      this.trouble = await this.check(asked !== undefined).catch((error: unknown) => error);
      asked?.end();
    } while (this.#next && !this.#stopped);
    this.#running = false;
    const rest = Math.max(timings.intervalMs / 4, startedAt + timings.intervalMs - runtime.elapsed());
    if (!this.#stopped) this.start(rest);
  }

  createWorker(reading: Reading, clusterId: string): Promise<WorkerLogin> {
    return createWorker(this.ports, clusterId, this.address, reading, this.memory);
  }

  /** Runs a check and counts it toward the server's liveness. `check` tells who has answered. Gives its failure, if any. */
  protected async watchLiveness(
    liveness: Liveness,
    check: (heard: (who: ProbeIdentity) => void) => Promise<void>,
  ): Promise<unknown> {
    const { runtime, timings, log } = this.ports;
    const [statusBefore, askedAt] = [liveness.status, runtime.elapsed()];
    let answered: ProbeIdentity = 'nobody';
    let cancelWatch = () => {};
    // A server that hangs is not asked again, and a late answer still counts.
    const watch = (intervals: number) => {
      cancelWatch = runtime.setTimer(timings.intervalMs, () => {
        if (this.stopped) return;
        liveness.overdue(this.address.id, askedAt, intervals, runtime.elapsed());
        this.onOverdue();
        watch(intervals + 1);
      });
    };
    watch(1);
    const failure = await check((who) => (cancelWatch(), (answered = who))).catch((error: unknown) => error);
    cancelWatch();
    if (this.stopped) return failure;
    if (failure) liveness.fail(failure, answered, runtime.elapsed());
    else liveness.pass(runtime.elapsed());
    const { status, error } = liveness;
    if (status === statusBefore) return failure;
    const where = { node: this.address.id, server: shownAddress(this.address) };
    if (error) log.warn(where, `Node down. ${error}`);
    else if (statusBefore !== 'unknown') log.info(where, 'Node up again');
    return failure;
  }

  /** Called once an interval while a check gets no answer. */
  protected onOverdue(): void {}

  /** Observes, decides and acts until there is nothing left to do. */
  protected async reconcile(read: () => Promise<Reading>): Promise<void> {
    for (let round = 0; round < MOST_ROUNDS; round++) {
      if (this.#stopped) return;
      const reading = await read();
      if (this.#stopped) return;
      this.lastSeen = reading.seen;
      const actions = this.decide(reading);
      if (actions?.length === 0) return;
      for (const action of actions ?? []) {
        if (this.#stopped) return;
        if (action.type === 'apply') await this.apply(reading.session, action.effects);
        else if (action.type === 'wait') await new Promise<void>((end) => this.ports.runtime.setTimer(action.ms, end));
        else await this.perform(action, reading);
      }
    }
    throw new Error(`Something keeps changing the users or the map on the server of node ${this.address.id}.`);
  }

  /** Applies effects, and remembers of them what no observation shows. */
  async apply(session: ServerSession, effects: ServerEffect[]): Promise<void> {
    const { memory } = this;
    for (const effect of effects) {
      if (effect.type === 'store-map') memory.mapOffered = effect.version;
      if (effect.type === 'delete-unused-users') memory.mayListClients = false;
      if (effect.type === 'seal') memory.isSealed = false;
      // A user that came back with ACL LOAD looks retired again before its blocked clients have been released.
      if (effect.type === 'retire-users') for (const user of effect.users) memory.retired.delete(user);
    }
    await session.apply(effects);
    for (const effect of effects) {
      if (effect.type === 'retire-users') for (const user of effect.users) memory.retired.add(user);
      if (effect.type === 'seal') memory.isSealed = true;
      if (effect.type === 'create-observer') memory.observerIsCurrent = true;
    }
  }
}
