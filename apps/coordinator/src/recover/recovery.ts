import { messageOf, type Migration } from '@slotwise/protocol';
import { sweep } from '../clusters/sweep.ts';
import { deleteUnusedUsers, formerDataUsers } from '../nodes/users.ts';
import type { Checkup, Health, Responder } from '../observe/health.ts';
import type { Core } from '../publish/core.ts';
import { nodeOf } from '../publish/publisher.ts';
import type { Cluster, ClusterNode } from '../store/records.ts';
import { dismissFormer } from './former-servers.ts';
import { mendNode } from './mend-node.ts';
import { noteMapHead, surveyMaps } from './outdated.ts';
import { expirePasswords, isExpired } from './passwords.ts';
import { followSentinels } from './succession.ts';

/** CLIENT LIST is dear on a node with many clients, and a retired user does no harm. */
const ROUNDS_BETWEEN_DELETIONS = 15;

/** What recovery needs of migrations. */
export interface MigrationControl {
  active(name: string): Migration | undefined;
  /** Fails the running migration, and resolves once it has tidied up. */
  interrupt(name: string, reason: string): Promise<void>;
}

/** Acts on what the health checks find. Each job looks at the present state, so one that fails is simply run again. */
export class Recovery implements Responder {
  readonly #running = new Set<string>();
  readonly #troubles = new Map<string, Map<string, string>>();
  readonly #deletedAt = new WeakMap<object, number>();

  constructor(
    private readonly core: Core,
    private readonly health: Health,
    private readonly migrations: MigrationControl,
  ) {}

  /** Finds out whether the file is behind the nodes. Nothing may be published before this has resolved. */
  async vet(): Promise<void> {
    const vetting = this.core.publisher.clusters().map(async (cluster) => {
      for (const { node, head } of await surveyMaps(this.core, cluster))
        noteMapHead(this.core, cluster.name, node, head);
    });
    await Promise.all(vetting);
  }

  /** The jobs whose last run failed, each with its error. */
  troubles(cluster: Cluster): ReadonlyMap<string, string> {
    return this.#troubles.get(cluster.id) ?? new Map();
  }

  /** The nodes that passed their latest check, or have had none yet. */
  live(cluster: Cluster): ClusterNode[] {
    return cluster.nodes.filter(({ id }) => {
      const health = this.health.of(cluster, id);
      return !health || health.passing || health.status !== 'down';
    });
  }

  async checked(name: string, checkup: Checkup): Promise<void> {
    await mendNode(this.core, name, checkup);
    const { node, admin, users } = checkup;
    const cluster = this.core.publisher.cluster(name);
    const retired = formerDataUsers(users, cluster.id, node.user).filter(({ active }) => !active);
    const waitMs = ROUNDS_BETWEEN_DELETIONS * this.health.timings.intervalMs;
    if (cluster.outdated || retired.length === 0 || Date.now() - (this.#deletedAt.get(admin) ?? 0) < waitMs) return;
    this.#deletedAt.set(admin, Date.now());
    await this.core.locks.users(name, node.id, () => deleteUnusedUsers(admin, retired));
  }

  round(cluster: Cluster): void {
    const { core } = this;
    const { name } = cluster;
    const jobs = new Map<string, () => Promise<unknown>>();
    for (const node of cluster.nodes) {
      if (node.sentinel) jobs.set(`follow the Sentinels of ${node.id}`, () => followSentinels(core, name, node));
      if (node.needsSweep && this.health.of(cluster, node.id)?.passing && !this.migrations.active(name)) {
        jobs.set(`purge leftover keys on ${node.id}`, () => this.#sweep(name, node.id));
      }
    }
    for (const former of cluster.formerServers ?? []) {
      jobs.set(`shut the server that was ${former.id} until ${former.since}`, () => dismissFormer(core, name, former));
    }
    if (cluster.otherPasswords?.some(isExpired)) {
      jobs.set('withdraw the former password', () => expirePasswords(core, name, this.live(cluster)));
    }
    this.#run(cluster, cluster.outdated ? new Map() : jobs);
  }

  #run({ id, name }: Cluster, jobs: Map<string, () => Promise<unknown>>): void {
    const troubles = this.#troubles.get(id) ?? new Map<string, string>();
    this.#troubles.set(id, troubles);
    for (const job of troubles.keys()) if (!jobs.has(job)) troubles.delete(job);
    for (const [job, work] of jobs) {
      if (this.#running.has(id + job)) continue;
      this.#running.add(id + job);
      const failed = (error: unknown) => {
        if (!troubles.has(job)) this.core.log.warn({ cluster: name }, `Cannot yet ${job}. ${messageOf(error)}`);
        troubles.set(job, messageOf(error));
      };
      void work()
        .then(() => troubles.delete(job), failed)
        .finally(() => this.#running.delete(id + job));
    }
  }

  #sweep(name: string, nodeId: string): Promise<void> {
    const { core } = this;
    return core.locks.data(name, async () => {
      // Between a migration's attempts, a source may hold the only safe copy of slots that it has handed over.
      if (this.migrations.active(name) || !nodeOf(core.publisher.cluster(name), nodeId).needsSweep) return;
      const deleted = await sweep(core, name, nodeId);
      if (deleted > 0) core.log.info({ cluster: name, node: nodeId, deleted }, 'Purged keys of slots owned elsewhere');
    });
  }
}
