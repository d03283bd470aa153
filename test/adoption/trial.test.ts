import { readFileSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { slotwise } from '../cli/run.ts';
import { Bed, TestCluster } from '../harness/bed.ts';
import { fill } from '../harness/keyspace.ts';
import { until } from '../harness/until.ts';

let bed;
const run = (...args) => slotwise(bed.coordinator, args);
const crossSlotCheck = (plan) => plan.checks.find(({ name }) => name === 'cross-slot');

beforeAll(async () => (bed = await Bed.start()));
afterAll(() => bed.stop());

test('a trial runs and records commands over several slots, and holds back the split until they are dealt with', async () => {
  const [n1, n2] = await Promise.all([bed.server('n1'), bed.server('n2')]);
  await n1.admin.multi().sadd('user:918273:friends', 'x', 'y').sadd('user:564738:friends', 'y').exec();
  await fill(n1.admin, 300, { prefix: 'page:' });
  expect((await run('cluster', 'create', 'app', `n1=${n1.url}`, '--trusted-users', 'tester')).out).toContain(
    'slotwise trial app --start',
  );
  const cluster = new TestCluster(bed, 'app', [n1, n2]);
  const [redis, brief] = await Promise.all([cluster.connect(), cluster.connect()]);
  expect((await run('trial', 'app', '--start')).out).toMatch(/is in a trial/);
  await until('the clients to hear', async () =>
    (await bed.api.listClients({ name: 'app' })).items.every(({ lag }) => lag === 0),
  );

  expect(await redis.sinter('user:918273:friends', 'user:564738:friends')).toEqual(['y']);
  const moved = redis.blmove('inbox', 'working', 'LEFT', 'RIGHT', 0);
  await redis.rpush('inbox', 'top-secret-value');
  expect(await moved).toBe('top-secret-value');
  await redis.mget('a', 'b');
  await redis.multi().set('{cart:918273}:a', 1).set('{cart:918273}:b', 1).exec();
  expect(await redis.withWatch(['stock'], (watching) => watching.multi().incr('sold').exec())).toEqual([[null, 1]]);
  expect(await brief.eval('return 1', 2, 'tasks:mail:wait', 'tasks:mail:918273')).toBe(1);
  await brief.quit();
  const trial = () => bed.api.getTrial({ name: 'app' });
  expect((await trial()).commands).toContainEqual(expect.objectContaining({ command: 'EVAL' }));
  await until('all five to be reported', async () => (await trial()).commands.length === 5);

  await bed.coordinator.restart();
  const { commands, suggestedGroups, suggestedKeyMapping } = await trial();
  expect(commands.map(({ status, command, keys }) => [status, command, ...keys].join(' ')).sort()).toEqual([
    'covered MULTI {cart:*}:a {cart:*}:b',
    'needs-group BLMOVE inbox working',
    'needs-group EVAL tasks:mail:* tasks:mail:wait',
    'needs-group MULTI sold stock',
    'needs-group SINTER user:*:friends',
  ]);
  expect(suggestedGroups).toEqual({
    inbox: ['inbox', 'working'],
    sold: ['sold', 'stock'],
    'tasks-mail': ['tasks:mail:*'],
    user: ['user:*:friends'],
  });
  expect(suggestedKeyMapping).toEqual({ type: 'crc16', spread: { 0: ['page:*'] } });
  const stored = readdirSync(bed.coordinator.dir, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map(({ parentPath, name }) => readFileSync(join(parentPath, name), 'latin1'))
    .join();
  expect(stored).toContain('user:*:friends');
  expect(stored).not.toMatch(/918273|top-secret/);

  const split = { addNodes: [n2.node] };
  expect(crossSlotCheck(await cluster.plan(split))).toMatchObject({
    verdict: 'fail',
    message: expect.stringContaining('BLMOVE'),
  });
  expect((await run('trial', 'app', '--apply', '--yes')).out).toMatch(/ page:\*\n.*All of them keep working/s);
  const { version } = await cluster.map();
  await run('trial', 'app', '--apply', '--yes');
  expect(await cluster.map()).toMatchObject({ version, keyMapping: suggestedKeyMapping });

  await redis.msetnx('page:1', 1, 'page:2', 2);
  await until('it to be reported', async () => (await trial()).commands[0].status === 'unfixable');
  expect((await trial()).suggestedKeyMapping.spread).toEqual({ 0: [] });
  const plan = await cluster.plan(split);
  expect(plan.startable).toBe(false);
  expect(crossSlotCheck(plan).message).toMatch(/move: MSETNX page:\*\. /);

  await cluster.migrate({ ...split, accept: ['cross-slot'] });
  expect(await bed.api.getCluster({ name: 'app' })).toMatchObject({ trial: false });
  await redis.get('inbox');
  expect(await redis.lmove('working', 'inbox', 'LEFT', 'LEFT')).toBe('top-secret-value');
  expect(await redis.sinter('user:918273:friends', 'user:564738:friends')).toEqual(['y']);
  await expect(redis.msetnx('page:1', 1, 'page:2', 2)).rejects.toMatchObject({ code: 'cross-slot' });
});

test('keys that a transaction only batches are spread once its client splits it, and so are busy keys', async () => {
  const cluster = await bed.cluster({
    nodes: 1,
    spares: 1,
    trial: true,
    keyMapping: { type: 'crc16', spread: { 1: [] } },
  });
  const { name } = cluster;
  const trial = () => bed.api.getTrial({ name });
  const setMany = (redis) => redis.multi().mset('page:1', 1, 'page:2', 2).expire('page:1', 600).exec();
  const [whole, limiter] = await Promise.all([cluster.connect({ db: 1 }), cluster.connect()]);
  await fill(whole, 300, { prefix: 'page:' });
  await setMany(whole);
  await whole.quit();
  expect((await trial()).suggestedKeyMapping.spread).toEqual({ 0: [], 1: [] });
  expect((await run('trial', name)).out).toMatch(/--split-transactions.* 1 .* page:\*/s);

  await Promise.all(Array.from({ length: 3000 }, (_, i) => limiter.incr(`rate:${i % 5}`)));
  const splitting = await cluster.connect({ db: 1, splitTransactions: true });
  await setMany(splitting);
  await limiter.sunion('a', 'b');
  const { suggestedKeyMapping: keyMapping } = await until('both to be reported', async () => {
    const view = await trial();
    return view.databases.every(({ spread }) => spread.length > 0) && view;
  });
  expect(keyMapping.spread).toEqual({ 0: ['rate:*'], 1: ['page:*'] });
  await bed.api.updateCluster({ name, body: { keyMapping } });
  await cluster.migrate({ addNodes: [cluster.server('n2').node] });
  expect(await setMany(splitting)).toEqual([
    [null, 'OK'],
    [null, 1],
  ]);
});

test('a command that is first seen after a plan was made stops its migration before anything moves', async () => {
  const cluster = await bed.cluster({ nodes: 1, spares: 1, trial: true });
  const { name } = cluster;
  const plan = await cluster.plan({ addNodes: [cluster.server('n2').node] });
  expect(crossSlotCheck(plan).verdict).toBe('pass');
  const redis = await cluster.connect();
  await redis.sunion('a', 'b');
  await redis.quit();
  const migration = await cluster.waitFor(await bed.api.startMigration({ name, body: { planId: plan.id } }));
  expect(migration).toMatchObject({ state: 'failed', slotsMoved: 0, reason: expect.stringContaining('SUNION a b') });
  expect((await bed.api.getCluster({ name })).trial).toBe(true);
});

test('a cluster of several owners cannot begin in a trial', async () => {
  await expect(bed.cluster({ nodes: 2, trial: true })).rejects.toMatchObject({ code: 'cluster-split' });
});

test('nothing is spread without evidence, or from under a command that the trial saw, by the trial or the doctor', async () => {
  const spread = { 0: ['*'], 1: [], 2: [], 3: [] };
  const cluster = await bed.cluster({ nodes: 1, spares: 3, trial: true, keyMapping: { type: 'crc16', spread } });
  const { name } = cluster;
  const filled = "for i = 1, 300 do redis.call('SET', 'page:' .. i, string.rep('x', 4000)) end";
  for (const db of [1, 2, 3]) await cluster.server('n1').admin.multi().select(db).eval(filled, 0).select(0).exec();
  expect(await bed.api.getTrial({ name })).toMatchObject({ suggestsChange: false });

  const [sorting, scripting, renaming] = await Promise.all([1, 2, 3].map((db) => cluster.connect({ db })));
  await sorting.sort('ids', 'GET', 'page:*');
  await scripting.eval("return redis.call('STRLEN', 'page:1')", 0);
  await renaming.rename('page:1', 'page:301');
  await Promise.all([sorting, scripting, renaming].map((client) => client.quit()));
  expect((await bed.api.getTrial({ name })).suggestedKeyMapping.spread).toMatchObject({ 1: [], 2: [], 3: [] });

  await cluster.migrate({ addNodes: cluster.servers.slice(1).map(({ node }) => node) });
  const bigHomes = await until('three big homes', async () => {
    const found = (await bed.api.diagnose({ name })).findings.filter(({ code }) => code === 'big-home');
    return found.length === 3 && found;
  });
  expect(bigHomes.map(({ plan }) => plan)).toEqual([undefined, undefined, undefined]);
});
