import { createKeyMapper, homeSlot } from '@slotwise/placement';
import { SLOTS_CHANNEL, tableOf } from '@slotwise/protocol';
import { beforeAll, expect, test } from 'vitest';
import { until } from '../harness/until.ts';
import { blockedOn, cutOffClient, during, failureOf, PATIENT, relayedCluster, times, useBed } from './support.ts';

const shared = useBed();
let cluster;
let spread = { 1: [], 2: [], 3: [] };

beforeAll(async () => {
  cluster = await relayedCluster(shared.bed, 'remapped');
  for (const { admin } of cluster.servers) await admin.config('SET', 'notify-keyspace-events', 'KEA');
  await cluster.api.updateCluster({ name: cluster.name, body: { keyMapping: { type: 'crc16', spread } } });
});

const connect = (db, options) => cluster.connect({ ...PATIENT, db, ...options });
const change = (more, groups) =>
  cluster.migrate({ keyMapping: { type: 'crc16', spread: (spread = { ...spread, ...more }), groups } });

async function untilCurrent(client) {
  const { version } = await cluster.map();
  await until('the newest map', () => client.stats().mapVersion >= version);
}

/** Keys under `cache:` that leave the node of the client's home once they are spread. */
async function leavingKeys(client, stem, count) {
  const table = tableOf(await cluster.map());
  const leaves = (key) => table[createKeyMapper().slotOf(key)] !== client.locate('home').node;
  return times(20 * count, (i) => `cache:${stem}${i}`)
    .filter(leaves)
    .slice(0, count);
}

/** Stops one direction of each connection that carries the word, until the returned function is called. */
function holdAt(word, direction) {
  let release;
  const released = new Promise((resolve) => (release = resolve));
  for (const { relay } of cluster.servers)
    relay.inspect = (chunk, way, link) =>
      way === 'request' && chunk.includes(`\n${word}\r`) && link.hold(direction, released);
  return () => (cluster.servers.forEach(({ relay }) => (relay.inspect = undefined)), release());
}

/** Gives a function that lists a database's events, once all that the nodes have sent so far have arrived. */
async function listen(subscriber, db) {
  const heard = [];
  subscriber.on('pmessage', (_, channel, key) => heard.push(`${channel.replace(/^.*?:/, '')} ${key}`));
  await subscriber.psubscribe(`__keyevent@${db}__:*`);
  return async (count) => {
    await until('the events', () => heard.length >= count);
    await subscriber.unsubscribe('nothing');
    return heard.sort();
  };
}

test('calls that are on their way when a whole database comes to spread a prefix are mapped again', async () => {
  const [client, splitting, waiter] = await Promise.all([
    connect(1),
    connect(1, { splitTransactions: true }),
    connect(1),
  ]);
  const [counter, a, b, list, watched] = await leavingKeys(client, 'k', 5);
  const popped = waiter.blpop(list, 0);
  await until('the pop to block', () => blockedOn(cluster.server(client.locate('home').node)));

  await client.withWatch(watched, async (tx) => {
    const release = holdAt('gate', 'request');
    const early = Promise.all([
      client.get('gate'),
      client.incr(counter),
      client.mset(a, 1, 'home', 2),
      client.eval("return redis.call('incr', 'runs')", 1, 'home'),
      splitting.multi().get('gate').incr(b).mget(b, 'none').exec(),
      ...[
        client.multi().incr(a).incr('home').exec(),
        client.eval("return redis.call('incr', ARGV[1])", 1, 'home', a),
        client.eval("return redis.call('incr', 'home')", 0),
        client.sort('ids', 'GET', 'cache:*'),
      ].map((call) => failureOf(call).then(({ code }) => code)),
    ]);
    await change({ 1: ['cache:*'] });
    await Promise.all([client, splitting].map(untilCurrent));
    // The key's new node could take this call at once, while the earlier one has yet to be refused.
    const later = client.incr(counter);
    expect(client.stats().waiting).toBe(1);
    release();
    const batch = [null, 1, ['1', null]].map((reply) => [null, reply]);
    const refusals = ['cross-slot', 'CROSSSLOT', 'unsupported-command', 'unsupported-command'];
    expect([await early, await later]).toEqual([[null, 1, 'OK', 1, batch, ...refusals], 2]);
    expect(await tx.multi().set(watched, 1).exec()).toBe(null);
  });
  await client.rpush(list, 'job');
  expect([await popped, await client.mget(a, b, 'home', watched)]).toEqual([
    [list, 'job'],
    ['1', '1', '2', null],
  ]);
});

test('a scan that is under way misses no key', async () => {
  const client = await connect(2);
  const keys = times(300, (i) => `${i % 3 ? 'cache' : 'home'}:${i}`);
  await client.mset(keys.flatMap((key) => [key, 1]));
  const iterator = client.scanIterator({ count: 10 });
  const streamed = new Set([(await iterator.next()).value]);
  let [cursor, paged] = await client.scan(0, 'COUNT', 10);
  await change({ 2: ['cache:*'] });
  for await (const key of iterator) streamed.add(key);
  while (cursor !== '0') {
    const [next, page] = await client.scan(cursor, 'COUNT', 100);
    [cursor, paged] = [next, [...paged, ...page]];
  }
  expect([streamed, new Set(paged), await client.dbsize()]).toEqual([new Set(keys), new Set(keys), keys.length]);
});

test.each([
  ['keys leave their home', 3, 'cache', () => change({ 3: ['cache:*'] })],
  ['names that no key has get a group', 0, 'old', () => change({}, { fresh: ['old:fresh*'] })],
])('while %s, events and the near cache show each write and nothing else', async (_, db, stem, run) => {
  const [writer, reader] = await Promise.all([connect(db), connect(db, { nearCache: true })]);
  await writer.mset(times(200, (i) => [`${stem}:still${i}`, i]).flat());
  const cutOff = await cutOffClient(cluster, PATIENT);
  const listeners = [await listen(await connect(0), db), await listen(cutOff, db)];
  // This subscriber has the new mapping long before it reads what the nodes sent under the old one.
  const late = await connect(0);
  listeners.push(await listen(late, db));
  const release = holdAt('stall', 'reply');
  const stalled = late.subscribe('stall');

  const written = [];
  const write = async (key) => {
    written.push(`incrby ${key}`);
    const count = await writer.incr(key);
    await until('the near cache to follow', async () => (await reader.get(key)) === String(count));
  };
  const step = (caller) => write(`${stem}:${caller}:${written.length % 10}`);
  await during(run, step, 2);
  await Promise.all(times(8, (i) => write(`${stem}:fresh${i}`)));
  await untilCurrent(late);
  release();
  await stalled;
  for (const events of listeners) expect(await events(written.length)).toEqual(written.sort());
});

test('a write under a new mapping has its event, though it reaches the node before that mapping does', async () => {
  const events = await listen(await connect(0), 9);
  const { version, nodes, keyMapping } = await cluster.map();
  const mapping = { ...keyMapping, spread: { ...keyMapping.spread, 9: [] } };
  const { id, slots } = nodes.find((node) => node.id === tableOf({ nodes })[homeSlot(9)]);
  const notice = (fields) => ['publish', SLOTS_CHANNEL, JSON.stringify({ slots, ...fields })];
  const steps = [
    ['select', 9],
    ['set', 'foreign', 1],
    notice({ version: version + 1, frozen: '0-16383', mapping: keyMapping }),
    ['set', 'early', 1],
    notice({ version: version + 2, frozen: '', mapping }),
    ['select', 0],
  ];
  await cluster.server(id).admin.multi(steps).exec();
  expect(await events(1)).toEqual(['set early']);
});
