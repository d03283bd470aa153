import { execFile } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { connector } from '@slotwise/client';
import { Redis } from 'ioredis';
import { createClient } from 'redis';
import { beforeAll, describe, expect, test } from 'vitest';
import { provideRedisCli } from '../harness/client-programs.ts';
import { until } from '../harness/until.ts';
import { blockedOn, during, failureOf, keyOn, moveEverySlot, PATIENT, relayTo, times, useBed } from '../sdk/support.ts';
import { RawClient } from './raw-client.ts';
import { bulk, startProxy } from './support.ts';

const shared = useBed();
const [WHOLE, PARTLY, SPREAD, UNLISTED] = [1, 2, 3, 4];
const spread = { [WHOLE]: [], [PARTLY]: ['cache:*'], [SPREAD]: ['*'] };
const OK = '+OK\r\n';
let cluster, proxy, lone;

beforeAll(async () => {
  const redis = { config: ['notify-keyspace-events KEA'] };
  [cluster, lone] = await Promise.all([
    shared.bed.cluster({ nodes: 2, redis, keyMapping: { type: 'crc16', spread } }),
    shared.bed.server('lone', { password: 'secret' }),
  ]);
  proxy = await startProxy(cluster);
});

const connect = (db, options) => cluster.connect({ ...PATIENT, db, ...options });
const list = (databases) =>
  cluster.api.updateCluster({ name: cluster.name, body: { keyMapping: { type: 'crc16', spread: databases } } });
const inDatabase = async ({ admin }, db, ...command) =>
  (await admin.multi([['select', db], command, ['select', 0]]).exec())[1][1];

/** The databases that the cluster's clients have selected on the nodes. */
async function selectedOnNodes() {
  const lists = await Promise.all(cluster.servers.map(({ admin }) => admin.client('LIST')));
  const lines = lists.flatMap((text) => text.split('\n')).filter((line) => /user=\S+-(data|observer)/.test(line));
  return [...new Set(lines.map((line) => Number(/ db=(\d+)/.exec(line)[1])))].sort();
}

test('a proxy connects to a database only once a client has used it', async () => {
  const client = await proxy.open();
  await client.pipeline([`SELECT ${WHOLE}`, 'PING', `SELECT ${SPREAD}`, 'GET a', 'SELECT 0', 'GET a']);
  expect(await selectedOnNodes()).toEqual([0, SPREAD]);
});

test.each([2, 3])('in RESP%i a session has the bytes of one Redis', async (protocol) => {
  const script = (lua, ...rest) => ['EVAL', lua, ...rest];
  const lines = (text) => text.trim().split(/\s*[;\n]\s*/);
  const library =
    "#!lua name=own\nredis.register_function('any', function(_, args) return redis.call(unpack(args)) end)";
  const requests = [
    ...lines(`
      SET k zero; SELECT 1; GET k; SET k one; SELECT 2; SET k two; SELECT 3; SET k three; GET k; SELECT 1; GET k; SELECT
      DBSIZE; RANDOMKEY; KEYS *; SELECT 2; DBSIZE; RANDOMKEY; RENAME k l; MULTI; GET l; SET m 1; EXEC; DEL l m; RANDOMKEY
      MULTI; SELECT 3; GET k; SELECT 0; EXEC; GET k; MULTI; GET k; SELECT 1; EXEC; GET k; MULTI; SELECT 3; DISCARD; GET k
      MULTI; SELECT 1; EXEC; WATCH k; SELECT 3; SET k 3; SELECT 1; MULTI; GET k; EXEC
      WATCH k; SET k 1; MULTI; GET k; SELECT 3; EXEC; GET k; WATCH k; SELECT 3; MULTI; EXEC; SELECT 1
      MSETNX a 1 b 2 c 3; WATCH a b; MULTI; INCR a; RENAME c d; EXEC; RPUSH ids 1 2; MSET w_1 9 w_2 8 o_1 x o_2 y
      SORT ids BY w_* GET o_* GET #; SORT ids BY w_* STORE sorted; MULTI; SORT_RO ids GET o_*; EXEC; SORT ids BY s* GET *
      BLPOP none other sorted 1; BLMOVE sorted moved LEFT LEFT 1; SPUBLISH news 1; MULTI; GET a; SPUBLISH news 1; EXEC`),
    ['FUNCTION', 'LOAD', 'REPLACE', library],
    ...lines('FCALL any 0 INCR a; FCALL any 1 a INCR b; WATCH a; MULTI; GET a'),
    script("return redis.call('incr', 'b')", '0'),
    'EXEC',
    script("return redis.call('sort', 'ids', 'by', 's*', 'get', '*')", '0'),
    script("return redis.call('mget', 'a', 'b', KEYS[1])", '1', 'd'),
    script("return redis.call('del', 'k', 'a', 'b', 'd', 'ids', 'w_1', 'w_2', 'o_1', 'o_2', 'moved')", '0'),
    ...lines('DBSIZE; SELECT 3; DEL k; SUBSCRIBE news; UNSUBSCRIBE; RESET'),
  ];
  const run = async (port, password) => {
    const client = await RawClient.open(shared.bed, port, password);
    await client.ask(`HELLO ${protocol}`);
    const all = [...requests, ['AUTH', password], 'GETDEL k'];
    return (await client.pipeline(all)).map((reply, index) => [requests[index], reply]);
  };
  const [expected, replies] = await Promise.all([run(lone.port, 'secret'), run(proxy.port, proxy.token)]);
  expect(replies).toEqual(expected);
  expect(replies.filter(([, reply]) => reply[0] === '-').map(([request]) => request)).toEqual(['SELECT']);
});

test.each([
  [[`SELECT ${UNLISTED}`], `does not list database ${UNLISTED}`],
  [['SELECT -1'], 'does not list database -1'],
  [['SELECT one'], 'not an integer'],
  [['MULTI', 'SET stray 1', 'SELECT 1', 'SET stray 1', 'EXEC'], 'A TRANSACTION IN SEVERAL DATABASES'],
  [['WATCH k', 'MULTI', 'SELECT 1', 'SET stray 1', 'EXEC'], 'WATCH ACROSS DATABASES'],
  [['MULTI', 'SELECT 3', 'SET stray 1', 'SET other 1', 'EXEC'], 'CROSSSLOT'],
])('after %j the connection closes, and nothing runs in another database', async (requests, reason) => {
  const client = await proxy.open();
  client.send(...requests, 'SET stray 1');
  const replies = await client.read();
  expect([replies.length, replies.join()]).toEqual([requests.length, expect.stringContaining(reason)]);
  for (const server of cluster.servers)
    for (const db of [0, 1, 3, UNLISTED]) expect(await inDatabase(server, db, 'exists', 'stray')).toBe(0);
});

test('what could leave a database or reach a reserved key is refused, in a whole one too', async () => {
  const client = await connect(WHOLE);
  const inScript = (...words) => client.eval('return redis.call(unpack(ARGV))', 0, ...words);
  const refusals = [
    [client.move('a', 2), 'may be on another node'],
    [client.copy('a', 'b', 'DB', 2), 'may be on another node'],
    [client.swapdb(1, 2), 'places its keys'],
    [client.sort('a', 'GET', 'slotwise:*'), 'belong to Slotwise'],
    [inScript('SELECT', 2), 'another database'],
    [inScript('COPY', 'a', 'b', 'DB', 2), 'another database'],
    [inScript('MOVE', 'a', 2), /permissions|can't run/],
    [inScript('GET', 'slotwise:marks'), 'belong to Slotwise'],
    [client.duplicate({ db: PARTLY }).sort('a', 'GET', 'o_*'), 'use a whole database'],
  ];
  await Promise.all(refusals.map(([call, reason]) => expect(call).rejects.toThrow(reason)));
});

test('libraries, the SDK and the command line reach the database of their URL or option', async () => {
  const url = `${proxy.url}/${PARTLY}`;
  const sdk = await connect(PARTLY);
  const inProcess = new Redis({ Connector: connector(await cluster.access()), db: PARTLY });
  const others = [new Redis(url), inProcess, new Redis(sdk.options), sdk.duplicate()];
  const nodeRedis = await createClient({ url }).connect();
  shared.bed.onStop(() => (others.forEach((each) => each.disconnect()), nodeRedis.destroy()));
  for (const each of [sdk, nodeRedis, ...others]) await each.incr('doors');
  const run = promisify(execFile);
  const env = { ...process.env, REDISCLI_AUTH: proxy.token, SLOTWISE_TOKEN: proxy.token, SLOTWISE_URL: shared.bed.url };
  await run(provideRedisCli(), ['-p', proxy.port, '-n', PARTLY, 'INCR', 'doors'].map(String), { env });
  const bin = join(import.meta.dirname, '../../apps/cli/dist/slotwise.js');
  const { stdout } = await run(process.execPath, [bin, 'exec', cluster.name, '--db', '2', 'INCR', 'doors'], { env });
  expect([stdout, await inDatabase(cluster.server(sdk.locate('doors').node), PARTLY, 'get', 'doors')]).toEqual([
    '8\n',
    '8',
  ]);

  expect(await inProcess.client('INFO')).toContain(` db=${PARTLY} `);
  expect(await inProcess.config('GET', 'databases')).toEqual(['databases', '4']);
  expect(await inProcess.info('keyspace')).toBe(`# Keyspace\r\ndb${PARTLY}:keys=1\r\n`);
  expect(await inProcess.info()).not.toContain('Keyspace');
  // A copy on a node that does not own the key is not counted.
  const other = cluster.servers.find(({ id }) => id !== sdk.locate('doors').node);
  await Promise.all([sdk.del('doors'), inDatabase(other, PARTLY, 'set', 'doors', 1)]);
  expect(await inProcess.info('keyspace')).toBe('# Keyspace\r\n');
  await inDatabase(other, PARTLY, 'del', 'doors');
});

test("the SDK's select takes effect for the very next call, and its caches follow", async () => {
  const [client, other] = await Promise.all([connect(WHOLE, { nearCache: true, keyPrefix: 'p:' }), connect(SPREAD)]);
  await Promise.all([client.set('k', 'whole'), client.select(SPREAD), client.set('k', 'spread'), client.select(WHOLE)]);
  await until('a hit', async () => (expect(await client.get('k')).toBe('whole'), client.stats().nearCache.hits > 0));
  await client.rpush('ids', 'k');
  expect([await client.sort('ids', 'BY', 'nosort', 'GET', '*'), await client.del('ids')]).toEqual([['whole'], 1]);
  const outcomes = await client.pipeline().select(SPREAD).get('k').exec();
  expect([outcomes[1][1], await client.fetch('k', () => 'loaded')]).toEqual(['spread', 'spread']);
  await other.set('p:k', 'changed');
  await expect.poll(() => client.get('k')).toBe('changed');
  client.disconnect();
  await client.connect();
  expect([await client.getdel('k'), await client.select(WHOLE), await client.getdel('k')]).toEqual([
    'changed',
    'OK',
    'whole',
  ]);

  await expect(other.multi().select(WHOLE).set('stray', 1).exec()).rejects.toThrow('Select first');
  expect((await failureOf(other.set('stray', 1))).code).toBe('closed');
});

test('hot keys are reported with their database', async () => {
  const relay = await relayTo(shared.bed, shared.bed.coordinator.port);
  let reports = '';
  relay.inspect = (chunk, direction) => direction === 'request' && (reports += chunk);
  const client = await connect(PARTLY, { coordinator: `http://127.0.0.1:${relay.port}` });
  await client.get('hot');
  const reported = JSON.stringify({ key: 'hot', db: PARTLY, slot: client.locate('hot').slot, calls: 1 });
  // A new map brings the next report forward.
  for (const databases of [{ ...spread, 9: [] }, spread]) await list(databases);
  await until('a report', () => reports.includes(reported));
});

test('through a move, every database keeps its keys, scripts, blocked calls, scans and events', async () => {
  const databases = [0, WHOLE, PARTLY, SPREAD];
  const clients = await Promise.all(databases.map((db) => connect(db)));
  const keys = times(40, (i) => `cache:${i}`).concat('home', 'runs');
  for (const client of clients) await client.mset(keys.flatMap((key) => [key, 0]));
  const subscriber = new Redis(`${proxy.url}/${SPREAD}`);
  shared.bed.onStop(() => subscriber.disconnect());
  const [heard, written] = [[], []];
  subscriber.on('pmessage', (_, channel, event) => heard.push(`${channel} ${event}`));
  await subscriber.psubscribe('__keyspace@*');
  const blocked = await proxy.open();
  blocked.send(`SELECT ${WHOLE}`, 'BLPOP jobs urgent 0');
  await until('the pop to block', () => blockedOn(cluster.server(clients[WHOLE].locate('jobs').node)));
  for (const server of cluster.servers) await inDatabase(server, UNLISTED, 'set', 'foreign', 1);

  let rounds = 0;
  const step = async () => {
    const key = keys[rounds++ % 41];
    expect(await clients[WHOLE].eval("return redis.call('incr', 'runs')", 0)).toBe(rounds);
    written.push(`__keyspace@${WHOLE}__:runs incrby`, ...databases.map((db) => `__keyspace@${db}__:${key} incrby`));
    await Promise.all(clients.map((client) => client.incr(key)));
    expect((await clients[rounds % 4].keys('*')).sort()).toEqual(keys.toSorted());
  };
  await during(() => moveEverySlot(cluster), step);
  for (const client of clients) expect(await client.dbsize()).toBe(keys.length);
  await until('every event', () => heard.length >= written.length);
  expect(heard.sort()).toEqual(written.sort());
  await clients[WHOLE].rpush('urgent', 'job');
  expect(await blocked.read(2)).toEqual([OK, `*2\r\n${bulk('urgent')}${bulk('job')}`]);
  for (const server of cluster.servers) await inDatabase(server, UNLISTED, 'del', 'foreign');
});

test('a channel is published on the same node from every database', async () => {
  const [first, ...others] = await Promise.all([0, WHOLE, PARTLY].map((db) => connect(db)));
  for (const { id } of cluster.servers) {
    const channel = keyOn(first, id, 'news');
    const listener = cluster.server(id).admin.duplicate();
    await Promise.all([listener.subscribe(channel), listener.ssubscribe(channel)]);
    const counts = [first, ...others].flatMap((client) => [client.publish(channel, 1), client.spublish(channel, 1)]);
    expect(await Promise.all(counts).finally(() => listener.disconnect())).toEqual(times(6, () => 1));
  }
});

/** The options of a client that cannot reach the coordinator, and starts from a map cache file with an edited mapping. */
async function savedMapOptions(edit) {
  const relay = await relayTo(shared.bed, shared.bed.coordinator.port);
  const mapCacheFile = join(lone.dir, `${relay.port}.json`);
  const options = { mapCacheFile, coordinator: `http://127.0.0.1:${relay.port}` };
  await (await connect(0, options)).quit();
  const saved = JSON.parse(readFileSync(mapCacheFile, 'utf8'));
  edit(saved.map.keyMapping);
  writeFileSync(mapCacheFile, JSON.stringify(saved));
  relay.refusing = true;
  return options;
}

describe('a database that', () => {
  test('a later map lists, or leaves out, starts and stops working on open clients', async () => {
    await expect(connect(UNLISTED)).rejects.toThrow(`does not list database ${UNLISTED}`);
    const [session, early] = [await proxy.open(), (await connect(0)).duplicate({ db: UNLISTED })];
    shared.bed.onStop(() => early.disconnect());
    await expect(early.get('k')).rejects.toThrow(`does not list database ${UNLISTED}`);
    expect(await selectedOnNodes()).not.toContain(UNLISTED);

    await list({ ...spread, [UNLISTED]: [] });
    expect(await session.pipeline([`SELECT ${UNLISTED}`, 'SET k 1'])).toEqual([OK, OK]);
    await expect.poll(() => early.getdel('k')).toBe('1');
    const blocked = failureOf(early.blpop('jobs', 0));
    await until('the pop to block', () => blockedOn(cluster.server(early.locate('jobs').node)));

    await list(spread);
    expect(await session.ask('SET k 1')).toContain(`does not list database ${UNLISTED}`);
    expect((await blocked).message).toContain(`does not list database ${UNLISTED}`);
    await expect.poll(selectedOnNodes).not.toContain(UNLISTED);
  });

  test('the map cache file of release 0.2.0 leaves out is found on the nodes', async () => {
    await (await connect(WHOLE)).set('saved', 1);
    const options = await savedMapOptions((keyMapping) => delete keyMapping.spread);
    expect(await (await connect(WHOLE, options)).getdel('saved')).toBe('1');
  });

  test('a node lacks takes no call, and the error says why', async () => {
    const options = await savedMapOptions((keyMapping) => (keyMapping.spread[16] = []));
    const client = await connect(16, { ...options, commandTimeout: 200 });
    await expect(client.set('stray', 1)).rejects.toThrow('has no database 16');
    for (const { admin } of cluster.servers) expect(await admin.exists('stray')).toBe(0);
  });

  test('the observer may not select takes no call, until it may', async () => {
    const { observer } = await cluster.map();
    const allow = (rule) => Promise.all(cluster.servers.map(({ admin }) => admin.acl('SETUSER', observer, rule)));
    await allow('-select');
    const client = await connect(SPREAD);
    const write = client.set('late', 1);
    expect(client.stats()).toMatchObject({ waiting: 1, nodes: [{ isUp: false }, { isUp: false }] });
    // A coordinator that starts gives the observer of an earlier release its present rights.
    await shared.bed.coordinator.kill();
    await shared.bed.coordinator.start();
    await write;
    expect(await inDatabase(cluster.server(client.locate('late').node), SPREAD, 'get', 'late')).toBe('1');
  });
});
