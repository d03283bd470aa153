import { messageOf } from '@slotwise/protocol';
import { sweep } from '../services/clusters/sweep.ts';
import { deleteUnusedUsers, formerDataUsers } from '../redis/users.ts';
import type { Checkup, Responder } from '../services/diagnosis/health.ts';
import { nodeOf } from '../publish/publisher.ts';
import type { AuditStore } from '../model/store.ts';
import type { Cluster } from '../model/records.ts';
import { deadNodes, failOver, Homecomings, isSteady } from './cache-failover.ts';
import { type Context, type Deed, SELF } from './context.ts';
import { dismissFormer } from './former-servers.ts';
import { mendNode } from './mend-node.ts';
import { noteMapHead, surveyMaps } from './outdated.ts';
import { expirePasswords, isExpired } from './passwords.ts';
import { followSentinels } from './succession.ts';

/** CLIENT LIST is dear on a node with many clients, and a retired user does no harm. */
const ROUNDS_BETWEEN_DELETIONS = 15;

/** By what each is to do. */
type Jobs = Map<string, () => Promise<Deed | void>>;

/** Acts on what the health checks find. Each job looks at the present state, so one that fails is simply run again. */
export class Recovery implements Responder {
  readonly #running = new Set<string>();
  readonly #troubles = new Map<string, Map<string, string>>();
  readonly #deletedAt = new WeakMap<object, number>();
  readonly #homecomings: Homecomings;

  constructor(
    private readonly context: Context,
    private readonly audit: AuditStore,
  ) {
    this.#homecomings = new Homecomings(context);
  }

  /** Finds out whether the file is behind the nodes. Nothing may be published before this has resolved. */
  async vet(): Promise<void> {
    const { core } = this.context;
    const vetting = core.publisher.clusters().map(async (cluster) => {
      for (const { node, head } of await surveyMaps(core, cluster)) noteMapHead(core, cluster.name, node, head);
    });
    await Promise.all(vetting);
  }

  /** The jobs whose last run failed, each with its error. */
  troubles(cluster: Cluster): ReadonlyMap<string, string> {
    return this.#troubles.get(cluster.id) ?? new Map();
  }

  async checked(name: string, checkup: Checkup): Promise<void> {
    const { core, health } = this.context;
    this.#tell(name, await mendNode(core, name, checkup));
    const { node, admin, users } = checkup;
    const cluster = core.publisher.cluster(name);
    const retired = formerDataUsers(users, cluster.id, node.user).filter(({ active }) => !active);
    const waitMs = ROUNDS_BETWEEN_DELETIONS * health.timings.intervalMs;
    if (cluster.outdated || retired.length === 0 || Date.now() - (this.#deletedAt.get(admin) ?? 0) < waitMs) return;
    this.#deletedAt.set(admin, Date.now());
    await core.locks.users(name, node.id, () => deleteUnusedUsers(admin, retired));
  }

  round(cluster: Cluster): void {
    const { id, name } = cluster;
    const jobs = this.#jobsFor(cluster);
    const troubles = this.#troubles.get(id) ?? new Map<string, string>();
    this.#troubles.set(id, troubles);
    for (const job of troubles.keys()) if (!jobs.has(job)) troubles.delete(job);
    for (const [job, work] of jobs) {
      if (this.#running.has(id + job)) continue;
      this.#running.add(id + job);
      const done = (deed: Deed | void) => {
        troubles.delete(job);
        this.#tell(name, deed);
      };
      const failed = (error: unknown) => {
        if (!troubles.has(job)) this.context.core.log.warn({ cluster: name }, `Cannot yet ${job}. ${messageOf(error)}`);
        troubles.set(job, messageOf(error));
      };
      void work()
        .then(done, failed)
        .finally(() => this.#running.delete(id + job));
    }
  }

  #jobsFor(cluster: Cluster): Jobs {
    const { context } = this;
    const { core, health, migrations } = context;
    const { name } = cluster;
    const jobs: Jobs = new Map();
    if (cluster.outdated) return jobs;
    for (const node of cluster.nodes) {
      const { id } = node;
      if (node.sentinel) jobs.set(`follow the Sentinels of ${id}`, () => followSentinels(core, name, node));
      if (migrations.active(name) || !health.of(cluster, id)?.passing) continue;
      if (node.needsSweep) jobs.set(`purge leftover keys on ${id}`, () => this.#sweep(name, id));
      else if (node.lentSlots !== undefined && isSteady(health, cluster, id)) {
        jobs.set('give lent slots back', () => this.#homecomings.step(name, id));
      }
    }
    for (const former of cluster.formerServers ?? []) {
      jobs.set(`shut the server that was ${former.id} until ${former.since}`, () => dismissFormer(core, name, former));
    }
    if (cluster.otherPasswords?.some(isExpired)) {
      jobs.set('withdraw the former password', () => expirePasswords(core, name, health.live(cluster)));
    }
    const dead = deadNodes(health, cluster);
    if (dead.length > 0) jobs.set('spread the slots of dead nodes', () => failOver(context, name, dead));
    return jobs;
  }

  #sweep(name: string, nodeId: string): Promise<void> {
    const { core, migrations } = this.context;
    return core.locks.data(name, async () => {
      // A migration that is yet to be taken up again may have left the only safe copy of some slots on their source.
      if (migrations.active(name) || !nodeOf(core.publisher.cluster(name), nodeId).needsSweep) return;
      const deleted = await sweep(core, name, nodeId);
      if (deleted > 0) core.log.info({ cluster: name, node: nodeId, deleted }, 'Purged keys of slots owned elsewhere');
    });
  }

  #tell(cluster: string, deed: Deed | void): void {
    if (!deed) return;
    const { log } = this.context.core;
    log.warn({ cluster, action: deed.action }, deed.detail);
    this.audit
      .record({ actor: SELF, cluster, ...deed })
      .catch((err: unknown) => log.error({ err }, 'An audit entry was not stored'));
  }
}
