import { SLOTS_CHANNEL } from '@slotwise/protocol';
import { beforeAll, expect, test } from 'vitest';
import { cutOffClient, during, keyOn, moveKey, PATIENT, relayedCluster, times, useBed } from './support.ts';

const shared = useBed();
const CONFIG = ['notify-keyspace-events KEA'];
let cluster, writer;

beforeAll(async () => {
  cluster = await shared.bed.cluster({ nodes: 2, spares: 1, redis: { config: CONFIG } });
  writer = await cluster.connect(PATIENT);
});

/** Gives a function that waits until all that the nodes have sent so far has arrived, and lists it in sorted order. */
async function listen(subscriber, publisher, pattern = '__keyevent@0__:*') {
  const heard = [];
  let echoes = 0;
  subscriber.on('pmessage', (_, channel, message) => heard.push(`${channel.replace(/^.*?:/, '')} ${message}`));
  subscriber.on('message', () => echoes++);
  await subscriber.psubscribe(pattern);
  return async () => {
    const channels = publisher.stats().nodes.map(({ id }) => keyOn(publisher, id, 'echo'));
    await subscriber.subscribe(channels);
    await Promise.all(channels.map((channel) => publisher.publish(channel, '')));
    await expect.poll(() => echoes).toBe(channels.length);
    return heard;
  };
}

test('a move sends no event of its own, and each write during it sends one', async () => {
  await writer.mset(times(3000, (i) => [`still${i}`, i]).flat());
  await writer.hset('big', times(40_000, (i) => [`field${i}`, i]).flat());
  const events = await listen(await cluster.connect(PATIENT), writer);
  const eventsByKey = await listen(await cutOffClient(cluster, PATIENT), writer, '__keyspace@0__:*');
  const written = [];
  const write = async () => {
    const key = `counter${written.length % 200}`;
    written.push(key);
    await writer.incr(key);
  };
  await during(() => cluster.migrate({ addNodes: [cluster.server('n3').node] }), write, 8);
  await during(() => cluster.migrate({ removeNodes: ['n1'] }), write, 8);
  expect((await events()).sort()).toEqual(written.map((key) => `incrby ${key}`).sort());
  expect((await eventsByKey()).sort()).toEqual(written.map((key) => `${key} incrby`).sort());
});

test('each key that expires during a move is announced once', async () => {
  const heard = [];
  const subscriber = await cluster.connect(PATIENT);
  subscriber.on('message', (_, key) => heard.push(key));
  await subscriber.subscribe('__keyevent@0__:expired');
  const events = await listen(subscriber.duplicate(), writer, 'nothing');
  const keys = [];
  const write = () => writer.set(`brief${keys.push(`brief${keys.length + 1}`)}`, 1, 'PX', 20 + (keys.length % 400));
  await during(() => cluster.migrate({ weights: { n2: 1, n3: 5 } }), write, 4);
  await expect.poll(() => writer.exists(keys)).toBe(0);
  await expect.poll(() => heard.length, { timeout: 10_000 }).toBeGreaterThanOrEqual(keys.length);
  await events();
  expect(heard.sort()).toEqual(keys.sort());
});

test('a subscriber that reads a whole move late hears the same', async () => {
  const relayed = await relayedCluster(shared.bed, 'relayed');
  for (const { admin } of relayed.servers) await admin.config('SET', ...CONFIG[0].split(' '));
  const client = await relayed.connect(PATIENT);
  const key = keyOn(client, 'n1');
  const moves = (to) => ({ moves: [{ slots: String(client.locate(key).slot), to }] });
  const links = [];
  for (const { relay } of relayed.servers)
    relay.inspect = (chunk, _, link) => chunk.includes('psubscribe') && links.push(link);
  const events = await listen(await relayed.connect(PATIENT), client);
  let release;
  const released = new Promise((resolve) => (release = resolve));
  for (const link of links) link.hold('reply', released);
  await client.set(key, 1);
  await relayed.migrate(moves('n2'));
  await client.incr(key);
  await relayed.migrate(moves('n1'));
  await client.append(key, 1);
  release();
  expect((await events()).sort()).toEqual([`append ${key}`, `incrby ${key}`, `set ${key}`]);
});

test('a plan fails if its target would send fewer events than its source', async () => {
  const { node, admin } = await shared.bed.server('quiet', { config: ['notify-keyspace-events Ex'] });
  const verdict = async () =>
    (await cluster.plan({ addNodes: [node] })).checks.find(({ name }) => name === 'keyspace-events').verdict;
  expect(await verdict()).toBe('fail');
  await admin.config('SET', 'notify-keyspace-events', 'KEAn');
  expect(await verdict()).toBe('pass');
});

test('the events of a copy whose commit never comes are dropped', async () => {
  const [key, other] = ['uncommitted', 'other'].map((stem) => keyOn(writer, 'n2', stem));
  const events = await listen(await cluster.connect(PATIENT), writer);
  const { slot, version } = await cluster.locate(key);
  const { admin } = cluster.server('n3');
  await admin.publish(SLOTS_CHANNEL, JSON.stringify({ version, incoming: String(slot) }));
  await admin.multi().set(key, 'copy').del(key).exec();
  await moveKey(cluster, other, 'n3');
  await writer.set(key, 'real');
  expect(await events()).toEqual([`set ${key}`]);
});
