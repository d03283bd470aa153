import { connect } from '@slotwise/client';
import { CoordinatorProcess, ProxyProcess, RedisProcess } from '@slotwise/cli/sandbox';
import { createApiClient, hasEnded } from '@slotwise/protocol';
import { Standbys } from './standbys.ts';
import { until } from './until.ts';
import { connectAs, INSPECTOR, TESTER, withUsers } from './users.ts';

/**
 * A real coordinator process and any number of real Redis processes. It does not depend on the test runner, so
 * benchmarks use it too. Whoever starts one calls `stop()`, which also ends every server and client made through it.
 */
export class Bed {
  #endings = [];
  #made = 0;

  /**
   * With a number of `coordinators` they share a PostgreSQL database, as `standbys`. `coordinator` is then the first
   * to lead, and `url` lists them all, the followers first. SLOTWISE_TEST_COORDINATORS gives every bed that number.
   */
  static async start({ coordinators = Number(process.env.SLOTWISE_TEST_COORDINATORS), ...options } = {}) {
    const bed = new Bed();
    if (coordinators > 0) bed.standbys = await Standbys.start({ coordinators, ...options });
    const all = bed.standbys?.coordinators ?? [await new CoordinatorProcess(options).start()];
    [bed.coordinator] = all;
    bed.url = all
      .map(({ url }) => url)
      .toReversed()
      .join();
    bed.api = createApiClient({ url: bed.url, token: bed.coordinator.token });
    return bed;
  }

  onStop(ending) {
    this.#endings.push(ending);
  }

  /** A RedisProcess with an `id`, a `node` for request bodies, and plain ioredis as the inspector (`admin`) and the `tester`. */
  async server(id, options = {}) {
    const server = await new RedisProcess(withUsers(options)).start();
    const [admin, tester] = [INSPECTOR, TESTER].map((user) => connectAs(user, server));
    this.onStop(() => (admin.disconnect(), tester.disconnect(), server.stop()));
    return Object.assign(server, { id, node: { id, url: server.url }, admin, tester });
  }

  /** A cluster on new servers n1, n2, … The `spares` after them are running but unknown to the coordinator. */
  async cluster({ nodes = 3, spares = 0, redis = {}, name = `c${++this.#made}`, ...settings } = {}) {
    const servers = await Promise.all(
      Array.from({ length: nodes + spares }, (_, i) => this.server(`n${i + 1}`, redis)),
    );
    await this.api.createCluster({
      body: { name, nodes: servers.slice(0, nodes).map((server) => server.node), ...settings },
    });
    return new TestCluster(this, name, servers);
  }

  /** Ends every server, client and cluster, and keeps the coordinator, which would otherwise go on checking them all. */
  async clear() {
    await Promise.all(this.#endings.splice(0).map((ending) => ending()));
    const { items } = await this.api.listClusters({});
    await Promise.all(items.map(({ name }) => this.api.deleteCluster({ name, query: { unreachable: 'skip' } })));
  }

  async stop() {
    await Promise.all([
      (this.standbys ?? this.coordinator).stop(),
      ...this.#endings.splice(0).map((ending) => ending()),
    ]);
  }
}

export class TestCluster {
  constructor(bed, name, servers) {
    Object.assign(this, { bed, api: bed.api, name, servers });
  }

  server(id) {
    return this.servers.find((server) => server.id === id);
  }

  /** The options by which the SDK, the connector and the proxy reach this cluster, with a client token. */
  async access() {
    this.token ??= (
      await this.api.createToken({ body: { name: this.name, role: 'client', cluster: this.name } })
    ).token;
    return { coordinator: this.bed.url, cluster: this.name, token: this.token };
  }

  /** A ProxyProcess, whose `url` holds the password. `args` are more options for `slotwise proxy`. */
  async proxy(options = {}) {
    const proxy = new ProxyProcess({ ...(await this.access()), ...options });
    this.bed.onStop(() => proxy.stop());
    return proxy.start();
  }

  /** An SDK client. */
  async connect(options = {}) {
    const client = await connect({ ...(await this.access()), ...options });
    this.bed.onStop(() => client.disconnect());
    return client;
  }

  map() {
    return this.api.getMap({ name: this.name });
  }

  /** `{ slot, node, version }` */
  locate(key) {
    return this.api.locate({ name: this.name, query: { key } });
  }

  plan(body) {
    return this.api.createPlan({ name: this.name, body });
  }

  /** Plans a change and starts it. */
  async start(change, options = {}) {
    const plan = await this.plan(change);
    return this.api.startMigration({ name: this.name, body: { planId: plan.id, ...options } });
  }

  /** The migration once it meets the condition, which by default is that it has ended. */
  waitFor({ id }, condition = hasEnded) {
    return until(`migration ${id} to reach the awaited state`, async () => {
      const migration = await this.api.getMigration({ name: this.name, id });
      return condition(migration) && migration;
    });
  }

  /** Plans and runs a change, and throws unless it completes. */
  async migrate(change, options) {
    const migration = await this.waitFor(await this.start(change, options));
    if (migration.state !== 'completed') throw new Error(`The migration ${migration.state}: ${migration.reason}`);
    return migration;
  }
}
