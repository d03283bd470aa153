import { SlotwiseError } from '@slotwise/protocol';
import type { ServerAction } from '../decide/actions.ts';
import type { FailoverContext } from '../decide/failover.ts';
import { isFenced } from '../decide/freezes.ts';
import { decideNode } from '../decide/node.ts';
import { changeReplication, withLink } from '../decide/replica-links.ts';
import { primaryAddress } from '../model/address.ts';
import { isSamePrimary } from '../model/cluster.ts';
import { assertUnchanged, isUnchanged } from '../model/identity.ts';
import { placedNodeOf } from '../model/layout.ts';
import type { Liveness, ProbeIdentity } from '../model/liveness.ts';
import { isPlanted } from '../model/planted-bugs.ts';
import type { ClusterNode } from '../model/records.ts';
import { confirmPrimary } from '../model/sentinels.ts';
import type { Observation, ServerSession, Vitals } from '../model/servers.ts';
import { passwordRule, replicaUserPrefix } from '../model/user-names.ts';
import type { ClusterController } from './cluster-controller.ts';
import { renewDataUsers } from './fence.ts';
import { Heartbeat } from './heartbeat.ts';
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
  readonly heartbeat: Heartbeat;
  #checks: number;
  #answered: ProbeIdentity = 'nobody';
  /** When the primary last had a replica that acknowledges, by `Runtime.elapsed`. */
  #acknowledgedAt: number | undefined;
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
    super(cluster.ports, primaryAddress(node));
    this.#checks = turn;
    this.heartbeat = new Heartbeat(cluster.ports, this.address, {
      isWanted: () =>
        !this.stopped && liveness.passing && (this.node.replicas?.some(({ link }) => link?.inSync) ?? false),
      onSilence: () => this.#askReplicas(),
      onFailure: () => void this.wake(),
    });
  }

  override stop(): void {
    super.stop();
    this.heartbeat.stop();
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
    if (!seen || !isUnchanged(this.node.primary, seen) || !seen.users.some(({ name }) => name === user)) return false;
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

  failoverContext(): FailoverContext {
    const { runtime, timings } = this.ports;
    return {
      primary: this.liveness,
      unansweredForMs: this.heartbeat.silentForMs,
      isReplaced: this.#answered === 'stranger',
      stateOf: (replica) => this.cluster.replicaLoopOf(this.node.id, replica).state,
      downAfterMs: timings.downAfterMs,
      elapsed: runtime.elapsed(),
    };
  }

  protected async check(woken: boolean): Promise<void> {
    const { liveness, cluster } = this;
    if (!woken && ++this.#checks % CHECKS_BETWEEN_CLIENT_LISTS === 0) this.memory.mayListClients = true;
    const isItsTurn = this.#checks % Math.ceil(cluster.record.nodes.length / OBSERVATIONS_PER_INTERVAL) === 0;
    const isBrief = !woken && !isItsTurn && liveness.passing && !this.node.replicas;
    let answered: ProbeIdentity = 'nobody';
    const failure = await this.watchLiveness(liveness, async (tell) => {
      const heard = (vitals: Vitals | Observation) => {
        if (answered === 'nobody') answered = isUnchanged(this.node.primary, vitals) ? 'node' : 'stranger';
        if ('users' in vitals)
          this.keys = vitals.head && isUnchanged(this.node.primary, vitals) ? vitals.keys - 1 : undefined;
        tell(answered);
        return answered;
      };
      const session = await this.ports.servers.connect(this.address);
      const vitals = isBrief ? await session.readVitals() : undefined;
      if (vitals) cluster.events.probe(this.node.id, vitals);
      if (vitals && heard(vitals) === 'node') return;
      await this.reconcile(async () => {
        const reading = this.#handedOver ?? (await this.#read(session));
        this.#handedOver = undefined;
        heard(reading.seen);
        return reading;
      });
    });
    this.#answered = answered;
    if (!failure) return this.heartbeat.start();
    this.#rejectFenceWaiters(failure);
    this.onOverdue();
  }

  protected override onOverdue(): void {
    if (!this.stopped && !this.liveness.passing) this.#askReplicas();
  }

  /** The replicas are asked at once whether they have lost the primary too. */
  #askReplicas(): void {
    for (const replica of this.node.replicas ?? []) void this.cluster.replicaLoopOf(this.node.id, replica).wake();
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
    if (!isSamePrimary(reading.node.primary, node.primary)) return undefined;
    const { seen } = reading;
    this.#latest = reading;
    if (isUnchanged(node.primary, seen)) memory.emptyAtVersion = seen.keys === 1 ? seen.head?.version : undefined;
    for (const user of memory.retired) if (!seen.users.some(({ name }) => name === user)) memory.retired.delete(user);
    for (const waiter of this.#fenceWaiters) {
      if (this.isFenced(waiter.user) && this.#fenceWaiters.delete(waiter)) waiter.resolve();
    }
    const { published, ownerOf } = cluster;
    const { stateOf, downAfterMs, elapsed } = this.failoverContext();
    if (seen.replication.acknowledging > 0) this.#acknowledgedAt = elapsed;
    const replication = {
      stateOf,
      downAfterMs,
      elapsed,
      unacknowledgedForMs: elapsed - (this.#acknowledgedAt ??= elapsed),
    };
    const actions = decideNode({ published, node, seen, memory, ownerOf, now: this.ports.runtime.now(), replication });
    if (actions.length === 0 && this.#fenceWaiters.size > 0) {
      this.#rejectFenceWaiters(new Error(`Node ${node.id} changed while it was being fenced.`));
    }
    return actions;
  }

  protected async perform(action: ServerAction, reading: NodeReading): Promise<void> {
    const { cluster, ports } = this;
    if (action.type === 'commit') await cluster.commit(action.transition);
    if (action.type === 'fence') await renewDataUsers(cluster, [{ loop: this, reading }], action.transition);
    if (action.type === 'confirm-primary')
      await confirmPrimary(ports.servers, placedNodeOf(reading.node), reading.seen.runId);
    if (action.type === 'link-replica') await this.#linkReplica(action, reading);
    if (action.type === 'empty') {
      const login = await this.createWorker(reading, cluster.record.id);
      await ports.tasks.empty(login).finally(() => login.release());
    }
  }

  /** The replica learns the password only from the record, so a user that is never committed is never used. */
  async #linkReplica({ replica, runId }: Extract<ServerAction, { type: 'link-replica' }>, { session, seen }: Reading) {
    const { node, cluster } = this;
    const { runtime } = this.ports;
    const id = replica.link?.id ?? runtime.randomHex(4);
    const user = `${replicaUserPrefix(cluster.record.id)}${id}-${runtime.randomHex(4)}`;
    const password = runtime.randomHex(24);
    await this.apply(session, [{ type: 'create-replica-user', user, passwords: [passwordRule(password)] }]);
    const link = { ...replica.link, id, user, password, runId, aclSaves: seen.aclSaves };
    await cluster.commit(changeReplication(node, withLink(node, replica, link)));
  }

  #rejectFenceWaiters(error: unknown): void {
    for (const waiter of this.#fenceWaiters) waiter.reject(error);
    this.#fenceWaiters.clear();
  }
}
