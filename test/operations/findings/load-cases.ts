// The findings on how keys and traffic are shared.
import { expect } from 'vitest';
import { fill } from '../../harness/keyspace.ts';
import { until } from '../../harness/until.ts';
import { clientReport, namesOn } from '../setup.ts';

const textWith = (pattern) => expect.stringMatching(pattern);
const runPlan =
  (cluster) =>
  ({ plan }) =>
    cluster.migrate(plan);

/** Reads keys in turn at a few hundred calls a second, in place of the cluster's earlier traffic, until `stopTraffic`. */
function read(cluster, client, keys) {
  cluster.stopTraffic?.();
  let next = 0;
  const timer = setInterval(() => {
    for (let n = 0; n < 20; n++) client.get(keys[next++ % keys.length]).catch(() => {});
  }, 40);
  cluster.stopTraffic = () => clearInterval(timer);
}

export const CASES = {
  async 'hot-key'(bed) {
    const cluster = await bed.cluster({ nodes: 2 });
    const client = await cluster.connect();
    await client.set('celebrity', 'read by all');
    read(cluster, client, ['celebrity']);
    async function remedy({ plan }) {
      expect(plan).toBeUndefined();
      read(cluster, await cluster.connect({ nearCache: { prefixes: ['celebrity'] } }), ['celebrity']);
    }
    return { cluster, remedy, shows: { title: 'The key celebrity is hot', remedy: textWith(/near cache/) } };
  },
  async 'hot-slot'(bed) {
    const cluster = await bed.cluster({ nodes: 2 });
    const client = await cluster.connect();
    const keys = (name) => Array.from({ length: 200 }, (_, n) => name(n));
    read(
      cluster,
      client,
      keys((n) => `{orders}:${n}`),
    );
    const spread = keys((n) => `{orders:${n}}`);
    return { cluster, remedy: () => read(cluster, client, spread) };
  },
  async 'uneven-traffic'(bed) {
    const cluster = await bed.cluster({ nodes: 2 });
    read(cluster, await cluster.connect(), await namesOn(cluster, 'n1', 40));
    // Until the client has reported enough, the plan says so and moves nothing.
    const remedy = async ({ plan }) => {
      await until('enough reports', async () => (await cluster.plan(plan)).slotsMoved > 15, { everyMs: 1000 });
      await cluster.migrate(plan);
    };
    return { cluster, remedy, shows: { node: 'n1', plan: { balanceBy: 'traffic' } } };
  },
  async 'uneven-memory'(bed) {
    const cluster = await bed.cluster({ nodes: 2 });
    const client = await cluster.connect();
    for (const key of await namesOn(cluster, 'n2', 100)) await client.set(key, 'x'.repeat(50_000));
    return { cluster, remedy: runPlan(cluster), shows: { node: 'n2', evidence: textWith(/200% of its fair share/) } };
  },
  async 'uneven-slots'(bed) {
    const cluster = await bed.cluster({ nodes: 2 });
    await cluster.migrate({ moves: [{ slots: '0-3999', to: 'n2' }] });
    return { cluster, remedy: runPlan(cluster) };
  },
  async 'few-virtual-nodes'(bed) {
    const cluster = await bed.cluster({ nodes: 4, strategy: { type: 'ring', virtualNodes: 1 } });
    return { cluster, remedy: runPlan(cluster) };
  },
  async 'big-key'(bed) {
    const cluster = await bed.cluster({ nodes: 1 });
    const client = await cluster.connect();
    await client.set('whole', 'x'.repeat(9e6));
    const remedy = () => client.del('whole').then(() => fill(client, 9, { value: () => 'x'.repeat(1e6) }));
    return { cluster, remedy, shows: { evidence: textWith(/^whole/) } };
  },
  async 'big-group'(bed) {
    const cluster = await bed.cluster({ nodes: 2, keyMapping: { type: 'crc16', groups: { jobs: ['job:*'] } } });
    const client = await cluster.connect();
    await fill(client, 1000, { value: () => 'x'.repeat(500) });
    await client.set('job:1', 'x'.repeat(1e6));
    const { node } = await cluster.locate('job:1');
    return { cluster, remedy: () => cluster.migrate({ weights: { [node]: 5 } }) };
  },
  async 'big-home'(bed) {
    const cluster = await bed.cluster({ nodes: 2, keyMapping: { type: 'crc16', spread: { 1: [] } } });
    const client = await cluster.connect({ db: 1 });
    await fill(client, 300, { prefix: 'page cache:', value: () => 'x'.repeat(4000) });
    await fill(client, 100, { prefix: 'job:' });
    const shows = {
      title: "Database 1 has outgrown a node's share",
      remedy: textWith(/slotwise database spread \w+ 1 'page cache:\*'$/),
    };
    return { cluster, remedy: runPlan(cluster), shows };
  },
  async 'client-lag'(bed) {
    const cluster = await bed.cluster({ nodes: 2 });
    await cluster.migrate({ moves: [{ slots: '100', to: 'n2' }] });
    const report = (mapVersion) =>
      bed.api.reportClient({ name: cluster.name, id: 'stuck', body: clientReport({ name: 'stuck', mapVersion }) });
    await report(1);
    const remedy = async () => report((await cluster.map()).version);
    return { cluster, remedy, shows: { evidence: textWith(/stuck at 127.0.0.1 has 1/) } };
  },
};
