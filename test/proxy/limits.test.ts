import { setTimeout as sleep } from 'node:timers/promises';
import { beforeAll, expect, test } from 'vitest';
import { until } from '../harness/until.ts';
import { relayedServer } from '../operations/setup.ts';
import { clusterOf } from '../replicas/setup.ts';
import { blockedOn, callsOf, times, useBed } from '../sdk/support.ts';
import { encode } from './raw-client.ts';
import { bulk, startProxy } from './support.ts';

const MB = 2 ** 20;
const shared = useBed();
let cluster, proxy;

beforeAll(async () => {
  cluster = await shared.bed.cluster({ nodes: 1 });
  proxy = await startProxy(cluster, { args: ['--max-buffer-mb', '100'] });
});

test.each([
  [`*2\r\n$3\r\nGET\r\n$${128 * MB}\r\n`, true, `at most ${128 * MB} bytes`],
  [`*${MB + 1}\r\n`, true, `at most ${MB} words`],
  ['*1\r\n*1\r\n', true, "expected '$', got '*'"],
  ['*2\r\n$4\r\nAUTH\r\n$16384\r\n', false, 'at most 16384 bytes'],
  ['*11\r\n', false, 'at most 10 words'],
])('%j is refused from its header alone (signed in: %s)', async (header, isSignedIn, reason) => {
  const client = await proxy.open(isSignedIn ? proxy.token : '');
  client.socket.write(header);
  expect(await client.read()).toEqual([expect.stringContaining(reason)]);
});

test('a large request may follow the password at once, and a reply over the limit harms no other', async () => {
  const client = await proxy.open('');
  const value = 'v'.repeat(3 * MB);
  const replies = await client.pipeline([['AUTH', proxy.token], ['SET', 'large', value], 'GET large']);
  expect(replies[2] === bulk(value)).toBe(true);
  expect(await client.pipeline([`SETRANGE huge ${128 * MB} x`, 'GET huge', 'UNLINK huge'])).toEqual([
    `:${128 * MB + 1}\r\n`,
    expect.stringMatching(/^-ERR limit-exceeded: GET .* over the limit/),
    ':1\r\n',
  ]);
});

test('a client that does not read is held back, holds up nobody, and gets every reply in the end', async () => {
  const [slow, other] = [await proxy.open(), await proxy.open()];
  await other.ask(['SET', 'slow', 's'.repeat(MB / 4)]);
  slow.socket.pause();
  slow.send(...times(800, () => 'GETRANGE slow 0 -1'));
  await expect.poll(() => proxy.metric('buffered_bytes')).toBeGreaterThan(MB);
  for (let round = 0; round < 100; round++) expect(await other.ask('INCR others')).toBe(`:${round + 1}\r\n`);
  expect(await callsOf(cluster.server('n1'), 'getrange')).toBeLessThan(200);
  slow.socket.resume();
  expect(await slow.read(800)).toHaveLength(800);
  await expect.poll(() => proxy.metric('buffered_bytes')).toBe(0);
});

test('a client may write a whole long pipeline before it reads', async () => {
  const client = await proxy.open();
  const request = encode(['ECHO', 'e'.repeat(10_000)]);
  client.socket.pause();
  await new Promise((resolve) => client.socket.write(Buffer.concat(times(3000, () => request)), resolve));
  client.socket.resume();
  expect(await client.read(3000)).toHaveLength(3000);
});

test('past --max-buffer-mb the connection that holds most is closed, and no other', async () => {
  const [hoarder, modest] = [await proxy.open(), await proxy.open()];
  const begin = (client, size, sent) =>
    client.socket.write(`*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$${size}\r\n${'x'.repeat(sent)}`);
  begin(hoarder, 120 * MB, 90 * MB);
  await expect.poll(() => proxy.metric('buffered_bytes')).toBeGreaterThan(90 * MB);
  begin(modest, 20 * MB, 20 * MB);
  modest.socket.write('\r\n');
  expect(await hoarder.read()).toEqual([expect.stringMatching(/^-ERR limit-exceeded: /)]);
  expect(await modest.read(1)).toEqual(['+OK\r\n']);
  expect(await proxy.metric('evicted_connections_total')).toBe(1);
});

test.each(['SET', 'MULTI'])(
  '%s for a node that hangs stays within the limit, and ends with its client',
  async (way) => {
    const hung = await shared.bed.cluster({ nodes: 1 });
    const small = await startProxy(hung, { args: ['--max-buffer-mb', '32'] });
    const [server] = hung.servers;
    const patient = await small.open();
    await patient.ask('GET first');
    server.signal('SIGSTOP');
    try {
      for (let i = 0; i < 30; i++) {
        const client = await small.open();
        const write = ['SET', `left${i}`, 'v'.repeat(4 * MB)];
        client.socket.end(encode(...(way === 'SET' ? [write] : ['MULTI', write, 'EXEC'])));
        await expect.poll(() => small.metric('commands_total'), { interval: 5 }).toBe(i + 2);
      }
      patient.send('INCR patient');
      // Four writes fill the node's connection, and cannot be taken back.
      await expect.poll(async () => Math.round((await small.metric('buffered_bytes')) / MB)).toBe(16);
    } finally {
      server.signal('SIGCONT');
    }
    expect(await patient.read(1)).toEqual([':1\r\n']);
    expect(await patient.ask(['EXISTS', ...times(30, (i) => `left${i}`)])).toBe(':4\r\n');
    await expect.poll(() => small.metric('buffered_bytes')).toBe(0);
  },
);

test('a subscriber that does not read is closed', async () => {
  const [subscriber, publisher] = [await proxy.open(), await proxy.open()];
  await subscriber.ask('SUBSCRIBE flood');
  subscriber.socket.pause();
  const message = ['PUBLISH', 'flood', 'm'.repeat(MB)];
  let sent = 0;
  while (sent < 90 && (await publisher.ask(message)) === ':1\r\n') sent++;
  expect(sent).toBeGreaterThan(32);
  expect(sent).toBeLessThan(90);
});

test('past --max-blocked a command waits, and then fails without having run', async () => {
  const small = await startProxy(cluster, { args: ['--max-blocked', '1', '--command-timeout', '1000'] });
  const [first, second] = [await small.open(), await small.open()];
  first.send('BLPOP crowded 0');
  await expect.poll(() => blockedOn(cluster.server('n1'))).toBe(1);
  expect(await second.ask('BLPOP crowded 0')).toMatch(/^-ERR timeout: .* are in use/);
});

test('10,000 idle connections take under 300 MB, and one past --max-connections is told so', async () => {
  const full = await startProxy(cluster, { args: ['--max-connections', '10000'] });
  const clients = [];
  while (clients.length < 10_000) clients.push(...(await Promise.all(times(500, () => full.open()))));
  expect(await full.metric('connections')).toBe(10_000);
  expect(await full.metric('resident_memory_bytes')).toBeLessThan(300e6);
  expect(await (await full.open('')).read()).toEqual([expect.stringContaining('max number of clients reached')]);
  expect(await clients[0].ask('EXISTS absent')).toBe(':0\r\n');
});

test('a connection that gives no password in time is closed, and one that has given it stays', async () => {
  const strict = await startProxy(cluster, { args: ['--password-timeout', '2000'] });
  const [known, stranger] = [await strict.open(), await strict.open('')];
  expect(await stranger.read()).toEqual(['-ERR no password within 2000 ms\r\n']);
  expect(await known.ask('PING')).toBe('+PONG\r\n');
});

test('a transaction over the limit is discarded whole, and the connection goes on', async () => {
  const client = await (await startProxy(cluster)).open();
  const half = ['SET', 'halves', 'h'.repeat(64 * MB)];
  expect(await client.pipeline(['MULTI', half, half, 'EXEC', 'EXISTS halves'])).toEqual([
    '+OK\r\n',
    '+QUEUED\r\n',
    `-ERR a transaction has at most ${128 * MB} bytes\r\n`,
    expect.stringMatching(/^-EXECABORT /),
    ':0\r\n',
  ]);
});

test('the last write of a client that hangs up outlasts a long freeze', async () => {
  const [n1, n2] = await Promise.all([relayedServer(shared.bed, 'n1'), shared.bed.server('n2')]);
  const frozen = await clusterOf(shared.bed, [n1]);
  const own = await startProxy(frozen);
  const client = await own.open();
  await client.ask('SET key first');
  const hangUp = async () => {
    await until(
      'the proxy to see the freeze',
      async () => (await own.metric('map_version')) >= (await frozen.map()).version,
    );
    client.socket.end(encode(['SET', 'key', 'last']));
    // This is longer than such a write waits for a node that does not answer.
    await sleep(1500);
  };
  n1.relay.inspect = (chunk, _, link) => {
    if (!/"frozen":"\d/.test(chunk)) return;
    n1.relay.inspect = undefined;
    link.hold('request', hangUp());
  };
  await frozen.migrate({ addNodes: [n2.node], removeNodes: ['n1'], mover: 'scan' }, { maxFreezeMs: 60_000 });
  await expect.poll(() => n2.admin.get('key')).toBe('last');
});
