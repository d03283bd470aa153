import { setTimeout as sleep } from 'node:timers/promises';
import { connect } from '@slotwise/client';
import {
  type ApiClient,
  type CreateCluster,
  createApiClient,
  hasEnded,
  type Migration,
  type Plan,
} from '@slotwise/protocol';
import { CoordinatorProcess, ProxyProcess, RedisProcess } from '../sandbox/index.ts';
import { Customers } from './customers.ts';

export const SPARE = 'redis-4';

/** The demo's coordinator. It and every server started here end with this process. */
export class DemoEnvironment {
  readonly api: ApiClient;

  private constructor(readonly coordinator: CoordinatorProcess) {
    this.api = createApiClient({ url: coordinator.url, token: coordinator.token });
  }

  static async start(): Promise<DemoEnvironment> {
    return new DemoEnvironment(await new CoordinatorProcess().start());
  }

  /** Starts a cluster of three servers and a spare, and connects a service to it. */
  async cluster(settings: Omit<CreateCluster, 'nodes'>, service: string, count: number): Promise<Customers> {
    const { name } = settings;
    const servers = await Promise.all([1, 2, 3, 4].map(() => new RedisProcess().start()));
    const nodes = servers.map(({ url }, index) => ({ id: `redis-${index + 1}`, url }));
    await this.api.createCluster({ body: { ...settings, nodes: nodes.slice(0, 3) } });
    await this.api.addSpare({ name, body: nodes[3]! });
    return this.#connect(name, service, count);
  }

  /** Starts a store of two nodes with a replica each, and connects a service to it. */
  async replicatedCluster(name: string, service: string, count: number) {
    const config = ['repl-diskless-sync-delay 0'];
    const servers = await Promise.all([1, 2, 3, 4].map(() => new RedisProcess({ config }).start()));
    const nodes = [0, 1].map((index) => ({
      id: `redis-${index + 1}`,
      url: servers[index]!.url,
      replicas: [{ url: servers[index + 2]!.url }],
    }));
    await this.api.createCluster({ body: { name, nodes } });
    return { servers, customers: await this.#connect(name, service, count) };
  }

  async #connect(name: string, service: string, count: number): Promise<Customers> {
    const { token } = await this.api.createToken({ body: { name: service, role: 'client', cluster: name } });
    return new Customers(
      await connect({ coordinator: this.coordinator.url, cluster: name, token, name: service }),
      count,
    );
  }

  /** Starts a proxy to a cluster, with a client token of its own. */
  async proxy(cluster: string): Promise<ProxyProcess> {
    const { token } = await this.api.createToken({ body: { name: 'proxy', role: 'client', cluster } });
    return new ProxyProcess({ coordinator: this.coordinator.url, cluster, token }).start();
  }

  /** Carries out a plan, and returns its migration once that has ended. */
  async run(name: string, plan: Plan): Promise<Migration> {
    let migration = await this.api.startMigration({ name, body: { planId: plan.id } });
    while (!hasEnded(migration)) {
      await sleep(100);
      migration = await this.api.getMigration({ name, id: migration.id });
    }
    return migration;
  }
}
