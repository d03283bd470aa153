import { parseSlots } from '@slotwise/placement';
import {
  type ClusterView,
  type Finding,
  FINDING_CODES,
  type Migration,
  type NodeView,
  type ReplicaView,
} from '@slotwise/protocol';
import type { FastifyInstance } from 'fastify';
import { collectDefaultMetrics, Gauge, Histogram, Registry } from 'prom-client';
import type { Leader } from '../leader.ts';
import type { Coordinator } from '../coordinator.ts';
import { total } from '../model/figures.ts';
import type { Published } from '../model/published.ts';
import type { Hold } from '../model/records.ts';
import type { Examination } from '../services/diagnosis/doctor/doctor.ts';
import { DoctorForMetrics } from '../services/diagnosis/doctor/for-metrics.ts';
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
  holds: Hold[];
  examination: Examination | undefined;
}

const CLUSTER_GAUGES: GaugeSpec<LedCluster>[] = [
  ['cluster_healthy', '1 if the cluster is healthy', ({ health }) => +(health === 'healthy')],
  ['migration_active', '1 while a migration has not ended', ({ migration }) => +Boolean(migration)],
  [
    'migration_progress_ratio',
    'The progress of the active migration, from 0 to 1',
    ({ migration }) => migration?.progress,
  ],
  [
    'migration_bytes_per_second',
    'The copying rate of the active migration',
    ({ migration }) => migration?.bytesPerSecond,
  ],
  [
    'migration_failed',
    '1 if the latest migration failed',
    ({ examination }) => examination && +(examination.lastMigration?.state === 'failed'),
  ],
];

const SAFETY_GAUGES: GaugeSpec<[cluster: LedCluster, node: string]>[] = [
  [
    'held_keys',
    'Keys that the node holds because they may be last copies',
    // A hold that has not been counted yet stands for at least one key.
    ([{ holds }, id]) => total(holds.filter(({ node }) => node === id).map(({ count = 1 }) => count)),
  ],
  [
    'outside_clients',
    'Connections that use its data without Slotwise',
    ([{ examination }, id]) => examination?.outsideClients.get(id),
  ],
];

const sizeGauges = (what: string): GaugeSpec<{ keys: number; bytes: number }>[] => [
  ['keys', `Keys of ${what}, from a sample`, ({ keys }) => keys],
  ['bytes', `Memory of ${what}, from a sample`, ({ bytes }) => bytes],
];

const FINDING_GAUGE: GaugeSpec<Finding[]> = [
  'findings',
  "The doctor's findings that nobody has acknowledged",
  ({ length }) => length,
];

/** Every code and severity has a series, so that a zero means that the doctor has looked. */
function findingSeries({ name, examination }: LedCluster): Series<Finding[]>[] {
  if (!examination) return [];
  return FINDING_CODES.flatMap((code) =>
    ['info', 'warning', 'critical'].map((severity): Series<Finding[]> => [
      [name, code, severity],
      examination.findings.filter((finding) => finding.code === code && finding.severity === severity),
    ]),
  );
}

const ELECTION_GAUGES: GaugeSpec<Coordinator['election']>[] = [
  ['leader', '1 if this coordinator leads', ({ hasLease }) => +hasLease],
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
  readonly #doctors = new WeakMap<Leader, DoctorForMetrics>();
  readonly #updates: ((clusters: LedCluster[]) => void)[] = [];

  constructor(
    app: FastifyInstance,
    private readonly coordinator: Coordinator,
    streams: EventStreams,
  ) {
    collectDefaultMetrics({ register: this.#registry, eventLoopMonitoringPrecision: 100 });
    this.#timeRequests(app);
    const watchers: GaugeSpec<Published> = [
      'watchers',
      'Open event streams',
      ({ cluster }) => streams.countOf(cluster.name),
    ];
    this.#gauges('', ELECTION_GAUGES, [], () => [[[], coordinator.election]]);
    this.#gauges('', [...MAP_GAUGES, watchers], ['cluster'], () =>
      coordinator.maps.all().map((map): Series<Published> => [[map.cluster.name], map]),
    );
    this.#gauges('', CLUSTER_GAUGES, ['cluster'], (clusters) =>
      clusters.map((cluster): Series<LedCluster> => [[cluster.name], cluster]),
    );
    this.#gauges('', [FINDING_GAUGE], ['cluster', 'code', 'severity'], (clusters) => clusters.flatMap(findingSeries));
    this.#gauges('node_', SAFETY_GAUGES, ['cluster', 'node'], (clusters) =>
      clusters.flatMap((cluster) =>
        cluster.nodes.map(({ id }): Series<[LedCluster, string]> => [
          [cluster.name, id],
          [cluster, id],
        ]),
      ),
    );
    this.#gauges('node_', NODE_GAUGES, ['cluster', 'node'], (clusters) =>
      clusters.flatMap(({ name, nodes }) => nodes.map((node): Series<NodeView> => [[name, node.id], node])),
    );
    const databases = (clusters: LedCluster[]) =>
      clusters.flatMap(({ name, examination }) => examination?.databases.map((view) => ({ name, ...view })) ?? []);
    this.#gauges('node_db_', sizeGauges('a database on the node'), ['cluster', 'db', 'node'], (clusters) =>
      databases(clusters).flatMap(({ name, db, nodes }) =>
        nodes.map((node): Series<typeof node> => [[name, String(db), node.id], node]),
      ),
    );
    this.#gauges('node_home_', sizeGauges("a database's home"), ['cluster', 'db', 'node'], (clusters) =>
      databases(clusters).flatMap(({ name, db, home }): Series<NonNullable<typeof home>>[] =>
        home ? [[[name, String(db), home.node], home]] : [],
      ),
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
      request.log.debug({ ms: reply.elapsedTime, actor: request.caller?.token.name, ...labels }, 'Request');
      done();
    });
  }

  get contentType(): string {
    return this.#registry.contentType;
  }

  #ledBy(leader: Leader): Promise<LedCluster[]> {
    if (!this.#doctors.has(leader)) this.#doctors.set(leader, new DoctorForMetrics(leader));
    const clusters = leader.controller.clusters().map(async (cluster) => ({
      ...leader.viewOf(cluster),
      migration: leader.migrations.active(cluster.name),
      holds: cluster.holds,
      examination: await this.#doctors.get(leader)!.examine(cluster),
    }));
    return Promise.all(clusters);
  }

  async scrape(): Promise<string> {
    const leader = await this.coordinator.leader()?.catch(() => undefined);
    const clusters = leader ? await this.#ledBy(leader) : [];
    for (const update of this.#updates) update(clusters);
    return this.#registry.metrics();
  }
}
