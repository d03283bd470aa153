import { parseSlots } from '@slotwise/placement';
import type { ClusterView, Migration, NodeView, ReplicaView } from '@slotwise/protocol';
import type { FastifyInstance } from 'fastify';
import { collectDefaultMetrics, Gauge, Histogram, Registry } from 'prom-client';
import type { RunningMember } from '../member.ts';
import type { Published } from '../model/published.ts';
import type { EventStreams } from './event-streams.ts';

type GaugeSpec<T> = [name: string, help: string, read: (subject: T) => number | undefined];

const NODE_GAUGES: GaugeSpec<NodeView>[] = [
  [
    'up',
    '1 if the node is up, 0 if it is down',
    ({ status }) => (status === 'unknown' ? undefined : +(status === 'up')),
  ],
  ['slots', 'Slots that the node owns', ({ slots }) => slots],
  ['keys', 'Keys on the node', ({ stats }) => stats?.keys],
  ['memory_used_bytes', 'Memory in use on the node', ({ stats }) => stats?.usedMemory],
  ['memory_max_bytes', "The node's maxmemory, 0 for none", ({ stats }) => stats?.maxMemory],
  ['commands_per_second', 'Commands a second on the node', ({ stats }) => stats?.opsPerSecond],
  ['latency_seconds', 'The round trip of the last health check', ({ stats }) => stats && stats.latencyMs / 1000],
  [
    'waits_for_replica',
    '1 if writes wait for a managed replica',
    (node) => node.replicas && +Boolean(node.waitsForReplica),
  ],
];

const REPLICA_GAUGES: GaugeSpec<ReplicaView>[] = [
  ['in_sync', '1 if the replica can be promoted', ({ state }) => +(state === 'in-sync')],
  ['lag_bytes', 'How much of the replication stream it has yet to acknowledge', ({ lagBytes }) => lagBytes],
];

const MAP_GAUGES: GaugeSpec<Published>[] = [
  ['map_version', 'The version of the current map', ({ cluster }) => cluster.version],
  [
    'frozen_slots',
    'Slots that are frozen now',
    ({ cluster }) => cluster.freezes.flatMap(({ slots }) => parseSlots(slots)).length,
  ],
];

/** What only the leader knows of a cluster. */
interface LedCluster extends ClusterView {
  migration: Migration | undefined;
}

const CLUSTER_GAUGES: GaugeSpec<LedCluster>[] = [
  ['cluster_healthy', '1 if the cluster is healthy', ({ health }) => +(health === 'healthy')],
  ['migration_active', '1 while a migration has not ended', ({ migration }) => +Boolean(migration)],
  ['migration_progress_ratio', 'Of the active migration', ({ migration }) => migration?.progress],
  ['migration_bytes_per_second', 'Of the active migration', ({ migration }) => migration?.bytesPerSecond],
];

const ELECTION_GAUGES: GaugeSpec<RunningMember['election']>[] = [
  ['leader', '1 if this coordinator leads', ({ holdsLease }) => +holdsLease],
  [
    'term',
    'Rises each time that a coordinator begins to lead',
    ({ term, roster }) => (term?.id ?? roster?.term)?.number,
  ],
  ['coordinators', 'Running coordinators that share the database', ({ roster }) => roster?.members.length],
  ['database_up', '1 if the database answers', ({ outage }) => +!outage],
];

type Series<T> = [labels: string[], subject: T];

/** Prometheus metrics. Gauges are read at each scrape, so a node or cluster that is gone leaves no series behind. */
export class Metrics {
  readonly #registry = new Registry();
  readonly #updates: ((clusters: LedCluster[]) => void)[] = [];

  constructor(
    app: FastifyInstance,
    private readonly member: RunningMember,
    feed: EventStreams,
  ) {
    collectDefaultMetrics({ register: this.#registry, eventLoopMonitoringPrecision: 100 });
    this.#timeRequests(app);
    const watchers: GaugeSpec<Published> = [
      'watchers',
      'Open event streams',
      ({ cluster }) => feed.countOf(cluster.name),
    ];
    this.#gauges('', ELECTION_GAUGES, [], () => [[[], member.election]]);
    this.#gauges('', [...MAP_GAUGES, watchers], ['cluster'], () =>
      member.maps.all().map((map): Series<Published> => [[map.cluster.name], map]),
    );
    this.#gauges('', CLUSTER_GAUGES, ['cluster'], (clusters) =>
      clusters.map((cluster): Series<LedCluster> => [[cluster.name], cluster]),
    );
    this.#gauges('node_', NODE_GAUGES, ['cluster', 'node'], (clusters) =>
      clusters.flatMap(({ name, nodes }) => nodes.map((node): Series<NodeView> => [[name, node.id], node])),
    );
    this.#gauges('replica_', REPLICA_GAUGES, ['cluster', 'node', 'replica'], (clusters) =>
      clusters.flatMap(({ name, nodes }) =>
        nodes.flatMap(({ id, replicas = [] }) =>
          replicas.map((replica): Series<ReplicaView> => [[name, id, replica.address], replica]),
        ),
      ),
    );
  }

  #gauges<T>(
    prefix: string,
    specs: GaugeSpec<T>[],
    labelNames: string[],
    seriesOf: (clusters: LedCluster[]) => Series<T>[],
  ): void {
    for (const [name, help, read] of specs) {
      const gauge = new Gauge({ name: `slotwise_${prefix}${name}`, help, labelNames, registers: [this.#registry] });
      this.#updates.push((clusters) => {
        gauge.reset();
        for (const [labels, subject] of seriesOf(clusters)) {
          const value = read(subject);
          if (value !== undefined) gauge.labels(...labels).set(value);
        }
      });
    }
  }

  #timeRequests(app: FastifyInstance): void {
    const durations = new Histogram({
      name: 'slotwise_http_request_duration_seconds',
      help: 'Time to answer a request, event streams aside',
      labelNames: ['method', 'route', 'status'],
      buckets: [0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10],
      registers: [this.#registry],
    });
    app.addHook('onResponse', (request, reply, done) => {
      // The label is the route's pattern, because the path itself may hold a key.
      const labels = { method: request.method, route: request.routeOptions.url ?? 'other', status: reply.statusCode };
      const wasStream = labels.route.endsWith('/events') && labels.status === 200;
      if (!wasStream) durations.observe(labels, reply.elapsedTime / 1000);
      request.log.debug({ ...labels, ms: reply.elapsedTime, actor: request.caller?.token.name }, 'Request');
      done();
    });
  }

  get contentType(): string {
    return this.#registry.contentType;
  }

  async scrape(): Promise<string> {
    const leader = await this.member.coordinator()?.catch(() => undefined);
    const clusters = (leader?.controller.clusters() ?? []).map((cluster) => ({
      ...leader!.viewOf(cluster),
      migration: leader!.migrations.active(cluster.name),
    }));
    for (const update of this.#updates) update(clusters);
    return this.#registry.metrics();
  }
}
