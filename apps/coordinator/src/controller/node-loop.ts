import { SlotwiseError } from '@slotwise/protocol';
import type { ServerAction } from '../decide/actions.ts';
import type { FailoverContext } from '../decide/failover.ts';
import { isFenced } from '../decide/freezes.ts';
import { decideNode } from '../decide/node.ts';
import { changeReplication, withLink } from '../decide/replica-links.ts';
import { primaryAddress } from '../model/address.ts';
import { assertUnchanged, isSamePrimary, isUnchanged } from '../model/identity.ts';
import { placedNodeOf } from '../model/layout.ts';
import type { Liveness, ProbeIdentity } from '../model/liveness.ts';
import type { ClusterNode } from '../model/records.ts';
import type { Replica } from '../model/replicas.ts';
import { confirmPrimary } from '../model/sentinels.ts';
import {
  dataKeysOf,
  type Observation,
  type ObservedUser,
  type ServerEffect,
  type ServerSession,
  showsFlush,
  type Vitals,
} from '../model/servers.ts';
import { passwordRule, replicaUserPrefix } from '../model/user-names.ts';
import type { ClusterController } from './cluster-controller.ts';
import { renewDataUser } from './fence.ts';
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
  /** A data user that was made to follow the user `after`, and that no map names yet. The next fence reuses it. */
  unusedUser: { name: string; after: string } | undefined;
  readonly heartbeat: Heartbeat;
  #checks: number;
  #answered: ProbeIdentity = 'nobody';
  /** The other process that was last seen at the primary's address, and since when, by `Runtime.elapsed`. */
  #returned: { runId: string; since: number } | undefined;
  #readingToReuse: NodeReading | undefined;
  #hasJustRetired = false;

  constructor(
    cluster: ClusterController,
    /** The controller replaces it at each commit. */
    public node: ClusterNode,
    readonly liveness: Liveness,
    turn: number,
  ) {
    super(cluster, primaryAddress(node));
    this.#checks = turn;
    this.heartbeat = new Heartbeat(cluster.ports, this.address, {
      isWanted: () => !this.stopped && (this.node.replicas?.some(({ link }) => link) ?? false),
      // The heartbeat probes a silent server's port, which would look like another program's connection.
      onSilence: () => (this.useHistory.forget(), this.#askReplicas()),
      onChange: () => (this.#askReplicas(), void this.wake()),
    });
  }

  /** The number of keys at the latest observation, if that found no flush on the server that the record names. */
  get keys(): number | undefined {
    const seen = this.lastSeen;
    return seen && !showsFlush(seen) && isUnchanged(this.node.primary, seen) ? dataKeysOf(seen) : undefined;
  }

  /** Whether the primary passed its latest check, and has not fallen silent since. */
  get isUp(): boolean {
    return this.liveness.passing && !this.heartbeat.silence && this.node.primary.runId !== '';
  }

  /** Whether the node has a primary that serves, or a promoted one that is not known to have failed since. */
  get hasWorkingPrimary(): boolean {
    const { runId, successor } = this.node.primary;
    if (successor === undefined) return runId !== '' && this.liveness.passing;
    return !this.#returned && !(this.failure && this.#answered === 'nobody');
  }

  /** Since when another process than the map names has been answering at the primary's address. */
  get returnedAt(): number | undefined {
    return this.#returned?.since;
  }

  override stop(): void {
    super.stop();
    this.heartbeat.stop();
  }

  /** Reads the server, and throws unless it is still the one that the map names. */
  async readUnchanged(): Promise<NodeReading> {
    const reading = await this.#read(await this.ports.servers.connect(this.address));
    assertUnchanged(this.cluster.record, this.node, reading.seen);
    return reading;
  }

  /** Has the next check begin with this reading. That spares it a round trip, which would lengthen a freeze. */
  reuseReading({ session, seen }: Reading): void {
    this.#readingToReuse = { node: this.node, session, seen };
  }

  /** Whether the server was last seen with every data user before `user` retired. */
  isFenced(user: string): boolean {
    return !this.stopped && isFenced(this.cluster.record.id, this.node, user, this.lastSeen, this.memory);
  }

  /** Waits for the check that the commit of `user` has asked for, and throws unless that has fenced the node. */
  async untilFenced(user: string): Promise<void> {
    await this.untilChecked();
    if (this.isFenced(user)) return;
    const changed = new SlotwiseError('node-unreachable', `Node ${this.node.id} changed while it was being fenced.`);
    throw (!this.stopped && this.failure) || changed;
  }

  override async apply(session: ServerSession, effects: ServerEffect[]): Promise<ObservedUser[] | undefined> {
    const users = await super.apply(session, effects);
    if (users && this.lastSeen) {
      this.lastSeen = { ...this.lastSeen, users };
      this.#hasJustRetired = true;
    }
    return users;
  }

  failoverContext(): FailoverContext {
    const { runtime, timings } = this.ports;
    const seen = this.lastSeen;
    return {
      silence: this.heartbeat.silence,
      isReplaced: this.#answered === 'other-process',
      returned: seen && this.#returned?.runId === seen.runId ? { seen, since: this.#returned.since } : undefined,
      hasFailedDisk: this.isUp && seen?.refusesWrites === 'disk',
      stateOf: (replica) => this.cluster.replicaLoopOf(this.node.id, replica).state,
      downAfterMs: timings.downAfterMs,
      now: runtime.now(),
    };
  }

  protected async check(woken: boolean): Promise<Error | void> {
    const { liveness, cluster } = this;
    // The first check of a primary that is already silent takes longer than a failover may.
    this.heartbeat.start();
    if (!woken && ++this.#checks % CHECKS_BETWEEN_CLIENT_LISTS === 0) this.memory.mayListClients = true;
    const isItsTurn = this.#checks % Math.ceil(cluster.record.nodes.length / OBSERVATIONS_PER_INTERVAL) === 0;
    const isBrief = !woken && !isItsTurn && liveness.passing && !this.node.replicas;
    let answered = 'nobody' as ProbeIdentity;
    const failure = await this.watchLiveness(liveness, async (tell) => {
      const heard = (vitals: Vitals) => {
        if (answered === 'nobody') answered = isUnchanged(this.node.primary, vitals) ? 'node' : 'other-process';
        tell(answered);
        return answered;
      };
      const session = await this.ports.servers.connect(this.address);
      const vitals = isBrief ? await session.readVitals() : undefined;
      if (vitals) cluster.events.probe(this.node.id, vitals);
      if (vitals && heard(vitals) === 'node') return;
      await this.reconcile(async () => {
        if (this.#isFreezeReady()) return undefined;
        const reading =
          this.#readingToReuse ??
          (await this.#read(session).catch(async (error: { reply?: string }) => {
            // A server that is loading its data shows no key, but does say which process it is.
            if (error.reply?.startsWith('LOADING')) heard(await session.readVitals());
            this.#returned = undefined;
            throw error as Error;
          }));
        this.#readingToReuse = undefined;
        heard(reading.seen);
        return reading;
      });
    });
    this.#answered = failure ? answered : 'node';
    if (this.#answered !== 'other-process') this.#returned = undefined;
    if (failure) this.onOverdue();
    return failure;
  }

  /** True just after a freeze's former users were retired. The check then ends, so as not to lengthen the freeze. */
  #isFreezeReady(): boolean {
    const hasJustRetired = this.#hasJustRetired;
    this.#hasJustRetired = false;
    return (
      hasJustRetired &&
      this.cluster.record.freezes.some(({ node, user }) => node === this.node.id && this.isFenced(user))
    );
  }

  protected override get watchedReplicas(): Replica[] | undefined {
    return this.liveness.passing ? this.node.replicas : undefined;
  }

  protected override onOverdue(): void {
    if (!this.liveness.passing) this.#askReplicas();
  }

  /** The replicas are asked at once whether they have lost the primary too. */
  #askReplicas(): void {
    if (this.stopped) return;
    for (const replica of this.node.replicas ?? []) void this.cluster.replicaLoopOf(this.node.id, replica).wake();
  }

  async #read(session: ServerSession): Promise<NodeReading> {
    const { node } = this;
    const seen = await session.observe();
    if (node.replicas) this.heartbeat.heard(seen.replication);
    this.cluster.events.probe(node.id, seen);
    return { node, session, seen };
  }

  protected decide(reading: NodeReading): ServerAction[] | undefined {
    const { node, memory, cluster } = this;
    // A fence or a failover overtook the reading, which may therefore have missed the present user.
    if (!isSamePrimary(reading.node.primary, node.primary)) return undefined;
    const { seen } = reading;
    const elapsed = this.ports.runtime.elapsed();
    this.#noteProcess(seen, elapsed);
    if (isUnchanged(node.primary, seen))
      memory.emptyAtVersion = dataKeysOf(seen) === 0 ? seen.head?.version : undefined;
    if (!showsFlush(seen)) memory.databasesBefore = seen.databases;
    for (const user of memory.retired) if (!seen.users.some(({ name }) => name === user)) memory.retired.delete(user);
    const { published, ownerOf } = cluster;
    const context = this.failoverContext();
    const replication = { ...context, elapsed, isUnacknowledged: this.heartbeat.isUnacknowledged };
    return decideNode({ published, node, seen, memory, ownerOf, now: context.now, replication });
  }

  #noteProcess(seen: Observation, elapsed: number): void {
    const { primary } = this.node;
    const isKnown = isUnchanged(primary, seen) || seen.runId === primary.successor;
    if (isKnown) this.#returned = undefined;
    else if (this.#returned?.runId !== seen.runId) this.#returned = { runId: seen.runId, since: elapsed };
  }

  protected override async perform(action: ServerAction, reading: NodeReading): Promise<void> {
    const { cluster, ports } = this;
    switch (action.type) {
      case 'fence':
        return renewDataUser(cluster, this, reading, action.transition);
      case 'confirm-primary':
        return confirmPrimary(ports.servers, placedNodeOf(reading.node), reading.seen.runId);
      case 'link-replica':
        return this.#linkReplica(action, reading);
      case 'empty': {
        const login = await this.createWorker(reading);
        return ports.tasks.empty(login, cluster.published.databases).finally(() => login.release());
      }
      default:
        return super.perform(action, reading);
    }
  }

  /** The replica learns the password only from the record, so a user that is never committed is never used. */
  async #linkReplica(action: Extract<ServerAction, { type: 'link-replica' }>, { session, seen }: Reading) {
    const { replica, runId } = action;
    const { node, cluster } = this;
    const { runtime } = this.ports;
    const id = replica.link?.id ?? runtime.randomHex(4);
    const user = `${replicaUserPrefix(cluster.record.id)}${id}-${runtime.randomHex(4)}`;
    const password = runtime.randomHex(24);
    await this.apply(session, [{ type: 'create-replica-user', user, passwords: [passwordRule(password)] }]);
    const link = { ...replica.link, id, user, password, runId, aclSaves: seen.acl.saves };
    await cluster.commit(changeReplication(node, withLink(node, replica, link)));
  }
}
