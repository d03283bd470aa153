import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Redis } from 'ioredis';
import { beforeAll, describe, expect, test } from 'vitest';
import { slotwise } from '../cli/run.ts';
import { Bed, TestCluster } from '../harness/bed.ts';
import { makeCertificates } from '../harness/certificates.ts';
import { until } from '../harness/until.ts';
import { namesOn, startBed } from '../operations/setup.ts';
import { blockedOn, relayedCluster, relayTo, times, useBed } from '../sdk/support.ts';
import { RawClient } from './raw-client.ts';
import { bulk, startProxy } from './support.ts';

const shared = useBed();
let cluster;

beforeAll(async () => {
  cluster = await relayedCluster(shared.bed, 'served', 1);
  await cluster.access();
});

const newToken = (role = 'client', name = cluster.name) =>
  cluster.api.createToken({ body: { name: 'app', role, ...(role === 'client' && { cluster: name }) } });
const revoke = ({ id }) => cluster.api.revokeToken({ id });
const pidOf = async (client) => Number(/process_id:(\d+)/.exec(await client.ask('INFO server'))[1]);
const run = (...args) => slotwise(shared.bed.coordinator, args);

describe.each([1, 2])('with %i worker(s)', (workers) => {
  const start = (options = {}) =>
    startProxy(cluster, { ...options, args: ['--workers', String(workers), ...(options.args ?? [])] });

  test("a password is required, and revoking a token ends that token's connections", async () => {
    const file = join(shared.bed.coordinator.dir, 'password');
    writeFileSync(file, '\uFEFFopen sesame\r\n');
    const other = await shared.bed.cluster({ nodes: 1 });
    const [own, app, viewer, foreign] = await Promise.all([
      newToken(),
      newToken(),
      newToken('viewer'),
      newToken('client', other.name),
    ]);
    const proxy = await start({ token: own.token, args: ['--password-from', `file:${file}`] });

    const stranger = await proxy.open('');
    for (const reply of await stranger.pipeline(['GET a', 'INFO', 'HELLO 3', 'MULTI', 'SUBSCRIBE a']))
      expect(reply).toMatch(/^-NOAUTH /);
    for (const wrong of ['', 'guess', viewer.token, foreign.token])
      expect(await stranger.ask(['AUTH', wrong])).toMatch(/^-WRONGPASS /);
    expect(await stranger.pipeline([['AUTH', 'anyone', app.token], 'RESET', 'GET a'])).toEqual([
      '+OK\r\n',
      '+RESET\r\n',
      expect.stringMatching(/^-NOAUTH /),
    ]);

    const [idle, blocked, subscribed] = await Promise.all(times(3, () => proxy.open(app.token)));
    const [byOwn, byPassword] = [await proxy.open(), await proxy.open('open sesame')];
    blocked.send('BLPOP never 0');
    await subscribed.ask('SUBSCRIBE never');
    await revoke(app);
    await Promise.all([idle.closed, blocked.closed, subscribed.closed]);
    await expect(proxy.open(app.token)).rejects.toThrow('WRONGPASS');
    expect([await byOwn.ask('PING'), (await proxy.get('/readyz')).status]).toEqual(['+PONG\r\n', 200]);

    await revoke(own);
    await Promise.all([byOwn.closed, byPassword.closed]);
    await expect(proxy.open('open sesame')).rejects.toThrow('WRONGPASS');
    expect([(await proxy.get('/readyz')).status, (await proxy.get('/healthz')).status]).toEqual([503, 200]);
    for (const secret of [own.token, app.token, 'sesame']) expect(proxy.output).not.toContain(secret);
  });

  test('on SIGTERM it answers what has started, lets an open MULTI end, and starts nothing else', async () => {
    const proxy = await start();
    const server = cluster.server('n1');
    const [busy, queuing, blocked, idle] = await Promise.all(times(4, () => proxy.open()));
    const key = `drained${workers}`;
    await queuing.pipeline(['MULTI', `INCR ${key}:multi`]);
    blocked.send(`BLPOP ${key}:list 0`, `INCR ${key}`);
    await expect.poll(() => blockedOn(server)).toBe(1);
    let release;
    const held = new Promise((resolve) => (release = resolve));
    server.relay.inspect = (chunk, _, link) => chunk.includes('APPEND') && link.hold('reply', held);
    busy.send(`APPEND ${key} 7`);
    await expect.poll(() => server.admin.get(key)).toBe('7');

    const ended = proxy.kill('SIGTERM');
    expect([await idle.read(), await blocked.read()]).toEqual([[], []]);
    expect((await proxy.get('/readyz')).status).toBe(503);
    release();
    queuing.send('EXEC', `INCR ${key}`);
    expect([await busy.read(), await queuing.read()]).toEqual([[':1\r\n'], ['*1\r\n:1\r\n']]);
    await ended;
    expect(await server.admin.get(key)).toBe('7');
  });
});

test('workers share SCAN cursors, each has a row under Clients, and one that dies is replaced', async () => {
  const proxy = await startProxy(cluster, { args: ['--workers', '2', '--name', 'edge'] });
  const clients = [await proxy.open(), await proxy.open()];
  const pids = await Promise.all(clients.map(pidOf));
  expect(new Set([...pids, proxy.pid]).size).toBe(3);
  await clients[0].pipeline(times(100, (i) => `SET spread${i} 1`));
  const cursor = (await clients[0].ask('SCAN 0')).split('\r\n')[2];
  expect(cursor).not.toBe('0');
  expect(await clients[1].ask(`SCAN ${cursor}`)).toMatch(/^\*2/);
  expect(await proxy.metric('commands_total')).toBe(102);
  const rows = async () =>
    (await cluster.api.listClients({ name: cluster.name })).items.filter(({ name }) => name === 'edge');
  await expect.poll(rows).toMatchObject([{ kind: 'proxy' }, { kind: 'proxy' }]);

  // It is the stopped worker's turn, so it dies with a connection on its way to it.
  process.kill(pids[0], 'SIGSTOP');
  const stranded = await proxy.open('');
  const servedBy = await proxy
    .open()
    .then(pidOf)
    .finally(() => process.kill(pids[0], 'SIGKILL'));
  expect(servedBy).toBe(pids[1]);
  await Promise.all([clients[0].closed, stranded.closed]);
  expect(await clients[1].ask('GET spread1')).toBe(bulk('1'));
  await expect.poll(async () => pidOf(await proxy.open())).not.toBe(pids[1]);

  await proxy.kill();
  await clients[1].closed;
});

test('it serves known tokens while the coordinator is down, and starts from the map cache file', async () => {
  const relay = await relayTo(shared.bed, shared.bed.coordinator.port);
  const [known, unknown] = [await newToken(), await newToken()];
  const proxy = await startProxy(cluster, {
    coordinator: `http://127.0.0.1:${relay.port}`,
    args: ['--map-cache-file', 'map.json'],
  });
  await (await proxy.open(known.token)).ask('SET outage 1');
  relay.refusing = true;
  relay.cut();
  await expect.poll(() => proxy.metric('coordinator_up')).toBe(0);
  expect(await (await proxy.open(known.token)).ask('INCR outage')).toBe(':2\r\n');
  await expect(proxy.open(unknown.token)).rejects.toThrow('cannot reach the coordinator');
  await proxy.restart();
  expect(await (await proxy.open()).ask('INCR outage')).toBe(':3\r\n');
});

test('workers that start while the coordinator is down have the latest map and password', async () => {
  const rotated = await shared.bed.cluster({ nodes: 1 });
  const relay = await relayTo(shared.bed, shared.bed.coordinator.port);
  const file = join(shared.bed.coordinator.dir, 'rotated.json');
  const options = { coordinator: `http://127.0.0.1:${relay.port}`, mapCacheFile: file };
  const closed = await rotated.connect(options);
  await closed.quit();
  const proxy = await startProxy(rotated, { ...options, args: ['--workers', '2', '--map-cache-file', file] });
  const clients = [await proxy.open(), await proxy.open()];
  const savedPassword = () => JSON.parse(readFileSync(file, 'utf8')).credentials.password;
  const former = savedPassword();
  await rotated.api.rotatePassword({ name: rotated.name, body: { graceSeconds: 1 } });
  await expect.poll(savedPassword).not.toBe(former);
  const user = async () => (await rotated.map()).nodes[0].user;
  await expect.poll(async () => (await rotated.server('n1').admin.acl('GETUSER', await user()))[3]).toHaveLength(1);
  const pids = await Promise.all(clients.map(pidOf));
  relay.refusing = true;
  relay.cut();
  for (const pid of pids) process.kill(pid, 'SIGKILL');
  await Promise.all(clients.map((client) => client.closed));
  expect(await (await until('a new worker', () => proxy.open())).ask('INCR rotated')).toBe(':1\r\n');
  // A client that opens again from what it remembers leaves the file alone too.
  await closed.connect();
  await closed.quit();
  expect(savedPassword()).not.toBe(former);
});

test("a connection outlasts the failover of a cache's node, and its blocked command follows", async () => {
  const bed = await startBed({ SLOTWISE_FAILOVER_AFTER_MS: '300' });
  shared.bed.onStop(() => bed.stop());
  const cache = await bed.cluster({ purpose: 'cache', nodes: 2 });
  const proxy = await startProxy(cache, {
    args: ['--password-from', 'env:PROXY_PASSWORD'],
    env: { PROXY_PASSWORD: 'pw' },
  });
  const [client, reader] = [await proxy.open('pw'), await proxy.open('pw')];
  const [key] = await namesOn(cache, 'n1', 1);
  await client.ask(`SET ${key} old`);
  reader.send(`XREAD BLOCK 0 STREAMS {${key}}log 0`);
  await expect.poll(() => blockedOn(cache.server('n1'))).toBe(1);
  await cache.server('n1').kill();
  expect(await client.ask(`GET ${key}`)).toBe('$-1\r\n');
  await client.ask(`XADD {${key}}log 1-1 after failover`);
  expect((await reader.read(1))[0]).toContain('failover');
});

test('it speaks TLS to its clients and to the nodes', async () => {
  const { ca, cert, key } = makeCertificates(shared.bed.coordinator.dir);
  const env = { SLOTWISE_REDIS_CA_FILE: ca };
  const bed = await Bed.start({ env });
  shared.bed.onStop(() => bed.stop());
  const config = ({ port }) => [
    'port 0',
    `tls-port ${port}`,
    `tls-cert-file ${cert}`,
    `tls-key-file ${key}`,
    'tls-auth-clients no',
  ];
  const server = await bed.server('n1', { config });
  await bed.api.createCluster({
    body: { name: 'private', nodes: [{ id: 'n1', url: server.url.replace('redis', 'rediss') }] },
  });
  const proxy = await new TestCluster(bed, 'private', [server]).proxy({
    args: ['--tls-cert', cert, '--tls-key', key, '--redis-ca', ca],
  });
  const redis = new Redis(proxy.url, { tls: { ca: readFileSync(ca) } });
  bed.onStop(() => redis.disconnect());
  const value = 'v'.repeat(200_000);
  expect([await redis.set('sealed', value), (await redis.get('sealed')) === value]).toEqual(['OK', true]);
  await expect(RawClient.open(bed, proxy.port, proxy.token)).rejects.toThrow();
  expect((await slotwise(bed.coordinator, ['exec', 'private', 'STRLEN', 'sealed'], { env })).out).toBe('200000\n');
});

test.each([
  [['--host', '0.0.0.0'], 2, '--allow-plaintext'],
  [['--password-from', 'hunter2'], 2, 'env:NAME or file:PATH'],
  [['--token', 'sw_wrong'], 4, 'token is wrong'],
  [['--cluster', 'absent'], 1, 'absent'],
  [['--workers', '2'], 1, 'EADDRINUSE'],
])('with %j it does not start, and says why', async (args, code, reason) => {
  const taken = String(shared.bed.coordinator.port);
  const result = await run('proxy', '--cluster', cluster.name, '--port', taken, ...args);
  expect(result).toMatchObject({ code, err: expect.stringContaining(reason) });
  expect(result.err).not.toContain('hunter2');
});

test('slotwise exec runs one command, with arguments that look like options', async () => {
  const exec = (...words) => run('exec', cluster.name, ...words);
  expect(await exec('zadd', 'scores', '-1', 'two words', '5', 'é\x1b')).toEqual({ code: 0, out: '2\n', err: '' });
  const [text, json, absent, wrong] = await Promise.all([
    exec('ZRANGEBYSCORE', 'scores', '-inf', '+inf'),
    exec('--json', 'ZCARD', 'scores'),
    exec('GET', 'absent'),
    exec('GET', 'scores'),
  ]);
  expect([text.out, json.out, absent.out]).toEqual(['two words\né\\u001b\n', '2\n', '(nil)\n']);
  expect(wrong).toMatchObject({ code: 1, err: expect.stringContaining('WRONGTYPE') });
});
