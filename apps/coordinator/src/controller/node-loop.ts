import { SlotwiseError } from '@slotwise/protocol';
import type { ServerAction } from '../decide/actions.ts';
import { isFenced } from '../decide/freezes.ts';
import { decideNode } from '../decide/node.ts';
import { deleteFormerWorkers } from '../decide/users.ts';
import { isSameIncarnation } from '../model/cluster.ts';
import { assertUnchanged, isUnchanged } from '../model/identity.ts';
import type { Liveness, ProbeIdentity } from '../model/liveness.ts';
import { isPlanted } from '../model/planted-bugs.ts';
import type { ClusterNode } from '../model/records.ts';
import { confirmPrimary } from '../model/sentinels.ts';
import type { Observation, ServerSession, Vitals, WorkerLogin } from '../model/servers.ts';
import { passwordRule, workerUserPrefix } from '../model/user-names.ts';
import type { ClusterController } from './cluster-controller.ts';
import { renewDataUsers } from './fence.ts';
import { type Reading, ServerLoop } from './server-loop.ts';

/** In a cluster larger than this, nodes take turns to have their users and map looked at. */
const OBSERVATIONS_PER_INTERVAL = 100;
const CHECKS_BETWEEN_CLIENT_LISTS = 15;

/** A reading of a node's server, with the node as the record had it when the reading began. */
export interface NodeReading extends Reading {
  node: ClusterNode;
}

/** Watches the server at one node's address, and keeps it in line with the record. */
export class NodeLoop extends ServerLoop {
  /** A data user that was made for this node and not yet published. A fence that is tried again reuses it. */
  nextUser: { name: string; after: string } | undefined;
  /** The number of keys at the latest observation, if that found the map on the server that the record names. */
  keys: number | undefined;
  #checks: number;
  #latest: NodeReading | undefined;
  #handedOver: NodeReading | undefined;
  readonly #fenceWaiters = new Set<{ user: string; resolve(): void; reject(error: unknown): void }>();

  constructor(
    private readonly cluster: ClusterController,
    /** The controller replaces it at each commit. */
    public node: ClusterNode,
    readonly liveness: Liveness,
    turn: number,
  ) {
    super(cluster.ports, node);
    this.#checks = turn;
  }

  override stop(): void {
    super.stop();
    this.#rejectFenceWaiters(new SlotwiseError('node-unreachable', `Node ${this.node.id} has another server now.`));
  }

  /** Reads the server, and throws unless it is still the one that the map names. */
  async readUnchanged(): Promise<NodeReading> {
    const reading = await this.#read(await this.ports.servers.connect(this.address));
    assertUnchanged(this.cluster.record, this.node, reading.seen);
    return reading;
  }

  /** Spares the next check its first round trip, which would otherwise lengthen a freeze. */
  handOver(reading: Reading): void {
    this.#handedOver = { ...reading, node: this.node };
  }

  /** Whether the latest observation shows every data user before `user` retired. */
  isFenced(user: string): boolean {
    if (isPlanted('no-fence')) return true;
    const seen = this.#latest?.seen;
    if (!seen || !isUnchanged(this.node, seen) || !seen.users.some(({ name }) => name === user)) return false;
    return isFenced(this.cluster.record.id, user, seen, this.memory);
  }

  /** Resolves once `isFenced(user)`, and rejects if a check fails first. */
  untilFenced(user: string): Promise<void> {
    if (this.stopped) return Promise.reject(new Error(`Node ${this.node.id} has another server now.`));
    return new Promise((resolve, reject) => {
      this.#fenceWaiters.add({ user, resolve, reject });
      void this.wake();
    });
  }

  /** Makes the user through which a task changes keys, once the earlier ones are gone with whatever they had sent. */
  async createWorker({ session, seen }: Reading): Promise<WorkerLogin> {
    const { runtime } = this.ports;
    const { id } = this.cluster.record;
    const [user, password] = [workerUserPrefix(id) + runtime.randomHex(6), runtime.randomHex(24)];
    this.memory.worker = user;
    const release = async () => {
      if (this.memory.worker === user) this.memory.worker = undefined;
      await session.apply([{ type: 'delete-users', users: [user] }]).catch(() => {});
    };
    await this.apply(session, [
      ...deleteFormerWorkers(seen.users, id),
      { type: 'create-worker-user', user, passwords: [passwordRule(password)] },
    ]).catch(async (error) => {
      // The user may exist all the same.
      await release();
      throw error;
    });
    return { server: this.address, runId: seen.runId, user, password, release };
  }

  protected async check(woken: boolean): Promise<void> {
    const { runtime, servers, timings } = this.ports;
    const { liveness } = this;
    const statusBefore = liveness.status;
    const askedAt = runtime.elapsed();
    let answered: ProbeIdentity = 'nobody';
    let cancelWatch = () => {};
    // A node that hangs is not asked again, and a late answer still counts.
    const watch = (intervals: number) => {
      cancelWatch = runtime.setTimer(timings.intervalMs, () => {
        if (this.stopped) return;
        liveness.overdue(this.node.id, askedAt, intervals, runtime.elapsed());
        watch(intervals + 1);
      });
    };
    const heard = (vitals: Vitals | Observation) => {
      cancelWatch();
      if (answered === 'nobody') answered = isUnchanged(this.node, vitals) ? 'node' : 'stranger';
      if ('users' in vitals) this.keys = vitals.head && isUnchanged(this.node, vitals) ? vitals.keys - 1 : undefined;
      return answered;
    };

    watch(1);
    if (!woken && ++this.#checks % CHECKS_BETWEEN_CLIENT_LISTS === 0) this.memory.mayListClients = true;
    const isItsTurn = this.#checks % Math.ceil(this.cluster.record.nodes.length / OBSERVATIONS_PER_INTERVAL) === 0;
    try {
      const session = await servers.connect(this.address);
      const vitals = woken || isItsTurn || !liveness.passing ? undefined : await session.readVitals();
      if (vitals) this.cluster.events.probe(this.node.id, vitals);
      if (!vitals || heard(vitals) === 'stranger') {
        await this.reconcile(async () => {
          const reading = this.#handedOver ?? (await this.#read(session));
          this.#handedOver = undefined;
          heard(reading.seen);
          return reading;
        });
      }
      if (!this.stopped) liveness.pass(runtime.elapsed());
    } catch (error) {
      if (!this.stopped) liveness.fail(error, answered, runtime.elapsed());
      this.#rejectFenceWaiters(error);
    } finally {
      cancelWatch();
    }
    this.#logStatus(statusBefore);
  }

  async #read(session: ServerSession): Promise<NodeReading> {
    const { node } = this;
    const seen = await session.observe();
    this.cluster.events.probe(node.id, seen);
    return { node, session, seen };
  }

  protected decide(reading: NodeReading): ServerAction[] | undefined {
    const { node, memory, cluster } = this;
    // A fence or a failover overtook the reading, which may therefore have missed the present user.
    if (!isSameIncarnation(reading.node, node)) return undefined;
    const { seen } = reading;
    this.#latest = reading;
    for (const user of memory.retired) if (!seen.users.some(({ name }) => name === user)) memory.retired.delete(user);
    for (const waiter of this.#fenceWaiters) {
      if (this.isFenced(waiter.user) && this.#fenceWaiters.delete(waiter)) waiter.resolve();
    }
    const { published, ownerOf } = cluster;
    const actions = decideNode({ published, node, seen, memory, ownerOf, now: this.ports.runtime.now() });
    if (actions.length === 0) this.#rejectFenceWaiters(new Error(`Node ${node.id} changed while it was being fenced.`));
    return actions;
  }

  protected async perform(action: ServerAction, reading: NodeReading): Promise<void> {
    const { cluster, ports } = this;
    if (action.type === 'commit') await cluster.commit(action.transition);
    if (action.type === 'fence') await renewDataUsers(cluster, [{ loop: this, reading }], action.transition);
    if (action.type === 'confirm-primary') await confirmPrimary(ports.servers, reading.node, reading.seen.runId);
    if (action.type === 'empty') {
      const login = await this.createWorker(reading);
      await ports.tasks.empty(login).finally(() => login.release());
    }
  }

  #rejectFenceWaiters(error: unknown): void {
    for (const waiter of this.#fenceWaiters) waiter.reject(error);
    this.#fenceWaiters.clear();
  }

  #logStatus(before: Liveness['status']): void {
    const { status, error } = this.liveness;
    if (status === before || (before === 'unknown' && !error) || this.stopped) return;
    const where = { cluster: this.cluster.name, node: this.node.id };
    if (error) this.ports.log.warn(where, `Node down. ${error}`);
    else this.ports.log.info(where, 'Node up again');
  }
}
