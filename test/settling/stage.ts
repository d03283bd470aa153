// A cluster whose servers stand behind relays, so that a test decides what a replica has when its primary is lost.
import { connect } from '@slotwise/client';
import { until } from '../harness/until.ts';
import { clusterOf, QUICK_SYNC, replicaStates, untilInSync } from '../replicas/setup.ts';
import { PATIENT, relayTo } from '../sdk/support.ts';

const NEVER = new Promise(() => {});

/** Clients and replicas reach the server through its `relay`. The coordinator goes straight, or by `coordinatorRelay`. */
async function relayedServer(bed, id, { config = [], executable, relaysCoordinator = false }) {
  const server = await bed.server(id, { config: [...QUICK_SYNC.config, ...config], executable });
  const relay = await relayTo(bed, server.port);
  const coordinatorRelay = relaysCoordinator ? await relayTo(bed, server.port) : undefined;
  const url = server.url.replace(/\d+$/, (port) => coordinatorRelay?.port ?? port);
  const links = { replicas: new Set(), clients: new Set(), all: new Set() };
  relay.inspect = (chunk, direction, link) => {
    if (direction !== 'request') return;
    links.all.add(link);
    if (chunk.includes('PSYNC')) links.replicas.add(link);
    if (chunk.includes('-data-')) links.clients.add(link);
    server.onRequest?.(chunk, link);
  };
  return Object.assign(server, {
    relay,
    coordinatorRelay,
    links,
    address: { url, advertise: `127.0.0.1:${relay.port}` },
  });
}

export class Stage {
  #endings = [];

  /** Node n1 has the replicas. With `spare`, a node n2 has half of the slots and none. */
  static async start(bed, { replicas = 1, spare = false, trial, keyMapping, ...options } = {}) {
    const stage = new Stage();
    const ids = [...Array(replicas + 1).fill('n1'), ...(spare ? ['n2'] : [])];
    const all = await Promise.all(ids.map((id) => relayedServer(bed, id, options)));
    stage.servers = all.filter(({ id }) => id === 'n1');
    stage.spare = all.find(({ id }) => id === 'n2');
    for (const server of all) server.node = { id: server.id, ...server.address };
    const [primary, ...others] = stage.servers;
    primary.node.replicas = others.map(({ address }) => address);
    stage.cluster = await clusterOf(bed, spare ? [primary, stage.spare] : [primary], { trial, keyMapping });
    stage.onStop(() => bed.api.deleteCluster({ name: stage.cluster.name, query: { unreachable: 'skip' } }));
    for (const server of all) stage.onStop(() => (server.admin.disconnect(), server.stop()));
    await stage.untilProtected();
    return stage;
  }

  onStop(ending) {
    this.#endings.push(ending);
  }

  async stop() {
    for (const ending of this.#endings.reverse()) await ending();
  }

  async node() {
    return (await this.cluster.map()).nodes.find(({ id }) => id === 'n1');
  }

  async primary() {
    const { port } = await this.node();
    return this.servers.find(({ relay }) => relay.port === port);
  }

  /** Resolves once a replica is in sync, and writes wait for it. */
  untilProtected() {
    const isInSync = async () => (await replicaStates(this.cluster, 'n1')).includes('in-sync');
    return until('writes to wait for a replica', async () => (await isInSync()) && (await this.node()).waitForReplica);
  }

  /** A client that has the newest map, and whose connection's mark has reached a replica. */
  async connect(options = {}, sdk = { connect }) {
    const client = await sdk.connect({ ...(await this.cluster.access()), ...PATIENT, ...options });
    for (const owner of [this, this.cluster.bed]) owner.onStop(() => client.disconnect());
    await client.set(await this.keyOn('n1', 'first'), 1);
    return client;
  }

  async keyOn(node, stem) {
    for (let i = 0; ; i++) if ((await this.cluster.locate(`{${i}}`)).node === node) return `{${i}}${stem}`;
  }

  async moveKey(key, to) {
    const moves = [{ slots: String((await this.cluster.locate(key)).slot), to }];
    const migration = await this.cluster.start({ moves, accept: ['durability'] });
    await until('the slot to move', async () => (await this.cluster.locate(key)).node === to);
    return migration;
  }

  /** Stops for good one of the flows through the primary's relay. */
  async block(flow) {
    const primary = await this.primary();
    const [links, direction] = {
      replication: [primary.links.replicas, 'reply'],
      confirmations: [primary.links.replicas, 'request'],
      requests: [primary.links.clients, 'request'],
      replies: [primary.links.clients, 'reply'],
    }[flow];
    for (const link of links) link.hold(direction, NEVER);
    return primary;
  }

  /** Kills the primary, and resolves with it once another has taken its place. */
  async failOver() {
    const primary = await this.primary();
    await primary.kill();
    primary.relay.cut();
    await this.untilReplaced(primary);
    return primary;
  }

  untilReplaced({ relay }) {
    return until('a failover', async () => {
      const { port, runId } = await this.node();
      return port !== relay.port && runId !== '';
    });
  }

  /** Starts the servers that are down, and resolves once they are in sync. */
  async recover() {
    for (const server of this.servers) if (!server.running) await server.start();
    await untilInSync(this.cluster, 'n1');
    await this.untilProtected();
  }
}

export const untilHas = (server, key, value) =>
  until(`${key} to be ${value}`, async () => (await server.admin.get(key)) === String(value));
