import { parseSlots } from '@slotwise/placement';
import type { ClusterView, NodeView } from '@slotwise/protocol';
import type { FastifyInstance } from 'fastify';
import { collectDefaultMetrics, Gauge, Histogram, Registry } from 'prom-client';
import type { Coordinator } from '../main.ts';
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
];

/** Prometheus metrics. Gauges are read at each scrape, so a node or cluster that is gone leaves no series behind. */
export class Metrics {
  readonly #registry = new Registry();
  readonly #updates: ((clusters: ClusterView[]) => void)[] = [];

  constructor(
    app: FastifyInstance,
    private readonly coordinator: Pick<Coordinator, 'controller' | 'migrations' | 'viewOf'>,
    feed: EventStreams,
  ) {
    collectDefaultMetrics({ register: this.#registry, eventLoopMonitoringPrecision: 100 });
    this.#timeRequests(app);
    const { migrations } = coordinator;
    const { controller } = coordinator;
    const clusterGauges: GaugeSpec<ClusterView>[] = [
      ['cluster_healthy', '1 if the cluster is healthy', ({ health }) => +(health === 'healthy')],
      ['map_version', 'The version of the current map', ({ version }) => version],
      [
        'frozen_slots',
        'Slots that are frozen now',
        ({ name }) => controller.cluster(name).freezes.flatMap(({ slots }) => parseSlots(slots)).length,
      ],
      ['watchers', 'Open event streams', ({ name }) => feed.countOf(name)],
      ['migration_active', '1 while a migration has not ended', ({ activeMigration }) => +Boolean(activeMigration)],
      ['migration_progress_ratio', 'Of the active migration', ({ name }) => migrations.active(name)?.progress],
      ['migration_bytes_per_second', 'Of the active migration', ({ name }) => migrations.active(name)?.bytesPerSecond],
    ];
    for (const [name, help, read] of clusterGauges) {
      this.#gauge(name, help, ['cluster'], (cluster, set) => set([cluster.name], read(cluster)));
    }
    for (const [name, help, read] of NODE_GAUGES) {
      this.#gauge(`node_${name}`, help, ['cluster', 'node'], (cluster, set) => {
        for (const node of cluster.nodes) set([cluster.name, node.id], read(node));
      });
    }
  }

  #gauge(
    name: string,
    help: string,
    labelNames: string[],
    fill: (cluster: ClusterView, set: (labels: string[], value: number | undefined) => void) => void,
  ): void {
    const gauge = new Gauge({ name: `slotwise_${name}`, help, labelNames, registers: [this.#registry] });
    this.#updates.push((clusters) => {
      gauge.reset();
      for (const cluster of clusters) {
        fill(cluster, (labels, value) => value !== undefined && gauge.labels(...labels).set(value));
      }
    });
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

  scrape(): Promise<string> {
    const clusters = this.coordinator.controller.clusters().map(this.coordinator.viewOf);
    for (const update of this.#updates) update(clusters);
    return this.#registry.metrics();
  }
}
