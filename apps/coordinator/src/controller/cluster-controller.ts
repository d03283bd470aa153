import { messageOf, type Migration } from '@slotwise/protocol';
import { serversToCheck } from '../decide/servers-to-check.ts';
import { afterSweepEvent, type SweepEvent } from '../decide/task-events.ts';
import { isSameTombstone } from '../decide/tombstone.ts';
import type { Change, Transition } from '../model/change.ts';
import { nodeOf } from '../model/cluster.ts';
import type { OwnerOfServer } from '../model/identity.ts';
import { Liveness } from '../model/liveness.ts';
import type { Published } from '../model/published.ts';
import type { Cluster, ClusterNode, Tombstone } from '../model/records.ts';
import type { Replica } from '../model/replicas.ts';
import type { UseCounts } from '../model/seal.ts';
import type { Vitals, WorkerLogin } from '../model/servers.ts';
import { ClusterLoop } from './cluster-loop.ts';
import { onEachServer } from './each-server.ts';
import { fenceLiveNodes, fenceNodes, type FenceTransition } from './fence.ts';
import { NodeLoop } from './node-loop.ts';
import type { Ports } from './ports.ts';
import { RecordWriter } from './record-writer.ts';
import { ReplicaLoop } from './replica-loop.ts';
import type { ServerLoop } from './server-loop.ts';
import { sealNodes } from './seal-cluster.ts';
import { TaskQueue } from './task-queue.ts';
import { TombstoneLoop } from './tombstone-loop.ts';

/** A cluster with more servers than this spreads their checks evenly over the interval. */
const SERVERS_CHECKED_TOGETHER = 32;

const replicaKey = (node: string, { url, passwordFrom }: Replica) => `${node} ${passwordFrom} ${url}`;

export interface StartOptions {
  /** A new cluster's nodes wait for `reconcile`, which takes a few at a time through their costly first check. */
  isNew?: boolean;
}

export interface ClusterEvents {
  commit(): void;
  map(published: Published): void;
  probe(node: string, vitals: Vitals): void;
}

/**
 * Runs one cluster. It alone commits the record and changes users on the servers. Requests and tasks give it
 * transitions, and its loops then bring the servers in line with whatever the record says.
 */
export class ClusterController {
  readonly writer: RecordWriter;
  readonly tasks: TaskQueue;
  /** The tasks that still want their freeze. */
  readonly freezeOwners = new Set<string>();
  /** The migration that has not ended, if any. */
  migration: Migration | undefined;
  readonly #clusterLoop = new ClusterLoop(this);
  #nodeLoops = new Map<string, NodeLoop>();
  #replicaLoops = new Map<string, ReplicaLoop>();
  #tombstoneLoops: TombstoneLoop[] = [];
  /** The record that the loops were last matched to. */
  #followed: Cluster | undefined;
  readonly #mapListeners = new Set<(cluster: Cluster) => void>();
  #state: 'new' | 'running' | 'stopped' = 'new';

  constructor(
    readonly ports: Ports,
    cluster: Cluster,
    readonly ownerOf: OwnerOfServer,
    readonly events: ClusterEvents,
  ) {
    this.writer = new RecordWriter(ports, cluster, (before, change) => this.#announce(before, change));
    this.tasks = new TaskQueue(ports.runtime, () => this.wake());
    this.#followRecord();
  }

  get published(): Published {
    return this.writer.published;
  }

  get record(): Cluster {
    return this.published.cluster;
  }

  get name(): string {
    return this.record.name;
  }

  start({ isNew }: StartOptions = {}): void {
    this.#state = 'running';
    const loops = isNew ? [...this.#replicaLoops.values()] : this.#serverLoops();
    const { intervalMs } = this.ports.timings;
    // A term's first check of a server is costly. Many at once would delay the clients that are coming back.
    const gapMs = loops.length > SERVERS_CHECKED_TOGETHER ? intervalMs / loops.length : 1;
    for (const [index, loop] of loops.entries()) loop.start((index * gapMs) % intervalMs);
    this.#clusterLoop.start();
  }

  stop(): void {
    this.#state = 'stopped';
    for (const loop of [this.#clusterLoop, ...this.#serverLoops()]) loop.stop();
  }

  /** Gives false if the transition had nothing to change. `committed` runs before anyone else hears of the change. */
  commit(transition: Transition, committed?: () => void): Promise<boolean> {
    return this.writer.commit(transition, () => (this.#followRecord(), committed?.()));
  }

  report(event: SweepEvent): Promise<boolean> {
    return this.commit((cluster) => afterSweepEvent(cluster, event));
  }

  /** Commits a change that the map does not show, and gives the record. */
  async update(change: (cluster: Cluster) => Cluster): Promise<Cluster> {
    await this.commit((cluster) => ({ cluster: change(cluster) }));
    return this.record;
  }

  /** Commits a change, which needs a `reason`. Once this resolves, whoever can reach the node's data has seen it. */
  fence(node: string, transition: FenceTransition): Promise<void> {
    return fenceNodes(this, [node], transition);
  }

  fenceLiveNodes(transition: Transition): Promise<void> {
    return fenceLiveNodes(this, transition);
  }

  /** Seals the cluster, and resolves once these nodes are sealed. */
  seal(nodes: readonly string[]): Promise<void> {
    return sealNodes(this, nodes);
  }

  /** A user through which a task may change a node's keys. Throws unless the server is still the one that the map names. */
  async createWorker(node: string): Promise<WorkerLogin> {
    const loop = this.loopOf(node);
    return loop.createWorker(await loop.readUnchanged());
  }

  /** Checks these nodes' servers now, their former ones too, and resolves when that is done or has failed. */
  async reconcile(ids: readonly string[]): Promise<void> {
    const wanted = new Set(ids);
    const former = this.#tombstoneLoops.filter(
      ({ tombstone }) => wanted.has(tombstone.id) && !this.#nodeLoops.has(tombstone.id),
    );
    const loops = [...ids.flatMap((id) => this.#nodeLoops.get(id) ?? []), ...former];
    await onEachServer(loops, (loop) => loop.wake());
  }

  /** Decides again on the cluster as a whole. */
  wake(): void {
    if (this.#state === 'running') this.#clusterLoop.decide();
  }

  loopOf(node: string): NodeLoop {
    return this.#nodeLoops.get(node) ?? this.#nodeLoops.get(nodeOf(this.record, node).id)!;
  }

  replicaLoopOf(node: string, replica: Replica): ReplicaLoop {
    return this.#replicaLoops.get(replicaKey(node, replica))!;
  }

  livenessOf(node: string): Liveness | undefined {
    return this.#nodeLoops.get(node)?.liveness;
  }

  /** The counts of a node's primary from the last minutes, oldest first. A server that is about to join has none. */
  earlierUseOf(node: string): readonly UseCounts[] {
    return this.#nodeLoops.get(node)?.useHistory.counts ?? [];
  }

  earlierUseOfReplica(node: string, replica: Replica): readonly UseCounts[] | undefined {
    const { liveness, useHistory } = this.replicaLoopOf(node, replica);
    return liveness.passing ? useHistory.counts : undefined;
  }

  /** The nodes worth asking: all but those that are down and failed their latest check. */
  liveNodes(): ClusterNode[] {
    return this.record.nodes.filter(({ id }) => this.livenessOf(id)!.isLive);
  }

  /** What the controller is trying to do and cannot yet, each with the reason. */
  blockedGoals(): Map<string, string> {
    return this.#clusterLoop.blockedGoals;
  }

  /** The servers that have left and may still let clients in, each with the reason. */
  openFormerServers(): (Tombstone & { error: string })[] {
    return this.#tombstoneLoops.flatMap(({ tombstone, failure }) =>
      failure ? { ...tombstone, error: messageOf(failure) } : [],
    );
  }

  /** Calls `listener` with each new version of the map, and gives a function that ends that. */
  onMap(listener: (cluster: Cluster) => void): () => void {
    this.#mapListeners.add(listener);
    return () => void this.#mapListeners.delete(listener);
  }

  #serverLoops(): ServerLoop[] {
    return [...this.#nodeLoops.values(), ...this.#replicaLoops.values(), ...this.#tombstoneLoops];
  }

  /** Keeps one loop for each server that the record names. A node's liveness outlasts a change of its address. */
  #followRecord(): void {
    const { nodes, tombstones } = this.record;
    if (this.#state === 'stopped' || (nodes === this.#followed?.nodes && tombstones === this.#followed.tombstones))
      return;
    this.#followed = this.record;
    const before = this.#serverLoops();
    const loopFor = (node: ClusterNode, index: number) => {
      const known = this.#nodeLoops.get(node.id);
      const isThere =
        known?.address.url === node.primary.url && known.address.passwordFrom === node.primary.passwordFrom;
      if (isThere) return Object.assign(known, { node });
      return new NodeLoop(this, node, known?.liveness ?? new Liveness(this.ports.timings.downAfterMs), index);
    };
    this.#nodeLoops = new Map(nodes.map((node, index) => [node.id, loopFor(node, index)]));
    const replicaLoopFor = (node: ClusterNode, replica: Replica): [string, ReplicaLoop] => {
      const known = this.replicaLoopOf(node.id, replica) as ReplicaLoop | undefined;
      const loop = known ? Object.assign(known, { node, replica }) : new ReplicaLoop(this, node, replica);
      return [replicaKey(node.id, replica), loop];
    };
    this.#replicaLoops = new Map(
      nodes.flatMap((node) => node.replicas?.map((replica) => replicaLoopFor(node, replica)) ?? []),
    );
    this.#tombstoneLoops = tombstones.map(
      (tombstone) =>
        this.#tombstoneLoops.find((loop) => isSameTombstone(loop.tombstone, tombstone)) ??
        new TombstoneLoop(this, tombstone),
    );
    const kept = new Set(this.#serverLoops());
    for (const loop of before) if (!kept.has(loop)) loop.stop();
  }

  /** Watchers hear first, since they are what a freeze waits for. Then each loop that the change concerns is woken. */
  #announce(before: Cluster, { reason }: Change): void {
    const after = this.record;
    this.events.commit();
    if (reason !== undefined) {
      this.events.map(this.published);
      for (const listener of this.#mapListeners) listener(after);
    }
    if (this.#state === 'stopped') return;
    const concerned = serversToCheck(before, after);
    // A recovered migration may fence a node before the cluster has started.
    for (const { id } of concerned.primaries) void this.loopOf(id).wake();
    if (this.#state === 'new') return;
    for (const loop of this.#tombstoneLoops) if (!before.tombstones.includes(loop.tombstone)) void loop.wake();
    for (const { id, replicas = [] } of concerned.replicas)
      for (const replica of replicas) void this.replicaLoopOf(id, replica).wake();
    this.wake();
  }
}
