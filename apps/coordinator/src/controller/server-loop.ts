import type { ServerAction } from '../decide/actions.ts';
import { endWriteBlock, noteStartAsReplica } from '../decide/any-server.ts';
import { isSealIntact } from '../decide/seal/keep-sealed.ts';
import { connectingLogin } from '../decide/replica-links.ts';
import type { ServerMemory } from '../decide/users.ts';
import { shownAddress } from '../model/address.ts';
import { coalesce } from '../model/coalesce.ts';
import type { Liveness, ProbeIdentity } from '../model/liveness.ts';
import type { Replica } from '../model/replicas.ts';
import { sleep } from '../model/runtime.ts';
import type {
  Observation,
  ObservedUser,
  ServerAddress,
  ServerEffect,
  ServerSession,
  WorkerLogin,
} from '../model/servers.ts';
import type { ClusterController } from './cluster-controller.ts';
import type { Ports } from './ports.ts';
import { UseHistory } from './use-history.ts';
import { createWorker } from './worker-user.ts';

/** A check ends in an error after this many rounds of acting, since something must be undoing its work. */
const MOST_ROUNDS = 20;
/** A connecting replica and its primary are checked this often, so that its login is soon spoiled and it soon counts. */
const CONNECTING = { intervalMs: 100, forMs: 10_000 };

/** An observation, with the connection that it came over and on which to act on it. */
export interface Reading {
  session: ServerSession;
  seen: Observation;
}

/** Checks one server once an interval, and at once when woken. Each server has its own loop, so a dead one delays no other. */
export abstract class ServerLoop {
  readonly memory = { retired: new Set<string>(), mayListClients: false } as ServerMemory & { retired: Set<string> };
  /** Why the latest check failed, if it did. */
  failure: Error | void = undefined;
  /** The latest observation, however old, with the users as they were listed last. */
  lastSeen: Observation | undefined;
  /** It is kept only while the server has users whom the seal could yet cut off. */
  readonly useHistory = new UseHistory();
  #stopped = false;
  #cancelTimer: (() => void) | undefined;
  #isWoken = false;
  #connecting: { login?: string; since: number } = { since: 0 };
  /** The end of the check that was asked for last. */
  #lastAsked = Promise.resolve();
  #abandonCheck = () => {};
  /** Everything from which `memory.isSealIntact` was worked out. */
  #sealInputs: unknown[] = [];
  protected readonly ports: Ports;

  constructor(
    protected readonly cluster: ClusterController,
    readonly address: ServerAddress,
  ) {
    this.ports = cluster.ports;
  }

  /** The next steps, or undefined if the record has changed so that the observation says nothing about it. */
  protected abstract decide(reading: Reading): ServerAction[] | undefined;
  /** Runs one check, and gives or throws its failure. `woken` is false for one that only the interval brought about. */
  protected abstract check(woken: boolean): Promise<Error | void>;

  get stopped(): boolean {
    return this.#stopped;
  }

  start(afterMs: number): void {
    this.#cancelTimer = this.ports.runtime.setTimer(afterMs, () => void this.#checkInTurn());
  }

  stop(): void {
    this.#stopped = true;
    this.#cancelTimer?.();
    this.#abandonCheck();
  }

  /** Resolves when a check that began after this call has ended, whether or not it passed, or when the loop is stopped. */
  wake(): Promise<void> {
    this.#isWoken = true;
    return (this.#lastAsked = this.#checkInTurn());
  }

  /** Resolves when the checks that have been asked for so far have ended. It asks for no other. */
  protected untilChecked(): Promise<void> {
    return this.#lastAsked;
  }

  readonly #checkInTurn = coalesce(
    () =>
      new Promise<void>((end) => {
        this.#abandonCheck = end;
        if (this.#stopped) end();
        else void this.#checkAndSchedule().then(end);
      }),
  );

  async #checkAndSchedule(): Promise<void> {
    const { runtime } = this.ports;
    const startedAt = runtime.elapsed();
    const woken = this.#isWoken;
    this.#isWoken = false;
    this.#cancelTimer?.();
    this.memory.mapOffered = this.memory.hasAdvanced = this.memory.hasStamped = undefined;
    this.failure = await this.check(woken).catch((error: Error) => error);
    if (this.#stopped) return;
    const intervalMs = this.#intervalMs();
    this.start(Math.max(intervalMs / 4, startedAt + intervalMs - runtime.elapsed()));
  }

  /** The replicas whose connecting makes this server's checks urgent. */
  protected get watchedReplicas(): readonly Replica[] | undefined {
    return undefined;
  }

  #intervalMs(): number {
    const { runtime, timings } = this.ports;
    const login = this.watchedReplicas
      ?.flatMap((each) => connectingLogin(each, this.cluster.replicaLoopOf(this.address.id, each).state) ?? [])
      .join();
    if (login !== this.#connecting.login) this.#connecting = { login, since: runtime.elapsed() };
    const isUrgent = login && runtime.elapsed() - this.#connecting.since < CONNECTING.forMs;
    return Math.min(timings.intervalMs, isUrgent ? CONNECTING.intervalMs : Infinity);
  }

  createWorker(reading: Reading): Promise<WorkerLogin> {
    return createWorker(this.ports, this.cluster.record.id, this.address, reading, this.memory);
  }

  /** Runs `check`, counts it toward the server's liveness and gives its failure. It calls `heard` with who has answered. */
  protected async watchLiveness(
    liveness: Liveness,
    check: (heard: (who: ProbeIdentity) => void) => Promise<void>,
  ): Promise<Error | void> {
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
    const failure = await check((who) => (cancelWatch(), (answered = who))).catch((error: Error) => error);
    cancelWatch();
    if (this.stopped) return;
    if (failure) liveness.fail(failure, answered, runtime.elapsed());
    else liveness.pass(runtime.elapsed());
    const { status, error } = liveness;
    if (status !== statusBefore) {
      const where = { node: this.address.id, server: shownAddress(this.address) };
      if (error) log.warn(where, `Node down. ${error}`);
      else if (statusBefore !== 'unknown') log.info(where, 'Node up again');
    }
    return failure;
  }

  /** Called once an interval while a check gets no answer. */
  protected onOverdue(): void {}

  /** Observes, decides and acts until there is nothing left to do, or `read` gives no more readings. */
  protected async reconcile(read: () => Promise<Reading | undefined>): Promise<void> {
    for (let round = 0; round < MOST_ROUNDS; round++) {
      if (this.#stopped) return;
      const reading = await read();
      if (!reading || this.#stopped) return;
      this.lastSeen = reading.seen;
      this.#watchSeal(reading.seen);
      // The note is not awaited, since a server that started as a replica may have to be stopped from copying at once.
      if (reading.seen.startedAsReplica)
        this.cluster.commit(noteStartAsReplica(this.address, reading.seen)).catch(() => {});
      const actions = endWriteBlock(this.cluster.record, this.address, reading.seen) ?? this.decide(reading);
      if (actions?.length === 0) return;
      for (const action of actions ?? []) {
        if (this.#stopped) return;
        await this.perform(action, reading);
      }
    }
    throw new Error(`Something keeps changing the users or the map on the server of node ${this.address.id}.`);
  }

  #watchSeal(seen: Observation): void {
    const { record } = this.cluster;
    const { acl } = seen;
    const isSealed = record.seal.state === 'sealed';
    if (isSealed && !record.trustedUsers?.length) this.useHistory.forget();
    else this.useHistory.note(seen, this.ports.runtime.elapsed());
    if (!isSealed) return;
    // Most checks find the record's seal and the server's users as they were, and are spared judging them again.
    const inputs = [record.seal, record.trustedUsers, record.keyMapping, ...(Object.values(acl) as unknown[])];
    if (inputs.every((input, index) => input === this.#sealInputs[index])) return;
    this.#sealInputs = inputs;
    this.memory.isSealIntact = isSealIntact(record, this.address, acl);
  }

  /** Runs the actions that every kind of server has. A subclass adds those of its own kind. */
  protected async perform(action: ServerAction, reading: Reading): Promise<void> {
    if (action.type === 'apply') await this.apply(reading.session, action.effects);
    if (action.type === 'commit') await this.cluster.commit(action.transition);
    if (action.type === 'wait') await sleep(this.ports.runtime, action.ms);
    if (action.type === 'replicate') {
      // A worker user sends it, since a command that timed out must not point a promoted replica at its former primary.
      const login = await this.createWorker(reading);
      await this.ports.tasks.replicate(login, action.from).finally(() => login.release());
    }
  }

  /** As the session's `apply`. It also notes in `memory` what the effects did that no observation would show. */
  async apply(session: ServerSession, effects: ServerEffect[]): Promise<ObservedUser[] | undefined> {
    const { memory } = this;
    for (const effect of effects) {
      if (effect.type === 'store-map') memory.mapOffered = effect.version;
      if (effect.type === 'stamp-databases') memory.hasStamped = true;
      if (effect.type === 'delete-unused-users') memory.mayListClients = false;
      if (effect.type === 'seal') memory.isSealed = false;
      // A user that came back with ACL LOAD looks retired again before its blocked clients have been released.
      if (effect.type === 'retire-users') for (const user of effect.users) memory.retired.delete(user);
    }
    const users = await session.apply(effects);
    for (const effect of effects) {
      if (effect.type === 'retire-users') for (const user of effect.users) memory.retired.add(user);
      if (effect.type === 'seal') memory.isSealed = true;
      if (effect.type === 'create-observer') memory.observerIsCurrent = true;
      if (effect.type === 'advance-position')
        [memory.hasAdvanced, memory.writesCounted] = [true, this.lastSeen!.writes + 1];
    }
    return users;
  }
}
