import { EventEmitter } from 'node:events';
import { SlotwiseError } from '@slotwise/protocol';
import { detectStaleDatabase, markOutdated } from '../decide/stale-database.ts';
import { primaryAddress } from '../model/address.ts';
import type { OwnerOfServer } from '../model/identity.ts';
import { Published } from '../model/published.ts';
import type { Cluster } from '../model/records.ts';
import { resultWithin } from '../model/runtime.ts';
import type { Observation, Vitals } from '../model/servers.ts';
import type { Commit } from '../model/store.ts';
import { Admission } from './admission.ts';
import { ClusterController, type StartOptions } from './cluster-controller.ts';
import type { Ports } from './ports.ts';
import { commitUntilKnown } from './record-writer.ts';
import { TermSessions } from './term-sessions.ts';

const SURVEY_TIMEOUT_MS = 2000;

/** Creates, restores and deletes clusters, and has a `ClusterController` for each. */
export class Controller extends EventEmitter<{
  map: [Published];
  deleted: [name: string];
  probe: [cluster: Cluster, node: string, vitals: Vitals];
}> {
  readonly admission: Admission;
  readonly #sessions: TermSessions;
  readonly #clusters = new Map<string, ClusterController>();
  /** The names of clusters whose first commit is under way. */
  readonly #newNames = new Set<string>();
  #owners: Map<string, ReturnType<OwnerOfServer>> | undefined;

  constructor(
    readonly ports: Ports,
    stored: Cluster[],
  ) {
    super();
    this.#sessions = new TermSessions(ports);
    this.admission = new Admission(ports.servers, (cluster) => this.#sessions.portsOf(() => cluster), this.ownerOf);
    ports.term.ended.addEventListener('abort', () => this.#stop());
    for (const cluster of stored) this.#add(cluster);
  }

  readonly ownerOf: OwnerOfServer = (runId) => {
    this.#owners ??= new Map(
      this.clusters().flatMap(({ name, nodes }) =>
        nodes.flatMap(({ id, primary, replicas = [] }) =>
          [primary.runId, ...replicas.flatMap(({ link }) => link?.runId ?? [])].map(
            (each) => [each, { cluster: name, node: id }] as const,
          ),
        ),
      ),
    );
    return this.#owners.get(runId);
  };

  /** Finds out whether the database is behind the nodes. Nothing may be published before this has resolved. */
  async detectStaleDatabase(): Promise<void> {
    const check = async (cluster: ClusterController) => {
      for (const { node, seen } of await this.survey(cluster.record)) {
        const outdated = detectStaleDatabase(cluster.record, node, seen);
        if (outdated) await cluster.commit(markOutdated(outdated));
      }
    };
    await Promise.all(Array.from(this.#clusters.values(), check));
  }

  /** Observes those of a cluster's nodes that answer soon. */
  async survey({ nodes }: Cluster): Promise<{ node: string; seen: Observation }[]> {
    const { runtime, servers } = this.ports;
    const observe = async (node: Cluster['nodes'][number]) => {
      const observing = servers.connect(primaryAddress(node)).then((session) => session.observe());
      const seen = await resultWithin(runtime, SURVEY_TIMEOUT_MS, observing);
      return seen ? [{ node: node.id, seen }] : [];
    };
    return (await Promise.all(nodes.map(observe))).flat();
  }

  /** Runs the clusters until the term ends. */
  start(): void {
    this.ports.term.ended.throwIfAborted();
    for (const cluster of this.#clusters.values()) cluster.start();
  }

  #stop(): void {
    for (const cluster of this.#clusters.values()) {
      cluster.stop();
      cluster.tasks.cancelAll('This coordinator no longer leads.');
    }
  }

  clusters(): Cluster[] {
    return Array.from(this.#clusters.values(), ({ record }) => record);
  }

  has(name: string): boolean {
    return this.#clusters.has(name);
  }

  of(name: string): ClusterController {
    const cluster = this.#clusters.get(name);
    if (!cluster) throw new SlotwiseError('cluster-not-found', `There is no cluster named ${name}.`);
    return cluster;
  }

  current(name: string): Published {
    return this.of(name).published;
  }

  cluster(name: string): Cluster {
    return this.of(name).record;
  }

  assertNameFree(name: string): void {
    if (!this.has(name) && !this.#newNames.has(name)) return;
    throw new SlotwiseError('cluster-exists', `A cluster named ${name} already exists.`);
  }

  /** Commits a cluster whose nodes have been admitted, and gives each of them its first map. */
  async create(cluster: Cluster): Promise<void> {
    await this.#insert(
      cluster,
      { map: { text: new Published(cluster).mapText, reason: 'Cluster made' } },
      { isNew: true },
    );
    await this.of(cluster.name).reconcile(cluster.nodes.map(({ id }) => id));
  }

  /** Takes up a cluster from a backup. Gives false if another cluster has its name, or the backup is no newer. */
  async restore(cluster: Cluster, alongside: Pick<Commit, 'history'>): Promise<boolean> {
    const present = this.#clusters.get(cluster.name);
    if (!present) return this.#insert(cluster, alongside).then(() => true);
    const isNewer = () => present.record.id === cluster.id && present.record.version < cluster.version;
    const reason = 'A newer state of the cluster was restored.';
    if (!isNewer() || !(await this.#end(present, { ...alongside, cluster }, reason, isNewer))) return false;
    this.#start({ ...cluster, revision: present.record.revision + 1 });
    return true;
  }

  /** Forgets a cluster, with its maps, plans, migrations and client tokens. Gives its last record. */
  async delete(name: string): Promise<Cluster> {
    const cluster = this.of(name);
    await this.#end(cluster, { cluster: 'deleted' }, 'The cluster is being deleted.');
    this.emit('deleted', name);
    return cluster.record;
  }

  async #insert(cluster: Cluster, alongside: Partial<Commit>, options?: StartOptions): Promise<void> {
    this.assertNameFree(cluster.name);
    this.#newNames.add(cluster.name);
    try {
      await commitUntilKnown(this.ports, { ...alongside, clusterId: cluster.id, expectedRevision: 'absent', cluster });
    } finally {
      this.#newNames.delete(cluster.name);
    }
    this.#start(cluster, options);
  }

  #end(
    cluster: ClusterController,
    replacement: Pick<Commit, 'cluster'> & Partial<Commit>,
    reason: string,
    isDue = () => true,
  ): Promise<boolean> {
    const end = async () => {
      const ended = await cluster.writer.end(replacement, () => {
        if (cluster.migration) throw new SlotwiseError('migration-in-progress', 'A migration has just been started.');
        return isDue();
      });
      if (!ended) return false;
      cluster.stop();
      this.#clusters.delete(cluster.name);
      this.#owners = undefined;
      return true;
    };
    return cluster.tasks.run(end, { preempt: reason });
  }

  #start(record: Cluster, options?: StartOptions): void {
    this.ports.term.ended.throwIfAborted();
    const cluster = this.#add(record);
    cluster.start(options);
    this.emit('map', cluster.published);
  }

  #add(record: Cluster): ClusterController {
    const ports = this.#sessions.portsOf(() => cluster.record);
    const cluster: ClusterController = new ClusterController(ports, record, this.ownerOf, {
      commit: () => (this.#owners = undefined),
      map: (published) => this.emit('map', published),
      probe: (node, vitals) => this.emit('probe', cluster.record, node, vitals),
    });
    this.#clusters.set(record.name, cluster);
    this.#owners = undefined;
    return cluster;
  }
}
