import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { slotwise } from '../cli/run.ts';
import { TestCluster } from '../harness/bed.ts';
import { REDIS_8 } from '../harness/newer-servers.ts';
import { nodeView, startBed } from '../operations/setup.ts';
import { during, PATIENT, times } from '../sdk/support.ts';
import { clusterOf, QUICK_SYNC, replicatedServer, untilInSync } from './setup.ts';

let bed;
beforeAll(async () => (bed = await startBed({ SLOTWISE_DOWN_AFTER_MS: '1500' })));
afterAll(() => bed.stop());

const run = (line) => slotwise(bed.coordinator, line.split(' '));
async function ok(line) {
  const { code, out, err } = await run(line);
  expect([code, code && err]).toEqual([0, 0]);
  return out + err;
}
const servers = (count) => Promise.all(times(count, () => bed.server('n1', QUICK_SYNC)));
const addressOf = ({ port }) => `redis://127.0.0.1:${port}`;
const replicasOf = async (cluster, id) => (await nodeView(cluster, id)).replicas?.map(({ address }) => address);

test('replicas are given on create, add and update, and are shown with their lag', async () => {
  const [a, b, c, d, e] = await servers(5);
  const cluster = new TestCluster(bed, 'typed', []);
  expect((await run(`cluster create typed n1=${a.url} --replica n9=${b.url}`)).err).toContain('names node n9');
  await ok(`cluster create typed n1=${a.url} --replica n1=${b.url} --acknowledge Primary --no-trial`);
  await ok(`node add typed n2=${c.url} --replica ${d.url} --yes`);
  await ok(`node update typed n1 --replica 127.0.0.1:${b.port} --replica ${e.url}`);
  expect([await replicasOf(cluster, 'n1'), await replicasOf(cluster, 'n2')]).toEqual([
    [b, e].map(addressOf),
    [addressOf(d)],
  ]);

  await ok('cluster update typed --acknowledge replicated');
  await expect
    .poll(() => ok('cluster show typed'))
    .toMatch(new RegExp(`n1 +${addressOf(e)} +up +in-sync +\\d+ B +yes`));
  expect(await ok('metrics')).toContain(
    `slotwise_replica_lag_bytes{cluster="typed",node="n1",replica="${addressOf(e)}"}`,
  );
  await ok('node update typed n2 --replica none');
  expect(await replicasOf(cluster, 'n2')).toBeUndefined();
});

test('a cluster file keeps describing its cluster after a primary and a replica have changed places', async () => {
  const [a, b, c] = await servers(3);
  const cluster = new TestCluster(bed, 'filed', []);
  const path = join(bed.coordinator.dir, 'filed.yaml');
  const apply = (node, settings = '') => {
    writeFileSync(path, `name: filed\ntrial: false\n${settings}\nnodes:\n  - { id: n1, url: '${a.url}', ${node} }\n`);
    return run('apply filed.yaml --yes').then(({ out, err }) => out + err);
  };
  expect(await apply(`replicas: ['${b.url}']`)).toContain(`+ replica ${addressOf(b)} of node n1`);
  await untilInSync(cluster, 'n1');
  await ok('export filed exported.yaml');
  expect(readFileSync(join(bed.coordinator.dir, 'exported.yaml'), 'utf8')).not.toContain(b.password);

  await ok(`node switchover filed n1 --to 127.0.0.1:${b.port}`);
  expect(await apply(`replicas: ['${b.url}']`)).toContain('Nothing to change');
  expect(await apply('')).toContain('Nothing to change');
  expect(await ok('apply exported.yaml')).toContain('Nothing to change');
  expect(await apply(`replicas: ['${c.url}']`)).toContain('slotwise node switchover filed n1');
  expect(await apply(`replicas: ['${a.url}']`)).toContain('is already given');

  const changes = await apply(`replicas: ['${b.url}', { url: '${c.url}' }]`, 'acknowledge: primary');
  expect(changes).toContain('~ acknowledge replicated → primary');
  expect((await nodeView(cluster, 'n1')).address).toBe(addressOf(b));
  expect(await replicasOf(cluster, 'n1')).toEqual([c, a].map(addressOf));
});

test.skipIf(REDIS_8.missing)('the runbook upgrades every server with no failed call', async () => {
  const primary = await replicatedServer(bed, 'n1');
  const cluster = await clusterOf(bed, [primary]);
  const { name } = cluster;
  const client = await cluster.connect(PATIENT);
  /** Stops the server, and starts the newer release on its port, empty. */
  const upgrade = async (server) => {
    await server.kill('SIGTERM');
    server.executable = REDIS_8.executable;
    await server.start();
    await expect.poll(() => server.admin.info('replication')).toContain('master_link_status:up');
    await untilInSync(cluster, 'n1');
  };
  const runbook = async () => {
    await upgrade(primary.replicas[0]);
    await ok(`node switchover ${name} n1`);
    await upgrade(primary);
  };
  let count = 0;
  await during(runbook, async () => expect(await client.incr('count')).toBe(++count));
  for (const { admin } of [primary, ...primary.replicas]) {
    expect([await admin.info('server'), await admin.get('count')]).toEqual([
      expect.stringContaining('redis_version:8.'),
      String(count),
    ]);
  }
});
