import type { ServerAction } from '../decide/actions.ts';
import { decideReplica, mustStop } from '../decide/replica.ts';
import { replicaAddress } from '../model/address.ts';
import { Liveness } from '../model/liveness.ts';
import type { ClusterNode } from '../model/records.ts';
import type { Replica, ReplicaState } from '../model/replicas.ts';
import type { ClusterController } from './cluster-controller.ts';
import { type Reading, ServerLoop } from './server-loop.ts';

interface ReplicaReading extends Reading {
  /** The node as the record had it when the reading began. */
  node: ClusterNode;
  askedAt: number;
}

/** Watches the server at one replica's address, and has it follow its primary or stop as the record says. */
export class ReplicaLoop extends ServerLoop {
  readonly liveness: Liveness;
  #latest: Omit<ReplicaState, 'isDown' | 'isSilent'> = {};
  /** When the replica's offset last changed. A living primary sends something every second. */
  #progressAt = 0;
  /** How often the server had saved its settings when it was first seen with its present login. */
  #savesAtLogin: number | undefined;

  constructor(
    cluster: ClusterController,
    /** The controller replaces both at each commit. */
    public node: ClusterNode,
    public replica: Replica,
  ) {
    super(cluster, replicaAddress(node, replica));
    this.liveness = new Liveness(cluster.ports.timings.downAfterMs);
  }

  get state(): ReplicaState {
    const { status, passing, silentSince } = this.liveness;
    return { isDown: status === 'down' && !passing, isSilent: silentSince !== undefined, ...(passing && this.#latest) };
  }

  protected async check(): Promise<void> {
    const before = this.state;
    await this.watchLiveness(this.liveness, async (heard) => {
      const session = await this.ports.servers.connect(this.address);
      await this.reconcile(async (): Promise<ReplicaReading> => {
        const { node } = this;
        const askedAt = this.ports.runtime.elapsed();
        const seen = await session.observe();
        heard('node');
        return { node, session, seen, askedAt };
      });
    });
    if (!this.stopped) this.#wakeDeciders(before);
  }

  protected override onOverdue(): void {
    if (this.state.isDown) this.#wakeDeciders(this.state);
  }

  protected decide(reading: ReplicaReading): ServerAction[] | undefined {
    const { node, seen } = reading;
    if (node.failover !== this.node.failover) return undefined;
    const { replica, memory } = this;
    const { record: cluster, ownerOf } = this.cluster;
    // A replication login that somebody saved to the configuration file would work after a restart. Setting it again
    // takes it out of that file.
    const isSaved = seen.aclSaves !== (this.#savesAtLogin ??= seen.aclSaves);
    if (isSaved || seen.runId !== this.#latest.seen?.runId) memory.replicaUser = undefined;
    const actions = decideReplica({ cluster, node: this.node, replica, seen, memory, ownerOf });
    if (actions.length === 0) this.#note(reading, mustStop(node, replica) ? node.failover!.id : undefined);
    else if (seen.runId !== this.#latest.seen?.runId) this.#note(reading, undefined);
    return actions;
  }

  #note({ seen, askedAt }: ReplicaReading, stoppedFor: string | undefined): void {
    const now = this.ports.runtime.elapsed();
    const last = this.#latest;
    const { offset, isConnected } = seen.replication;
    if (offset !== last.seen?.replication.offset) this.#progressAt = now;
    this.#latest = {
      seen,
      stoppedFor,
      disconnectedSince: isConnected ? undefined : (last.disconnectedSince ?? now),
      stalledForMs: askedAt - this.#progressAt,
    };
  }

  /** REPLICAOF is sent as a worker user, since a command that timed out must not point a promoted replica at its former primary. */
  protected override async perform(action: ServerAction, reading: Reading): Promise<void> {
    if (action.type !== 'replicate') return super.perform(action, reading);
    const login = await this.createWorker(reading);
    await this.ports.tasks.replicate(login, action.from).finally(() => login.release());
    this.memory.replicaUser = action.from?.user;
    this.#savesAtLogin = undefined;
  }

  /** Wakes the cluster's loop if a failover may be due, or else the primary's loop if this replica's link may have to change. */
  #wakeDeciders(before: ReplicaState): void {
    const { seen, isDown } = this.state;
    const primary = this.cluster.loopOf(this.node.id);
    const isSteady = seen?.runId === before.seen?.runId && seen?.replication.isConnected && this.replica.link?.inSync;
    if (!primary.liveness.passing || primary.heartbeat.silentForMs > 0 || this.node.failover) this.cluster.wake();
    else if (!isSteady && (seen || (isDown && this.replica.link))) void primary.wake();
  }
}
