import { readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { connect } from '@slotwise/client';
import { routes } from '@slotwise/protocol';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { Bed } from '../harness/bed.ts';
import { QUICK_SYNC, untilInSync } from '../replicas/setup.ts';
import { slotwise } from './run.ts';

let bed, servers;
const run = (line, options) => slotwise(bed.coordinator, typeof line === 'string' ? line.split(' ') : line, options);

async function ok(line, options) {
  const { code, out, err } = await run(line, options);
  expect(code, err).toBe(0);
  return out;
}

const json = async (line) => JSON.parse(await ok(`${line} --json`));
const given = (id) => `${id}=${servers[id].url}`;

beforeAll(async () => {
  bed = await Bed.start({ env: { SLOTWISE_HEALTH_INTERVAL_MS: '100' } });
  const started = await Promise.all(['n1', 'n2', 'n3', 'n4'].map((id) => bed.server(id)));
  servers = Object.fromEntries(started.map((server) => [server.id, server]));
});
afterAll(() => bed.stop());

// One operator's day, in order.
describe('a cluster from making to deleting', () => {
  let redis;

  test('is made, and gets a client', async () => {
    const made = await ok([
      'cluster',
      'create',
      'shop',
      given('n1'),
      given('n2'),
      '--purpose',
      'Cache',
      '--trusted-users',
      'tester',
    ]);
    expect(made).toMatch(new RegExp(`^n1 +redis://127.0.0.1:${servers.n1.port} .* 8,192`, 'm'));
    const token = (await ok('token create app --role client --cluster shop')).trim();
    redis = await connect({ coordinator: bed.coordinator.url, cluster: 'shop', token, name: 'till\x1b[2J\u202e' });
    bed.onStop(() => redis.disconnect());
    await redis.mset(Object.fromEntries(Array.from({ length: 3000 }, (_, i) => [`key:${i}`, 'x'.repeat(100)])));
    expect(await ok('status')).toMatch(/is ready[^]*shop +healthy +cache/);
    expect((await json('cluster update shop --min-live-nodes 2 --trusted-users tester')).minLiveNodes).toBe(2);
  });

  test('grows only once the answer is yes', async () => {
    const add = `node add shop ${given('n3')}`;
    expect(await run(add)).toMatchObject({ code: 1, err: expect.stringContaining('--yes') });
    expect((await bed.api.listMigrations({ name: 'shop' })).items).toEqual([]);
    const { code, out, err } = await run(add, { input: 'Y\n' });
    expect(code).toBe(0);
    expect(out).toMatch(/n3 +added +1 +0 → 5,461[^]*\(completed\)[^]*Moved 5,461 slots/);
    expect(err).toContain('100.0%');
    expect(out + err).not.toContain(servers.n3.password);
  });

  test('has a stored plan run, steered and aborted', async () => {
    await ok(`spare add shop ${given('n4')}`);
    const plan = await json('plan shop --add-spare n4');
    expect(await ok(`plan shop ${plan.id}`)).toMatch(/^From n1, .*: by the replication stream\. It allows/m);
    expect(await ok(`plan shop ${plan.id} --mover Scan`)).toMatch(/^From n1, .*: by scanning\. The plan asks/m);
    expect(await json(`migrate shop ${plan.id} --rate 0.1kB --detach -y`)).toMatchObject({ maxBytesPerSecond: 100 });
    const watching = run('watch shop --json');
    expect(await json('migration throttle shop --rate 0.25KiB/s')).toMatchObject({ maxBytesPerSecond: 256 });
    expect(await json('migration pause shop')).toMatchObject({ state: 'paused' });
    await expect.poll(() => watching.printed.out).toMatch(/^\{"event":"map","data":\{.*\}\n/);
    expect((await json('migration resume shop')).state).not.toBe('paused');
    await ok('migration pause shop');
    expect(await json('migration resume shop --from 2200-01-01T02:00Z')).toMatchObject({
      state: 'queued',
      window: { from: '2200-01-01T02:00:00.000Z' },
    });
    await ok('migration abort shop');
    expect(await run('migration watch shop')).toMatchObject({ code: 1, out: expect.stringContaining('--finish') });
    await expect.poll(() => watching.printed.out).toContain('"state":"aborted"');
    watching.child.kill();
    expect((await json('migration list shop')).map(({ state }) => state)).toEqual(['aborted', 'completed']);
    await run('spare remove shop n4');
  });

  test('is looked at, with names and keys that cannot drive the terminal', async () => {
    await expect.poll(async () => (await bed.api.listClients({ name: 'shop' })).items.length).toBe(1);
    expect(await ok('clients shop')).toContain('till\\u001b[2J\\u202e');
    const text = await ok('clients shop --json');
    expect(text).not.toContain('\u202e');
    expect(JSON.parse(text)[0].name).toBe('till\x1b[2J\u202e');
    const place = await bed.api.locate({ name: 'shop', query: { key: '\x1b[2J' } });
    expect(await json('locate shop --hex 1b5b324a')).toEqual([{ key: '\\x1b[2J', ...place }]);

    expect(await ok('map shop')).toMatch(/^n3 +127/m);
    expect((await json('map shop 1')).nodes).toHaveLength(2);
    expect(await json('maps shop --limit 2')).toHaveLength(2);
    expect(await ok('load shop')).toContain('key:');
    expect(await ok('database list shop')).toMatch(/^ 0 +3,000 .* spreads '\*'$/m);
    expect(await ok('hot shop')).toContain('The busiest slots');
    expect(await ok('history shop')).toMatch(/^n1 /m);
    expect(await ok('audit shop')).toMatch(/admin +abortMigration +shop/);
  });

  test('is examined and mended', async () => {
    const { node } = await bed.api.locate({ name: 'shop', query: { key: 'astray' } });
    const wrong = servers[node === 'n1' ? 'n2' : 'n1'];
    await wrong.admin.set('astray', 'only copy');
    expect(await run('check shop')).toMatchObject({ code: 3, out: expect.stringMatching(/1 stray[^]*astray/) });
    expect(await ok('check shop --repair --strays restore-missing -y')).toContain('restored 1');
    expect(await redis.get('astray')).toBe('only copy');
    expect(await ok('node update shop n1 --accept-data-of n1')).toContain('healthy');
    for (const option of ['--acknowledge', '--reopen']) expect((await run(`doctor shop ${option} none`)).code).toBe(1);
    expect(await ok('compare --cluster shop --add 1')).toMatch(/SWITCH ALONE[^]*\(in use\)/);
    const { code, out } = await run('doctor shop --json');
    expect(code).toBe(JSON.parse(out).findings.some(({ severity }) => severity !== 'info') ? 3 : 0);
  });

  test('has its secrets changed and its state saved', async () => {
    const before = await ok('credentials shop');
    await ok('cluster rotate-password shop --grace 60');
    expect(await ok('credentials shop')).not.toBe(before);
    const advertised = await json(`node update shop n1 --advertise localhost:${servers.n1.port}`);
    expect(advertised.nodes[0].advertise).toContain('localhost');

    await ok('backup saved');
    expect(statSync(join(bed.coordinator.dir, 'saved')).mode & 0o777).toBe(0o600);
    expect((await json('restore saved')).clusters).toMatchObject([{ name: 'shop', outcome: 'skipped' }]);
    await run('catch-up shop');
    expect((await run('node switchover shop n1')).err).toContain('has no replica');
    expect(await run('node drop shop n2')).toMatchObject({ code: 1 });
    const [{ id }] = await json('token list');
    await ok(`token revoke ${id}`);
  });

  test('is compared with a file, and deleted', async () => {
    await ok('export shop shop.yaml');
    const file = join(bed.coordinator.dir, 'shop.yaml');
    writeFileSync(file, readFileSync(file, 'utf8').replace(`redis://127.0.0.1:${servers.n2.port}`, servers.n2.url));
    expect(await ok('apply shop.yaml')).toContain('Nothing to change');
    await ok('cluster delete shop', { input: 'yes\n' });
    expect(await json('cluster list')).toEqual([]);
  });

  test('is taken over from twemproxy, and is no copy to restore', async () => {
    const { port, password, url } = await bed.server('pooled');
    const pool = `pool:\n  listen: 127.0.0.1:22121\n  redis: true\n  redis_auth: ${password}\n  servers:\n    - 127.0.0.1:${port}:1\n`;
    writeFileSync(join(bed.coordinator.dir, 'nutcracker.yml'), pool);
    await ok('import twemproxy nutcracker.yml --yes');
    await ok('trial pool');
    expect(await run(`cluster restore copy ${url}`)).toMatchObject({ code: 1 });
    expect(await json('cluster list')).toMatchObject([{ name: 'pool' }]);
  });

  test('gets a replica, which takes over', async () => {
    const [primary, replica] = await Promise.all([bed.server('n1', QUICK_SYNC), bed.server('n1')]);
    await ok(`cluster create paired n1=${primary.url} --no-trial`);
    await ok(`node update paired n1 --replica ${replica.url}`);
    await untilInSync({ api: bed.api, name: 'paired' }, 'n1');
    expect((await json('node switchover paired n1')).nodes[0].address).toContain(`:${replica.port}`);
    expect(await run('node promote paired n1 --accept-loss-of n1')).toMatchObject({ code: 1 });
    await ok('cluster delete paired --yes');
  });

  test('and on the way, the commands have called every route', async () => {
    expect(await ok('api get /healthz')).toContain('"ok"');
    await ok('metrics');
    const metrics = await ok('metrics');
    const uncalled = Object.entries(routes)
      .filter(([, { method, path }]) => !metrics.includes(`method="${method}",route="${path}"`))
      .map(([name]) => name)
      // Streams are not timed; `watch` was seen to work above.
      .filter((name) => name !== 'watchCluster');
    // Cookies are the console's, and `compare` works without a coordinator.
    expect(uncalled.sort()).toEqual(['compareStrategies', 'signIn', 'signOut']);
  });
});

test.each([
  ['cluster show none', {}, 1, /no cluster named none/],
  ['clutser list', {}, 2, /Did you mean cluster/],
  ['migrate shop --rate fast --remove n1', {}, 2, /such as 500000, 20MB/],
  ['cluster create x a=http://:hunter2@host', {}, 2, /must begin with redis/],
  ['cluster list', { SLOTWISE_TOKEN: '' }, 4, /No token was given/],
  ['cluster list --json', { SLOTWISE_TOKEN: 'hunter2' }, 4, /^\{"code":"unauthorized"/],
])('slotwise %s with %j exits with %i', async (line, env, code, cause) => {
  const result = await run(line, { env });
  expect(result).toEqual({ code, out: '', err: expect.stringMatching(cause) });
  expect(result.err).not.toContain('hunter2');
});

test('help has examples, and a coordinator that is down gives exit code 5', async () => {
  await bed.coordinator.kill();
  expect(await ok('node add --help')).toMatch(/Example:\n {2}slotwise node add cache/);
  expect(await run('status')).toMatchObject({ code: 5, err: expect.stringContaining(bed.coordinator.url) });
});
