import { createKeyMapper, homeSlot } from '@slotwise/placement';
import { hasEnded, tableOf } from '@slotwise/protocol';
import { afterAll, beforeAll, test } from 'vitest';
import { slotwise } from '../cli/run.ts';
import { Bed } from '../harness/bed.ts';
import { countUp, fill, keysOn } from '../harness/keyspace.ts';
import { until } from '../harness/until.ts';

let bed;
beforeAll(async () => (bed = await Bed.start()));
afterAll(() => bed.stop());

const spreading = (...patterns) => ({ keyMapping: { type: 'crc16', spread: { 0: patterns } } });
const grouping = (groups) => ({ keyMapping: { type: 'crc16', groups } });
const countsOf = (cluster) => Promise.all(cluster.servers.map(async (server) => (await keysOn(server)).length));
const failuresOf = ({ checks }) => checks.flatMap(({ verdict, message }) => (verdict === 'fail' ? message : []));
const CRAWL = { maxBytesPerSecond: 100 };

/** Three nodes with keys of their own, and 900 keys at home on n1, of which a plan may spread 600. */
async function withHome(settings) {
  const cluster = await bed.cluster({ ...spreading('own:*'), ...settings });
  const redis = await cluster.connect();
  await fill(redis, 300, { prefix: 'own:' });
  await fill(redis, 300, { prefix: 'stays:' });
  await fill(redis, 600, { prefix: 'cache:' });
  const change = spreading('own:*', 'cache:*');
  const valuesOf = (prefix, length) => redis.mget(Array.from({ length }, (_, index) => prefix + index));
  const isWhole = async () =>
    ![
      ...(await valuesOf('own:', 300)),
      ...(await valuesOf('stays:', 300)),
      ...(await valuesOf('cache:', 600)),
    ].includes(null);
  return { cluster, redis, change, isWhole };
}

const run = (cluster, { id: planId }, options) =>
  bed.api.startMigration({ name: cluster.name, body: { planId, ...options } });

test.concurrent.for(['auto', 'scan'])(
  'a prefix is spread under traffic as previewed, by %s',
  async (mover, { expect }) => {
    const { cluster, redis, change, isWhole } = await withHome();
    const counters = ['cache:a', 'cache:b', 'cache:c', 'cache:d', 'stays:a', 'own:a'];
    await redis.mset(counters.flatMap((key) => [key, 0]));
    await redis.set('cache:big', 'x'.repeat(300_000));
    const plan = await cluster.plan({ ...change, mover });
    expect(plan).toMatchObject({ summary: 'Spread cache:*', slotsMoved: 0, keyMapping: { slot: homeSlot(0) } });
    expect(plan.nodes.map(({ before }) => before.keys)).toEqual(await countsOf(cluster));

    const popped = redis.blpop('cache:queue', 0);
    const traffic = countUp(redis, counters, 2);
    const migration = await cluster.waitFor(await run(cluster, plan, { verify: 'full' }));
    await redis.rpush('cache:queue', 'job');
    const { totals, errors } = await traffic.stop();
    expect([(await redis.mget(counters)).map(Number), errors, await popped]).toEqual([
      totals,
      [],
      ['cache:queue', 'job'],
    ]);
    expect(migration).toMatchObject({
      state: 'completed',
      sources: [{ node: 'n1', mover: mover === 'auto' ? 'stream' : 'scan' }],
      keyMapping: { changes: ['Spread cache:*'], version: (await cluster.map()).version },
      report: { actual: { keys: plan.keysMoved }, kept: [] },
    });
    expect(await countsOf(cluster)).toEqual(plan.nodes.map(({ after }) => after.keys));
    expect([await isWhole(), await redis.strlen('cache:big')]).toEqual([true, 300_000]);
    expect(plan.bytesMoved).toBeGreaterThan(plan.keysMoved * 'cache:0value 0'.length);
    expect(failuresOf(await cluster.plan({ reverse: migration.id }))).toEqual([
      expect.stringMatching(/^The key cache:/),
    ]);
  },
);

test.concurrent('an abort leaves every key where it was, and the change can be finished', async ({ expect }) => {
  const { cluster, change, isWhole } = await withHome();
  const [counts, { keyMapping }] = [await countsOf(cluster), await cluster.map()];
  const stale = await cluster.plan({ weights: { n1: 2 } });
  const migration = await cluster.start({ ...change, mover: 'scan' }, CRAWL);
  await cluster.waitFor(migration, ({ keysCopied }) => keysCopied > 0);
  await bed.api.abortMigration({ name: cluster.name, id: migration.id });
  expect(await cluster.waitFor(migration)).toMatchObject({
    state: 'aborted',
    report: { kept: [], stopped: { copiesDiscardedOn: ['n2', 'n3'] } },
  });
  expect([await countsOf(cluster), (await cluster.map()).keyMapping]).toEqual([counts, keyMapping]);

  await cluster.migrate({ recheck: (await cluster.plan({ finish: migration.id })).id });
  expect(await isWhole()).toBe(true);
  await expect(run(cluster, stale)).rejects.toMatchObject({ code: 'plan-stale' });
  expect(await cluster.plan({ replan: migration.planId })).toMatchObject({ summary: 'Nothing to change' });
  await expect(cluster.plan({ ...spreading(), baseVersion: stale.baseVersion })).rejects.toThrow(/mapping has changed/);
});

test.concurrent("a source's stray is not copied, and a snapshot's moved keys are deleted again", async ({ expect }) => {
  const { cluster, redis, change, isWhole } = await withHome();
  const source = cluster.server('n1');
  const stray = (await keysOn(cluster.server('n2')))[0].toString();
  await source.admin.set(stray, 'the only copy of this value');
  await source.admin.save();
  await cluster.migrate(change);
  const counts = await countsOf(cluster);
  await fill(redis, 30, { prefix: 'cache:', value: () => 'newer' });
  expect(await redis.get(stray)).toMatch(/^value/);

  await source.kill();
  await source.start();
  await until('a sweep', async () => (await countsOf(cluster))[0] === counts[0]);
  const plan = await until('the stray to be held', async () => {
    const { nodes } = await bed.api.checkCluster({ name: cluster.name });
    return nodes[0].held === 1 && cluster.plan(spreading('*'));
  });
  expect(failuresOf(plan)).toEqual([expect.stringContaining('node n1 may have keys of slots that it does not own')]);
  expect([await source.admin.get(stray), await isWhole()]).toEqual(['the only copy of this value', true]);
});

test.concurrent('names that lie in many slots are grouped only while no key has one', async ({ expect }) => {
  const cluster = await bed.cluster();
  const redis = await cluster.connect();
  const change = grouping({ mail: ['mail:*'] });
  const plan = await cluster.plan(change);
  expect(plan).toMatchObject({ startable: true, moves: [], keyMapping: { mustBeUnused: true } });
  await redis.set('mail:1', 1);
  const { node } = await cluster.locate('mail:1');
  const obstacle = expect.stringContaining(`The key mail:1 on node ${node} would get another slot`);
  expect(failuresOf(await cluster.plan(change))).toEqual([obstacle]);
  expect(await cluster.waitFor(await run(cluster, plan))).toMatchObject({ state: 'failed', reason: obstacle });

  await redis.del('mail:1');
  const popped = redis.blpop('mail:1', 0);
  const grouped = await cluster.migrate(change);
  await redis.multi().rpush('mail:1', 'job').set('mail:2', 2).exec();
  expect(await popped).toEqual(['mail:1', 'job']);
  await cluster.migrate({ reverse: grouped.id });
  expect([await redis.get('mail:2'), (await cluster.map()).keyMapping]).toEqual(['2', { type: 'crc16' }]);
});

test.concurrent('writes to the same names in another database do not stand in the way', async ({ expect }) => {
  const cluster = await bed.cluster({ nodes: 2, keyMapping: { type: 'crc16', spread: { 2: [] } } });
  const other = await cluster.connect({ db: 2 });
  const pairs = Array.from({ length: 11_000 }, (_, index) => [`mail:${index}`, 1]).flat();
  const plan = await cluster.plan(grouping({ mail: ['mail:*'] }));
  const migration = await run(cluster, plan);
  do await other.mset(pairs);
  while (!hasEnded(await cluster.waitFor(migration, Boolean)));
  expect([(await cluster.waitFor(migration)).state, await other.dbsize()]).toEqual(['completed', 11_000]);
});

test.concurrent('the command line spreads a whole database, and refuses what cannot work', async ({ expect }) => {
  const cluster = await bed.cluster({ nodes: 2, keyMapping: { type: 'crc16', spread: { 2: [] } } });
  const table = tableOf(await cluster.map());
  const inDatabase = async (id, ...command) =>
    (
      await cluster
        .server(id)
        .admin.multi([['select', 2], command, ['select', 0]])
        .exec()
    )[1][1];
  const names = Array.from({ length: 40 }, (_, index) => `session:${index}`);
  await inDatabase(table[homeSlot(2)], 'mset', ...names.flatMap((name) => [name, 1]));
  const cli = (...args) => slotwise(bed.coordinator, [args[0], cluster.name, ...args.slice(1)]);
  const { out } = await cli('migrate', '--spread', '2=session:*', '--yes');
  expect(out).toMatch(
    /Spread session:\* in database 2\n.* are all in slot 15249\..* cannot be gathered again.*\nIt moves about 20 keys/,
  );
  expect(out).toMatch(/The key mapping changed in map \d+\.\nMoved 20 keys/);
  const { slotOf } = createKeyMapper();
  for (const id of ['n1', 'n2'])
    expect((await inDatabase(id, 'keys', 'session:*')).sort()).toEqual(
      names.filter((name) => table[slotOf(name)] === id).sort(),
    );

  expect((await cli('plan', '--ungroup', 'jobs')).err).toContain('The cluster has no group jobs.');
  await expect(cluster.plan({ ...grouping({ a: ['a'] }), weights: { n1: 2 } })).rejects.toThrow(/takes no weights/);
  await expect(cluster.plan(spreading('*'))).rejects.toThrow('A plan cannot unlist database 2.');
});
