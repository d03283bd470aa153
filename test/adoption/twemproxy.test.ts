import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createKeyMapper, resolveKeyMapping, TWEMPROXY_HASHES, twemproxyTable } from '@slotwise/placement';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { slotwise } from '../cli/run.ts';
import { Bed, TestCluster } from '../harness/bed.ts';
import { until } from '../harness/until.ts';
import { startTwemproxy } from './twemproxy.ts';

const KEY_BYTES = process.platform === 'linux' && process.arch.startsWith('arm') ? 'unsigned' : 'signed';
const OTHER_KEY_BYTES = KEY_BYTES === 'signed' ? 'unsigned' : 'signed';

/** Keys of every length up to 40, with tags of both kinds, text outside ASCII and bytes that are no text. */
const KEYS = Array.from({ length: 600 }, (_, i) => {
  const texts = [`user:${i}`, `clé:${i}:漢字`, `${i}é`, `a{t${i % 40}}${i}`, `{}${i}`, `x$${i % 9}$${i}{`];
  if (i % 3 > 0) return Buffer.from(texts[Math.floor(i / 3) % texts.length]);
  return Buffer.concat([
    Buffer.from(String(i)),
    Buffer.from(Array.from({ length: i % 37 }, (_, at) => i * 7 + at * 91)),
  ]);
});

let bed;
const run = (...args) => slotwise(bed.coordinator, args);
const lineOf = (server, weight, name = '') => `127.0.0.1:${server.port}:${weight} ${name}`.trim();
const startServers = (options) => Promise.all(['a', 'b', 'c'].map((id) => bed.server(id, options)));

function saved(text) {
  const file = join(bed.coordinator.dir, 'pools.yml');
  writeFileSync(file, text);
  return file;
}

beforeAll(async () => (bed = await Bed.start()));
afterAll(() => bed.stop());

test('every hash and distribution places each key where a live twemproxy does', async () => {
  const servers = await startServers({ password: '' });
  const cases = TWEMPROXY_HASHES.flatMap((hash, index) =>
    ['ketama', 'modula'].map((distribution, turn) => {
      // The names are out of order, and differ in length, since twemproxy sorts them.
      const names = (index + turn) % 2 ? ['shard10', 'shard9', 'é'] : servers.map(({ port }) => `127.0.0.1:${port}`);
      const weights = [
        [1, 1, 1],
        [3, 1, 7],
        [20_000, 9000, 1],
      ][index % 3];
      const hashTag = [undefined, '{}', '$$'][(index + turn) % 3];
      return { name: `${hash}-${distribution}`, hash, distribution, hashTag, names, weights };
    }),
  );
  const pools = cases.map(({ name, hash, distribution, hashTag, names, weights }) => {
    const lines = servers.map((server, i) => lineOf(server, weights[i], names[i].includes(':') ? '' : names[i]));
    return [name, { hash, distribution, hash_tag: hashTag, servers: lines }];
  });
  const twemproxy = await startTwemproxy(bed, Object.fromEntries(pools));

  for (const { name, names, weights, ...settings } of cases) {
    const client = twemproxy.clientOf(name);
    await Promise.all(KEYS.map((key) => client.set(key, name)));
    const members = names.map((name, i) => ({ name, weight: weights[i] }));
    const mapping = resolveKeyMapping({ type: 'twemproxy', ...settings, servers: members, keyBytes: KEY_BYTES });
    const [table, { slotOf }] = [twemproxyTable(mapping), createKeyMapper(mapping)];
    const found = await Promise.all(KEYS.map((key) => servers[names.indexOf(table[slotOf(key)])].admin.get(key)));
    expect({ name, missed: found.filter((value) => value !== name).length }).toEqual({ name, missed: 0 });
  }
  await twemproxy.stop();
});

test('an imported pool agrees with twemproxy both ways, and then grows without losing a key', async () => {
  const password = '007 p@ss:w/rd';
  const servers = await startServers({ password });
  const [a, b, c] = servers;
  const twemproxy = await startTwemproxy(bed, {
    memcached: { redis: false, servers: [lineOf(a, 1)] },
    shop: {
      hash_tag: '{}',
      redis_auth: password,
      servers: [lineOf(a, 2, 'a'), lineOf(b, 1, 'b'), lineOf(c, 1, 'c'), lineOf(c, 1, 'c-again')],
    },
  });
  const old = twemproxy.clientOf('shop');
  await Promise.all(KEYS.map((key) => old.set(key, 'old')));

  const wrongSign = await run(
    'import',
    'twemproxy',
    twemproxy.file,
    '--key-bytes',
    OTHER_KEY_BYTES,
    '--accept-strays',
    '-y',
  );
  expect(wrongSign).toMatchObject({ code: 1, err: expect.stringContaining(`give --key-bytes ${KEY_BYTES}`) });
  const wrongHash = saved(readFileSync(twemproxy.file, 'utf8').replace('hash_tag', 'hash: murmur\n  hash_tag'));
  expect(await run('import', 'twemproxy', wrongHash, '-y')).toMatchObject({
    code: 1,
    err: expect.stringMatching(/of 600 sampled keys are not where/),
  });
  expect((await run('import', 'twemproxy', twemproxy.file)).err).toMatch(/Give --yes/);
  expect((await bed.api.listClusters({})).items).toEqual([]);

  const imported = await run('import', 'twemproxy', twemproxy.file, '--yes', '--json');
  expect(imported.out + imported.err).not.toContain('p@ss');
  expect(JSON.parse(imported.out)).toMatchObject({
    name: 'shop',
    nodes: [{ id: 'a', weight: 2 }, { id: 'b' }, { id: 'c', weight: 2 }],
    sample: { sampled: 600, misplaced: 0, keyBytes: KEY_BYTES, keyBytesFrom: 'keys' },
  });
  const cluster = new TestCluster(bed, 'shop', servers);
  expect((await cluster.map()).format).toBe(2);
  const redis = await cluster.connect();
  expect(new Set(await redis.mget(KEYS))).toEqual(new Set(['old']));
  await Promise.all(KEYS.map((key) => redis.set(key, 'new')));
  expect(new Set(await Promise.all(KEYS.map((key) => old.get(key))))).toEqual(new Set(['new']));

  await run('export', 'shop', 'shop.yaml');
  expect((await run('apply', 'shop.yaml')).out).toMatch(/Nothing to change/);

  await twemproxy.stop();
  await cluster.migrate({ addNodes: [(await bed.server('d')).node] });
  expect(new Set(await redis.mget(KEYS))).toEqual(new Set(['new']));
  expect(await redis.dbsize()).toBe(KEYS.length);
});

test("a pool's redis_db is spread, pools that shard the same servers alike come with it, and others are left alone", async () => {
  const servers = await startServers({ password: '' });
  const lines = servers.map((server) => lineOf(server, 1, server.id));
  const twemproxy = await startTwemproxy(bed, {
    sessions: { redis_db: 2, servers: lines },
    carts: { redis_db: 1, servers: lines.toReversed() },
    other: { redis_db: 3, hash: 'murmur', servers: lines },
  });
  const pools = ['sessions', 'carts', 'other'];
  for (const name of pools) {
    const client = twemproxy.clientOf(name);
    await Promise.all(KEYS.map((key) => client.set(key, name)));
  }
  const importing = (file) =>
    run('import', 'twemproxy', file, '--pool', 'sessions', '--purpose', 'cache', '--accept-strays', '-y');

  const rival = saved(readFileSync(twemproxy.file, 'utf8').replace('redis_db: 3', 'redis_db: 0'));
  expect(await importing(rival)).toMatchObject({
    code: 2,
    err: expect.stringMatching(/Pool other places the keys of database 0/),
  });
  await Promise.all(servers.map(({ admin }) => admin.set('foreign', 1)));
  expect(await importing(twemproxy.file)).toMatchObject({
    code: 1,
    err: expect.stringMatching(/Database 0 is in no pool/),
  });
  await Promise.all(servers.map(({ admin }) => admin.del('foreign')));

  const { out } = await importing(twemproxy.file);
  expect(out).toMatch(/Pool carts .* has it too.\nPool other .* never touched[^]*1,200 of 1,200 sampled keys/);
  const cluster = new TestCluster(bed, 'sessions', servers);
  expect((await cluster.map()).keyMapping.spread).toEqual({ 0: ['*'], 1: ['*'], 2: ['*'] });
  const [sessions, carts] = await Promise.all([2, 1].map((db) => cluster.connect({ db })));
  await Promise.all(KEYS.map((key) => sessions.append(key, '!')));
  const old = twemproxy.clientOf('sessions');
  expect(new Set(await Promise.all(KEYS.map((key) => old.get(key))))).toEqual(new Set(['sessions!']));

  await twemproxy.stop();
  const unlisted = () =>
    Promise.all(servers.map(async ({ admin }) => /db3:keys=\d+/.exec(await admin.info('keyspace'))[0]));
  const before = await unlisted();
  await cluster.migrate({ weights: { a: 3 }, accept: ['outside-clients'] });
  expect(new Set([...(await sessions.mget(KEYS)), ...(await carts.mget(KEYS))])).toEqual(
    new Set(['sessions!', 'carts']),
  );
  expect(await unlisted()).toEqual(before);
});

const pool = (settings, server = '127.0.0.1:1:1') => `p:\n  redis: true\n  ${settings}\n  servers:\n    - ${server}\n`;
const manyServers = Array.from({ length: 103 }, (_, i) => `127.0.0.1:1:1 s${i}`).join('\n    - ');

test.each([
  [pool('distribution: random'), /line 3: .*distribution random/],
  [pool('').replace('redis: true', ''), /memcached pool/],
  [pool('redis_db: two'), /line 3: "two" is not a database/],
  [pool('', '/run/redis.sock:1'), /line 5: .*Unix socket/],
  [pool('', manyServers), /ring of 103 servers is too big/],
  [pool('hash: sha1'), /line 3: hash: expected one of one_at_a_time/],
  [pool('hashtag: "{}"'), /line 3: There is no field hashtag/],
  [pool('hash_tag: {}'), /line 3: hash_tag: Quote it/],
  [pool('', '127.0.0.1:1'), /line 5: A server is written as host:port:weight/],
  [pool('') + pool('').replace('p:', 'q:'), /Choose one with --pool: p, q/],
])('what cannot be taken over is refused by name, before any server is asked: %#', async (text, complaint) => {
  expect(await run('import', 'twemproxy', saved(text), '--yes')).toMatchObject({
    code: 2,
    err: expect.stringMatching(complaint),
  });
});

test("apply points to the import when it is given twemproxy's file", async () => {
  expect(await run('apply', saved(pool('')))).toMatchObject({
    code: 2,
    err: expect.stringContaining('slotwise import twemproxy'),
  });
});

test('keys that were stranded while twemproxy ejected a server are held until an operator restores them', async () => {
  const servers = await startServers({ password: '' });
  const lines = servers.map((server) => lineOf(server, 1, server.id));
  // An ejected server leaves the same ring as one that is not listed.
  const twemproxy = await startTwemproxy(bed, {
    whole: { auto_eject_hosts: true, servers: lines },
    ejecting: { servers: lines.slice(0, 2) },
  });
  const [whole, ejecting] = [twemproxy.clientOf('whole'), twemproxy.clientOf('ejecting')];
  await Promise.all(KEYS.map((key, i) => (i % 4 === 0 ? ejecting : whole).set(key, i)));
  const stranded = (await Promise.all(KEYS.map((key) => whole.get(key)))).filter((value) => value === null).length;
  await twemproxy.stop();
  expect(stranded).toBeGreaterThan(10);

  const imported = await run('import', 'twemproxy', twemproxy.file, '--pool', 'whole', '--name', 'ejected', '-y');
  expect(imported).toMatchObject({ code: 0, out: expect.stringContaining(`${600 - stranded} of 600 sampled keys`) });
  await until('the doctor to show them', async () =>
    (await bed.api.diagnose({ name: 'ejected' })).findings.some(({ code }) => code === 'held-keys'),
  );
  const cluster = new TestCluster(bed, 'ejected', servers);
  const change = { weights: { a: 2, c: 0.5 } };
  await expect(cluster.start(change)).rejects.toThrow(/may be last copies/);
  await bed.api.repairCluster({ name: 'ejected', body: { strays: 'restore-missing' } });
  await cluster.migrate(change);
  expect(await (await cluster.connect()).mget(KEYS)).toEqual(KEYS.map((_, i) => String(i)));
});
