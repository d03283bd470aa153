import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { homeSlot } from '@slotwise/placement';
import { tableOf } from '@slotwise/protocol';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { slotwise } from '../cli/run.ts';
import { Bed } from '../harness/bed.ts';
import { Relay } from '../harness/relay.ts';
import { until } from '../harness/until.ts';

const JOBS = { type: 'crc16', groups: { jobs: ['job:*', 'queue'] } };

let bed;
const run = (...args) => slotwise(bed.coordinator, args);
const patch = ({ name }, body) => bed.api.updateCluster({ name, body });
const spares = (cluster) => ({ addNodes: cluster.servers.slice(1).map(({ node }) => node) });

beforeAll(async () => (bed = await Bed.start()));
afterAll(() => bed.stop());

test('groups change under a connected client, keep keys together through a split, and are then fixed', async () => {
  const cluster = await bed.cluster({ nodes: 1, spares: 2 });
  const redis = await cluster.connect();
  const keys = Array.from({ length: 600 }, (_, i) => `job:${i}`);
  await redis.mset(Object.fromEntries(keys.map((key) => [key, 'x'.repeat(500)])));
  await expect(redis.rename('job:1', 'job:2')).rejects.toMatchObject({ code: 'cross-slot' });
  const stalePlan = await cluster.plan(spares(cluster));
  expect((await cluster.map()).format).toBe(1);

  await patch(cluster, { keyMapping: JOBS });
  expect((await cluster.map()).format).toBe(2);
  await expect(bed.api.startMigration({ name: cluster.name, body: { planId: stalePlan.id } })).rejects.toMatchObject({
    code: 'plan-stale',
  });
  await cluster.migrate(spares(cluster));

  const home = await cluster.locate('job:1');
  expect(home).toMatchObject({ slot: (await cluster.locate('jobs')).slot, group: 'jobs' });
  expect(await cluster.server(home.node).admin.exists(keys)).toBe(600);
  expect(await redis.multi().get('job:1').rpush('queue', 1).exec()).toMatchObject([
    [null, 'x'.repeat(500)],
    [null, 1],
  ]);
  await expect(patch(cluster, { keyMapping: { type: 'crc16' } })).rejects.toMatchObject({ code: 'cluster-split' });
  await expect(patch(cluster, { trial: true })).rejects.toMatchObject({ code: 'cluster-split' });
  await patch(cluster, { keyMapping: JOBS });
  await until('the doctor to name the group', async () =>
    (await bed.api.diagnose({ name: cluster.name })).findings.some(({ title }) =>
      /group jobs has outgrown/.test(title),
    ),
  );
});

test('calls that were made before a change of groups follow their keys to the new slots', async () => {
  const cluster = await bed.cluster({ nodes: 1, spares: 1 });
  const redis = await cluster.connect();
  const popped = redis.blpop('queue', 0);
  const parted = redis.blpop('job:{a}', 'other:{a}', 0).catch((error) => error);
  await until('both to block', async () => /blocked_clients:2/.test(await cluster.server('n1').admin.info('clients')));
  await patch(cluster, { keyMapping: JOBS });
  expect(await parted).toMatchObject({ code: 'cross-slot' });

  await cluster.migrate({
    ...spares(cluster),
    moves: [{ slots: String((await cluster.locate('queue')).slot), to: 'n2' }],
  });
  await redis.rpush('queue', 'first');
  expect(await popped).toEqual(['queue', 'first']);
});

test('a client that missed a change of groups and a split finds every key', async () => {
  const cluster = await bed.cluster({ nodes: 1, spares: 2, trial: true });
  const relay = await Relay.start(bed.coordinator.port);
  bed.onStop(() => relay.stop());
  const redis = await cluster.connect({ coordinator: `http://127.0.0.1:${relay.port}` });
  const keys = Array.from({ length: 30 }, (_, i) => (i % 2 ? `job:${i}` : `other:${i}`));
  await redis.mset(keys.flatMap((key) => [key, 1]));
  relay.refusing = true;
  relay.cut();
  await patch(cluster, { keyMapping: JOBS });
  await cluster.migrate(spares(cluster));

  const [counts, values, together, apart] = await Promise.all([
    Promise.all(keys.map((key) => redis.incr(key))),
    redis.mget(keys),
    redis.multi().incr('job:1').incr('job:3').exec(),
    redis.rename('other:0', 'other:2').catch((error) => error),
  ]);
  expect([new Set(counts), new Set(values)]).toEqual([new Set([2]), new Set(['2'])]);
  expect(together).toEqual([
    [null, 3],
    [null, 3],
  ]);
  expect(apart).toMatchObject({ code: 'cross-slot' });
});

test('a change is refused with its reason', async () => {
  const cluster = await bed.cluster({ nodes: 1, spares: 1, keyMapping: { type: 'numeric', width: 10 } });
  const { name } = cluster;
  const regroup = (rule) => patch(cluster, { keyMapping: { ...rule, groups: JOBS.groups } });
  await expect(regroup({ type: 'crc16' })).rejects.toThrow(/Only the groups/);
  await expect(regroup({ type: 'numeric', width: 11 })).rejects.toThrow(/Only the groups/);

  const window = { from: new Date(Date.now() + 3_600_000).toISOString() };
  const migration = await cluster.start(spares(cluster), { window });
  await expect(regroup({ type: 'numeric' })).rejects.toMatchObject({ code: 'migration-in-progress' });
  await bed.api.abortMigration({ name, id: migration.id });
  await cluster.waitFor(migration);

  expect((await regroup({ type: 'numeric' })).keyMapping).toEqual({ type: 'numeric', width: 10, groups: JOBS.groups });
});

test('a split cluster lists a database whose keys are in place, and unlists one that is empty', async () => {
  const cluster = await bed.cluster({ nodes: 2 });
  const list = (spread) => patch(cluster, { keyMapping: { type: 'crc16', spread }, minLiveNodes: 2 });
  const home = tableOf(await cluster.map())[homeSlot(3)];
  const [owner, other] = [home, home === 'n1' ? 'n2' : 'n1'].map((id) => cluster.server(id).admin);
  for (const admin of [owner, other]) await admin.multi().select(3).set('mine', 1).select(0).exec();
  await expect(list({ 3: [] })).rejects.toThrow(`the key mine in database 3, but clients would look for it on ${home}`);
  await expect(list({ 16: [] })).rejects.toThrow('has no database 16');
  await other.multi().select(3).del('mine').select(0).exec();

  const { version } = await cluster.map();
  expect(await list({ 3: [] })).toMatchObject({ version: version + 1, minLiveNodes: 2 });
  await expect(list({ 3: ['*'] })).rejects.toThrow(/Make a plan/);
  await expect(list({})).rejects.toThrow(`Database 3 has keys, such as mine on node ${home}`);
  await owner.multi().select(3).del('mine').select(0).exec();
  expect((await list({})).keyMapping).toEqual({ type: 'crc16' });
  expect((await cluster.map()).frozen).toBe('');
});

test('a sole owner gives a database back with its keys, if a plain client can reach them', async () => {
  const cluster = await bed.cluster({ nodes: 1, keyMapping: { type: 'crc16', spread: { 3: [] } } });
  const { tester, admin } = cluster.server('n1');
  await admin.multi().select(3).set('mine', 1).select(0).exec();
  await patch(cluster, { keyMapping: { type: 'crc16', spread: {} }, trustedUsers: [tester.options.username] });
  await tester.select(3);
  expect(await until('its rights', () => tester.get('mine').catch(() => {}))).toBe('1');
});

test('a lexical range finds the keys of a group', async () => {
  const keyMapping = { type: 'lexical', splits: ['c', 'm', 'x'], groups: { z: ['a:2'] } };
  const redis = await (await bed.cluster({ nodes: 2, keyMapping })).connect();
  await redis.mset('a:1', 1, 'a:2', 2, 'z', 3);
  const found = [];
  for await (const { key } of redis.range({ from: 'a', to: 'b' })) found.push(key);
  expect(found).toEqual(['a:1', 'a:2']);
});

test('the cluster file and the command line change groups', async () => {
  const { url } = await bed.server('n1');
  const apply = (settings) => {
    writeFileSync(join(bed.coordinator.dir, 'c.yaml'), `name: filed\nnodes:\n  - ${url}\n${settings}`);
    return run('apply', 'c.yaml', '--yes');
  };
  const groups = async () => JSON.parse((await run('group', 'list', 'filed', '--json')).out);
  await apply('');
  const grouped = 'trial: true\nkeyMapping:\n  type: crc16\n  groups:\n    Name: bull:*\n    007: [1.10, "*:lock"]\n';
  expect((await apply(grouped)).out).toMatch(/~ groups none → .*\n~ trial false → true/);
  expect((await apply(grouped)).out).toMatch(/Nothing to change/);
  expect((await run('locate', 'filed', 'bull:1')).out).toMatch(/Name +bull:1/);
  await run('group', 'set', 'filed', 'locks', 'lock:*', 'mutex');
  await run('group', 'remove', 'filed', 'Name');
  expect(await groups()).toEqual({ '007': ['*:lock', '1.10'], locks: ['lock:*', 'mutex'] });
  await apply('keyMapping: {type: crc16, groups: {}}');
  expect(await bed.api.getMap({ name: 'filed' })).toMatchObject({ format: 1, trial: true });
});
