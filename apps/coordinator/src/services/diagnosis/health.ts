import type { History, NodeView, Plan, ReplicaView } from '@slotwise/protocol';
import type { Controller } from '../../controller/controller.ts';
import { addressOf } from '../../model/address.ts';
import type { Replica } from '../../model/replicas.ts';
import type { Liveness } from '../../model/liveness.ts';
import type { Cluster, ClusterNode } from '../../model/records.ts';
import { NodeStatistics } from './node-statistics.ts';
import { RecentLoad } from './recent-load.ts';
import { promotionOf, replicaStateOf } from './replica-states.ts';

const HISTORY_SAMPLES = 30_000;

interface ClusterStatistics {
  nodes: Map<string, NodeStatistics>;
  load: RecentLoad;
}

/** Keeps statistics and history from the controller's health checks of the nodes. */
export class Health {
  #clusters = new Map<string, ClusterStatistics>();
  readonly #timer: NodeJS.Timeout;

  constructor(private readonly controller: Controller) {
    const { intervalMs } = controller.ports.timings;
    controller.on('probe', (cluster, node, vitals) => {
      if (!controller.has(cluster.name)) return;
      this.statistics(cluster, node).record(vitals, controller.of(cluster.name).tasks.lastActiveAt, intervalMs / 4);
    });
    this.#timer = setInterval(() => this.#recordLoad(), intervalMs).unref();
  }

  close(): void {
    clearInterval(this.#timer);
  }

  liveness({ name }: Cluster, node: string): Liveness | undefined {
    return this.controller.has(name) ? this.controller.of(name).livenessOf(node) : undefined;
  }

  /** The lag is the primary's own figure, since the checks of the two servers are not made at the same moment. */
  replica(cluster: Cluster, node: ClusterNode, replica: Replica): Omit<ReplicaView, 'address'> {
    const { host, port } = addressOf(replica);
    const onPort = this.statistics(cluster, node.id).replicaLags.filter((lag) => lag.port === port);
    const lag = onPort.find((each) => each.host === host) ?? onPort.toSorted((a, b) => b.bytes - a.bytes)[0];
    const present = this.#present(cluster, node);
    const watched = present?.node.replicas?.find(({ url }) => url === replica.url);
    if (!watched) return { state: 'detached', status: 'unknown' };
    const view = replicaStateOf(present!.controller, present!.node, watched);
    return { ...view, lagBytes: view.state === 'in-sync' || view.state === 'syncing' ? lag?.bytes : undefined };
  }

  promotion(cluster: Cluster, node: ClusterNode): NodeView['promotion'] {
    const present = node.replicas && this.#present(cluster, node);
    return present && promotionOf(present.controller, present.node);
  }

  /** The node as it is now. A request that has waited for something may hold an older record, whose servers have no loops. */
  #present({ name }: Cluster, { id }: ClusterNode) {
    const controller = this.controller.has(name) ? this.controller.of(name) : undefined;
    return controller?.livenessOf(id) && { controller, node: controller.loopOf(id).node };
  }

  statistics(cluster: Cluster, node: string): NodeStatistics {
    const { nodes } = this.#of(cluster);
    if (!nodes.has(node)) nodes.set(node, new NodeStatistics());
    return nodes.get(node)!;
  }

  history(cluster: Cluster): History {
    const limit = Math.floor(HISTORY_SAMPLES / cluster.nodes.length);
    return { nodes: cluster.nodes.map(({ id }) => ({ id, samples: this.statistics(cluster, id).history(limit) })) };
  }

  /** Clients' commands a second on one node. */
  nodeTraffic(cluster: Cluster, node: string): number {
    return this.liveness(cluster, node)?.status === 'down' ? 0 : this.statistics(cluster, node).traffic;
  }

  /** Commands a second, now and over the last day. */
  traffic(cluster: Cluster): Plan['load'] {
    const now = Math.round(cluster.nodes.reduce((sum, { id }) => sum + this.nodeTraffic(cluster, id), 0));
    const { average, peak } = this.#of(cluster).load;
    return { now, recentAverage: Math.round(average), recentPeak: Math.max(now, Math.round(peak)) };
  }

  #of({ id }: Cluster): ClusterStatistics {
    if (!this.#clusters.has(id)) this.#clusters.set(id, { nodes: new Map(), load: new RecentLoad() });
    return this.#clusters.get(id)!;
  }

  /** Records each cluster's present traffic, and forgets the clusters and nodes that are gone. */
  #recordLoad(): void {
    const present = this.controller.clusters().map((cluster) => {
      const { load } = this.#of(cluster);
      load.record(this.traffic(cluster).now);
      const nodes = new Map(cluster.nodes.map(({ id }) => [id, this.statistics(cluster, id)]));
      return [cluster.id, { nodes, load }] as const;
    });
    this.#clusters = new Map(present);
  }
}
