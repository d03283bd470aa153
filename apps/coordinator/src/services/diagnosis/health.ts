import { setTimeout as sleep } from 'node:timers/promises';
import type { History, Plan } from '@slotwise/protocol';
import type { Connection } from '../../redis/connection.ts';
import type { Core } from '../../publish/core.ts';
import type { Timings } from '../../model/settings.ts';
import type { Cluster, ClusterNode } from '../../model/records.ts';
import { type Met, NodeHealth } from './node-health.ts';
import { COMMANDS, type Fittings, type Reading, readFittings, readVitals } from './probe.ts';
import { RecentLoad } from './recent-load.ts';

/** In a cluster larger than this, nodes take turns to have their users and map looked at. */
const FITTINGS_PER_ROUND = 100;
const HISTORY_SAMPLES = 30_000;

export interface Checkup extends Reading, Fittings {
  /** As it was published before the check began. */
  node: ClusterNode;
  admin: Connection;
}

/** Whoever acts on what the checks find. */
export interface Responder {
  /** Rejects if the node cannot serve. */
  checked(name: string, checkup: Checkup): Promise<void>;
  /** Called once an interval. */
  round(cluster: Cluster): void;
}

interface Watch {
  node: ClusterNode;
  health: NodeHealth;
  stopped?: boolean;
}

interface ClusterWatch {
  name: string;
  nodes: Map<string, Watch>;
  load: RecentLoad;
}

/** Checks every node in a loop of its own, so that a dead one delays no other. */
export class Health {
  readonly #clusters = new Map<string, ClusterWatch>();
  #responder: Responder | undefined;
  #timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly core: Core,
    readonly timings: Timings,
  ) {}

  start(responder: Responder): void {
    this.#responder = responder;
    this.core.publisher.on('map', ({ cluster }) => this.#timer && this.#follow(cluster));
    this.#timer = setInterval(() => this.#round(), this.timings.intervalMs).unref();
    this.#round();
  }

  close(): void {
    clearInterval(this.#timer);
    this.#timer = undefined;
    for (const id of this.#clusters.keys()) this.#forget(id);
  }

  of(cluster: Cluster, nodeId: string): NodeHealth | undefined {
    return this.#clusters.get(cluster.id)?.nodes.get(nodeId)?.health;
  }

  /** The nodes worth asking: all but those that are down and failed their latest check. */
  live(cluster: Cluster): ClusterNode[] {
    return cluster.nodes.filter(({ id }) => {
      const health = this.of(cluster, id);
      return health?.status !== 'down' || health.passing;
    });
  }

  history(cluster: Cluster): History {
    const limit = Math.floor(HISTORY_SAMPLES / cluster.nodes.length);
    return { nodes: cluster.nodes.map(({ id }) => ({ id, samples: this.of(cluster, id)?.history(limit) ?? [] })) };
  }

  /** Commands a second, now and over the last day. */
  traffic(cluster: Cluster): Plan['load'] {
    const now = Math.round(cluster.nodes.reduce((sum, { id }) => sum + (this.of(cluster, id)?.traffic ?? 0), 0));
    const { average = 0, peak = 0 } = this.#clusters.get(cluster.id)?.load ?? {};
    return { now, recentAverage: Math.round(average), recentPeak: Math.max(now, Math.round(peak)) };
  }

  #round(): void {
    const clusters = this.core.publisher.clusters();
    const living = new Set(clusters.map(({ id }) => id));
    for (const id of this.#clusters.keys()) if (!living.has(id)) this.#forget(id);
    for (const cluster of clusters) {
      this.#follow(cluster).load.record(this.traffic(cluster).now);
      this.#responder?.round(cluster);
    }
  }

  #forget(clusterId: string): void {
    for (const watch of this.#clusters.get(clusterId)!.nodes.values()) watch.stopped = true;
    this.#clusters.delete(clusterId);
  }

  #follow({ id, name, nodes }: Cluster): ClusterWatch {
    const cluster = this.#clusters.get(id) ?? { name, nodes: new Map<string, Watch>(), load: new RecentLoad() };
    this.#clusters.set(id, cluster);
    const before = cluster.nodes;
    cluster.nodes = new Map();
    for (const [index, node] of nodes.entries()) {
      const known = before.get(node.id);
      const watch = known ?? { node, health: new NodeHealth(this.timings.downAfterMs) };
      watch.node = node;
      cluster.nodes.set(node.id, watch);
      before.delete(node.id);
      // A millisecond apart, so that a large cluster's checks spread over the interval.
      if (!known) void this.#watch(cluster, watch, index);
    }
    for (const gone of before.values()) gone.stopped = true;
    return cluster;
  }

  async #watch(cluster: ClusterWatch, watch: Watch, offset: number): Promise<void> {
    const { intervalMs } = this.timings;
    const { health } = watch;
    await sleep(offset % intervalMs, undefined, { ref: false });
    for (let turn = offset; !watch.stopped; turn++) {
      const [start, status] = [performance.now(), health.status];
      await this.#check(cluster, watch, turn % Math.ceil(cluster.nodes.size / FITTINGS_PER_ROUND) === 0);
      if (health.status !== status && (status !== 'unknown' || health.error) && !watch.stopped) {
        const where = { cluster: cluster.name, node: watch.node.id };
        if (health.error) this.core.log.warn(where, `Node down. ${health.error}`);
        else this.core.log.info(where, 'Node up again');
      }
      await sleep(Math.max(intervalMs / 4, start + intervalMs - performance.now()), undefined, { ref: false });
    }
  }

  async #check({ name }: ClusterWatch, watch: Watch, itsTurn: boolean): Promise<void> {
    const { node, health } = watch;
    let met: Met = 'nobody';
    // A node that hangs is not asked again, and a late answer still counts.
    const asked = performance.now();
    let intervals = 0;
    const overdue = setInterval(() => health.overdue(node.id, asked, ++intervals), this.timings.intervalMs).unref();
    try {
      const admin = await this.core.admins.get(node);
      const reading = await readVitals(admin);
      const own = health.ownCommands;
      const { run_id, role } = reading.info;
      if (run_id !== node.runId || role !== 'master') met = 'stranger';
      const suspect = !health.passing || met === 'stranger';
      const fittings = itsTurn || suspect ? await readFittings(admin) : undefined;
      clearInterval(overdue);
      if (met === 'nobody') met = 'node';
      if (fittings) health.holdsMap = fittings.head !== undefined;
      health.record(reading, own, this.core.locks.dataHeldAt(name));
      health.ownCommands += COMMANDS.vitals + (fittings ? COMMANDS.fittings : 0);
      if (fittings && !watch.stopped) await this.#responder?.checked(name, { ...reading, ...fittings, node, admin });
      health.pass();
    } catch (error) {
      clearInterval(overdue);
      health.fail(error, met);
    }
  }
}
