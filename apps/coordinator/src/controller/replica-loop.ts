import type { ServerAction } from '../decide/actions.ts';
import { decideReplica, mustStop } from '../decide/replica.ts';
import { replicaAddress } from '../model/address.ts';
import { Liveness } from '../model/liveness.ts';
import type { ClusterNode } from '../model/records.ts';
import type { Replica, ReplicaState } from '../model/replicas.ts';
import type { Observation, ReplicaSettings } from '../model/servers.ts';
import type { ClusterController } from './cluster-controller.ts';
import { type Reading, ServerLoop } from './server-loop.ts';

/** A replica that has just lost its primary is found within this time, even across a change of leader. */
const STALE_AFTER_MS = 10_000;

interface ReplicaReading extends Reading {
  seen: Observation & ReplicaSettings;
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
        return { node, session, seen: { ...seen, ...(await session.readReplicaSettings()) }, askedAt };
      });
    });
    if (!this.stopped) this.#wakeDeciders(before);
  }

  protected override get watchedReplicas(): Replica[] {
    return [this.replica];
  }

  protected override onOverdue(): void {
    if (this.state.isDown) this.#wakeDeciders(this.state);
  }

  protected decide(reading: ReplicaReading): ServerAction[] | undefined {
    const { node, seen } = reading;
    if (node.failover !== this.node.failover) return undefined;
    const { replica, memory } = this;
    const { record: cluster, ownerOf } = this.cluster;
    const { isUp: isPrimaryUp, lastSeen: primary } = this.cluster.loopOf(node.id);
    const actions = decideReplica({ cluster, node: this.node, replica, seen, memory, ownerOf, isPrimaryUp, primary });
    if (actions.length === 0) this.#note(reading, mustStop(node, replica) ? node.failover!.id : undefined);
    else if (seen.runId !== this.#latest.seen?.runId) this.#note(reading, undefined);
    return actions;
  }

  #note({ seen, askedAt }: ReplicaReading, stoppedFor: string | undefined): void {
    const now = this.ports.runtime.elapsed();
    const last = this.#latest;
    const { offset, isConnected, disconnectedForMs = 0 } = seen.replication;
    if (offset !== last.seen?.replication.offset) this.#progressAt = now;
    this.#latest = {
      seen,
      askedAt,
      stoppedFor,
      disconnectedSince: isConnected ? undefined : (last.disconnectedSince ?? now),
      isStale: !isConnected && (last.isStale ?? disconnectedForMs > STALE_AFTER_MS),
      stalledForMs: askedAt - this.#progressAt,
    };
  }

  /** Wakes the cluster's loop if a failover may be due, and the primary's loop if it has to decide about this replica. */
  #wakeDeciders(before: ReplicaState): void {
    const { seen, isDown } = this.state;
    const { link } = this.replica;
    const primary = this.cluster.loopOf(this.node.id);
    if (!primary.isUp || this.node.failover) {
      this.cluster.wake();
      const isFirstAnswer = seen && (before.askedAt ?? -Infinity) < (primary.returnedAt ?? -Infinity);
      if (isFirstAnswer) void primary.wake();
      return;
    }
    const isSteady = seen?.runId === before.seen?.runId && seen?.replication.isConnected && link?.inSync;
    const isConnecting = seen !== undefined && seen.user === link?.user;
    if (!isSteady && !isConnecting && (seen || (isDown && link))) void primary.wake();
  }
}
