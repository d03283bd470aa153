import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { TestCluster } from '../harness/bed.ts';
import { countUp, fill, keysOn } from '../harness/keyspace.ts';
import { until } from '../harness/until.ts';
import {
  checks,
  enabledUsers,
  finding,
  mapNode,
  namesOn,
  problem,
  staleConnection,
  startBed,
  untilArmed,
  viewOf,
} from './setup.ts';

const PASSWORD = 'p@ss:word';
let bed;
// At the usual pace, a migration has time to finish on a former primary before the next round shuts it out.
beforeAll(async () => (bed = await startBed({ SLOTWISE_HEALTH_INTERVAL_MS: '1000' })));
afterAll(() => bed.stop());

/** A primary, its replica and a Sentinel, which takes a node that is silent for `downAfterMs` to be dead. */
async function replicated(id, downAfterMs = 60_000, replicaConfig = []) {
  const config = [`masterauth ${PASSWORD}`, 'repl-diskless-sync-delay 0'];
  const primary = await bed.server(id, { password: PASSWORD, config });
  const replica = await bed.server(id, {
    password: PASSWORD,
    config: [...config, ...replicaConfig, `replicaof 127.0.0.1 ${primary.port}`],
  });
  await until('the replica to sync', async () => /state=online/.test(await primary.admin.info('replication')));
  const sentinel = await bed.server(id, {
    args: ['--sentinel'],
    config: [
      `sentinel monitor main 127.0.0.1 ${primary.port} 1`,
      `sentinel auth-pass main ${PASSWORD}`,
      `sentinel down-after-milliseconds main ${downAfterMs}`,
      'sentinel failover-timeout main 5000',
      'user coordinator on >watching +sentinel|master +sentinel|get-master-addr-by-name +subscribe &*',
    ],
  });
  await until('Sentinel to see the replica', async () =>
    /master-link-status,ok/.test(await sentinel.admin.sentinel('REPLICAS', 'main')),
  );
  return Object.assign(primary, {
    replica,
    sentinel,
    node: { ...primary.node, sentinel: { name: 'main', urls: [`coordinator:watching@127.0.0.1:${sentinel.port}`] } },
    failOver: () => until('a failover to begin', () => sentinel.admin.sentinel('FAILOVER', 'main')),
    async replicate() {
      await primary.admin.publish('barrier', '');
      await until('the replica to catch up', async () => (await primary.admin.wait(1, 1000)) === 1);
    },
  });
}

async function clusterOf(name, servers, settings) {
  await bed.api.createCluster({ body: { name, nodes: servers.map(({ node }) => node), ...settings } });
  return new TestCluster(bed, name, servers);
}

const values = (count) => Array.from({ length: count }, (_, index) => `value ${index}`);
const readAll = (client, count) => client.mget(values(count).map((_, index) => `key:${index}`));

describe('Sentinel', () => {
  test('clients reach the promoted replica unaided, and the former primary gets nothing back', async () => {
    const n1 = await replicated('n1', 500);
    const cluster = await clusterOf('killed', [n1], { purpose: 'cache' });
    const client = await cluster.connect();
    const { user } = await mapNode(cluster, 'n1');
    await fill(client, 500);
    await n1.replicate();
    await n1.admin.config('REWRITE');
    await n1.kill();

    await untilArmed(cluster, 'n1', n1.replica);
    expect(await readAll(client, 500)).toEqual(values(500));
    expect(await client.set('after', 1)).toBe('OK');
    expect(await finding(cluster, 'no-replica')).toMatchObject({ node: 'n1' });

    await n1.start();
    await expect.poll(() => enabledUsers(n1)).not.toContain(user);
    await checks(cluster, 'n1', 2);
    expect((await mapNode(cluster, 'n1')).port).toBe(n1.replica.port);
    expect(JSON.stringify([await viewOf(cluster), bed.coordinator.output])).not.toMatch(/p@ss|p%40ss|watching/);
  });

  test('a former primary that still runs is shut before its successor is published', async () => {
    const n1 = await replicated('n1');
    const cluster = await clusterOf('switched', [n1]);
    const stale = await staleConnection(cluster, 'n1');
    await n1.failOver();
    await untilArmed(cluster, 'n1', n1.replica);
    await expect(stale.set('key', 'lost')).rejects.toThrow(/NOPERM|closed/);
  });

  test('a failover is followed on its announcement, without waiting for a poll', async () => {
    const unhurried = await startBed({ SLOTWISE_HEALTH_INTERVAL_MS: '3600000' });
    bed.onStop(() => unhurried.stop());
    const n1 = await replicated('n1');
    await unhurried.api.createCluster({ body: { name: 'announced', nodes: [n1.node] } });
    await expect.poll(() => n1.sentinel.admin.client('LIST')).toMatch(/sub=2/);
    await n1.failOver();
    await untilArmed(new TestCluster(unhurried, 'announced', [n1]), 'n1', n1.replica);
  });

  for (const end of ['source', 'target']) {
    test(`a migration whose ${end} fails over begins again, and loses nothing`, async () => {
      const [moving, plain] = await Promise.all([replicated('watched'), bed.server('plain')]);
      const [source, target] = end === 'source' ? [moving, plain] : [plain, moving];
      const cluster = await clusterOf(end, [source]);
      const client = await cluster.connect();
      await fill(client, 3000);
      const migration = await cluster.start(
        { addNodes: [target.node], accept: ['durability'] },
        { maxBytesPerSecond: 1000 },
      );
      await cluster.waitFor(migration, ({ keysCopied }) => keysCopied > 0);
      await moving.replicate();

      await moving.failOver();
      await untilArmed(cluster, 'watched', moving.replica);
      const counters = await namesOn(cluster, source.id, 50, 'counter');
      const counting = countUp(client, counters, 2);
      await expect.poll(() => counting.calls).toBeGreaterThan(100);
      await bed.api.throttleMigration({ name: cluster.name, id: migration.id, body: { maxBytesPerSecond: null } });
      expect(await cluster.waitFor(migration)).toMatchObject({ state: 'completed', report: { kept: [] } });

      const { totals, errors } = await counting.stop();
      expect(errors).toEqual([]);
      expect((await client.mget(counters)).map(Number)).toEqual(totals);
      expect(await readAll(client, 3000)).toEqual(values(3000));
      expect((await keysOn(plain)).length + (await keysOn(moving.replica)).length).toBe(3050);
    });
  }

  test('Sentinels that watch another server, or no such name, are refused', async () => {
    const [watched, other] = await Promise.all([replicated('n1'), bed.server('n1', { password: PASSWORD })]);
    const { sentinel } = watched.node;
    const create = (node) => bed.api.createCluster({ body: { name: 'refused', nodes: [node] } });
    await expect(create({ ...other.node, sentinel })).rejects.toMatchObject(
      problem('node-unsupported', /as the primary of main/),
    );
    await expect(create({ ...watched.node, sentinel: { ...sentinel, name: 'typo' } })).rejects.toMatchObject(
      problem('node-unreachable', /No such master/),
    );
    await expect(create({ ...watched.node, advertise: `127.0.0.1:${watched.port}` })).rejects.toMatchObject(
      problem('invalid-request', /advertise and sentinel/),
    );
    expect(await enabledUsers(watched)).toEqual([]);
  });
});

test('a database is not listed while a replica that the Sentinels could promote lacks it', async () => {
  const n1 = await replicated('n1', undefined, ['databases 2']);
  const listing = { keyMapping: { type: 'crc16', spread: { 2: [] } } };
  const lacks = problem('node-unsupported', new RegExp(`${n1.replica.port} of node n1 has no database 2`));
  await expect(clusterOf('small', [n1], listing)).rejects.toMatchObject(lacks);
  const { name } = await clusterOf('small', [n1]);
  await expect(bed.api.updateCluster({ name, body: listing })).rejects.toMatchObject(lacks);
});
