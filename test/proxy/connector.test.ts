import { once } from 'node:events';
import { connector } from '@slotwise/client';
import { Queue, Worker } from 'bullmq';
import { Redis } from 'ioredis';
import { beforeAll, expect, test } from 'vitest';
import { during, moveEverySlot, PATIENT, relayTo, times, useBed } from '../sdk/support.ts';

const shared = useBed();
let cluster, access;

beforeAll(async () => {
  cluster = await shared.bed.cluster({ nodes: 2 });
  access = { ...(await cluster.access()), ...PATIENT };
});

function ending(redis) {
  shared.bed.onStop(() => redis.disconnect());
  return redis;
}

const open = (options, redisOptions) =>
  ending(new Redis({ Connector: connector({ ...access, ...options }), ...redisOptions }));

test('duplicates share one router, and a bare WATCH loses no update through a move', async () => {
  const redis = open({ name: 'shared' }, { keyPrefix: 'app:' });
  const clients = [redis, ...times(3, () => ending(redis.duplicate()))];
  let applied = 0;
  const increment = async (index) => {
    const client = clients[index];
    await client.watch('counter');
    if (
      await client
        .multi()
        .set('counter', Number(await client.get('counter')) + 1)
        .exec()
    )
      applied++;
  };
  await during(() => moveEverySlot(cluster), increment, clients.length);
  expect(await (await cluster.connect()).get('app:counter')).toBe(String(applied));
  const rows = async () =>
    (await cluster.api.listClients({ name: cluster.name })).items.filter(({ name }) => name === 'shared');
  await expect.poll(rows).toMatchObject([{ kind: 'connector', connections: 4 }]);
});

test('BullMQ, which makes its own clients from the options, runs each job once through a move', async () => {
  const options = { connection: { Connector: connector(access), maxRetriesPerRequest: null }, prefix: '{jobs}' };
  const done = [];
  const queue = new Queue('mail', options);
  const worker = new Worker('mail', async (job) => void done.push(job.data), options);
  let added = 0;
  await during(
    () => moveEverySlot(cluster),
    () => queue.add('send', ++added),
  );
  await expect.poll(() => done).toEqual(times(added, (i) => i + 1));
  await Promise.all([worker.close(), queue.close()]);
});

test('it waits for a coordinator that is down, and connects again without one', async () => {
  const relay = await relayTo(shared.bed, shared.bed.coordinator.port);
  relay.refusing = true;
  const redis = open({ coordinator: `http://127.0.0.1:${relay.port}` }, { maxRetriesPerRequest: null });
  const reply = redis.on('error', () => {}).incr('patient');
  expect((await once(redis, 'error'))[0].message).toContain('Cannot reach the coordinator');
  relay.refusing = false;
  expect(await reply).toBe(1);
  await Promise.all([redis.quit(), new Promise((resolve) => redis.once('end', resolve))]);
  relay.refusing = true;
  await redis.connect();
  expect(await redis.incr('patient')).toBe(2);
});

test('a wrong token ends the client with the reason, and options that cannot work are refused', async () => {
  await expect(
    open({ token: 'wrong' })
      .on('error', () => {})
      .get('a'),
  ).rejects.toThrow('token is wrong');
  await expect(
    open({}, { db: 1, lazyConnect: true })
      .on('error', () => {})
      .connect(),
  ).rejects.toThrow('does not list database 1');
  expect(() => connector({ ...access, keyPrefix: 'a' })).toThrow('new Redis()');
  expect(() => connector({ ...access, port: 1 })).toThrow('connector() cannot use these options');
});

test('a trial hears of a command even if its client or its proxy stops at once', async () => {
  const whole = await shared.bed.cluster({ nodes: 1 });
  await whole.api.updateCluster({ name: whole.name, body: { trial: true } });
  const commands = async () => (await whole.api.getTrial({ name: whole.name })).commands.map(({ command }) => command);
  const brief = open(await whole.access());
  await brief.rpoplpush('inbox', 'working');
  await brief.quit();
  await expect.poll(commands).toContain('RPOPLPUSH');

  const proxy = await whole.proxy();
  await ending(new Redis(proxy.url, { retryStrategy: () => null })).smove('open', 'closed', 'x');
  await proxy.kill('SIGTERM');
  expect(await commands()).toContain('SMOVE');
});
