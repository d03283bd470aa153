import { once } from 'node:events';
import { createServer } from 'node:http';
import rateLimit from '@fastify/rate-limit';
import fastifyRedis from '@fastify/redis';
import KeyvRedis from '@keyv/redis';
import KeyvValkey from '@keyv/valkey';
import { createAdapter, createShardedAdapter } from '@socket.io/redis-adapter';
import { createAdapter as createStreamsAdapter } from '@socket.io/redis-streams-adapter';
import { RedisStore } from 'connect-redis';
import express from 'express';
import session from 'express-session';
import Fastify from 'fastify';
import { Keyv } from 'keyv';
import { RateLimiterRedis } from 'rate-limiter-flexible';
import Redlock4 from 'redlock';
import Redlock5 from 'redlock5';
import { Server } from 'socket.io';
import { io } from 'socket.io-client';
import { afterEach, beforeAll, beforeEach, expect, onTestFinished, test } from 'vitest';
import { during, moveEverySlot, PATIENT, times, useBed } from './support.ts';

const shared = useBed();
let cluster, redis, decoy, ownAddress;

beforeAll(async () => {
  cluster = await shared.bed.cluster({ nodes: 2 });
  // A library that does not recognise its client opens a connection of its own, which must not go to port 6379.
  decoy = await shared.bed.server('decoy', { password: '' });
  ownAddress = { host: '127.0.0.1', port: decoy.port };
});
beforeEach(async () => void (redis = await cluster.connect(PATIENT)));
afterEach(async () => {
  await redis.quit();
  expect(await decoy.admin.dbsize()).toBe(0);
});

const throughMove = (step, callers = 4) => during(() => moveEverySlot(cluster), step, callers);

async function listening(server) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => (server.closeAllConnections(), server.close()));
  return `http://127.0.0.1:${server.address().port}`;
}

test('rate-limiter-flexible counts exactly, and blocks', async () => {
  const points = 1_000_000;
  const limiter = new RateLimiterRedis({
    storeClient: redis,
    points,
    duration: 3600,
    blockDuration: 7200,
    rejectIfRedisNotReady: true,
  });
  const used = times(4, () => 0);
  await throughMove(async (user) => expect((await limiter.consume(user)).consumedPoints).toBe(++used[user]));
  await expect(limiter.consume(0, points)).rejects.toMatchObject({ remainingPoints: 0 });
  expect((await limiter.get(0)).msBeforeNext).toBeGreaterThan(3_600_000);
  expect(await limiter.delete(0)).toBe(true);
});

test('@fastify/redis shares the client, and @fastify/rate-limit counts exactly on it', async () => {
  const max = 1_000_000;
  const app = Fastify();
  await app.register(fastifyRedis, { ...ownAddress, client: redis, closeClient: true });
  await app.register(rateLimit, {
    redis: app.redis,
    max,
    timeWindow: 3_600_000,
    keyGenerator: ({ query }) => query.user,
  });
  app.get('/', ({ query }) => app.redis.incr(`visits:${query.user}`));
  const used = times(4, () => 0);
  await throughMove(async (user) => {
    const { body, headers } = await app.inject(`/?user=${user}`);
    expect([Number(body), max - headers['x-ratelimit-remaining']]).toEqual([++used[user], used[user]]);
  });
  await app.close();
  expect(redis.status).toBe('end');
});

test('connect-redis keeps sessions with their expiry, and lists and clears only those', async () => {
  const store = new RedisStore({ client: redis, ttl: 600 });
  const app = express().use(session({ store, secret: 'test', resave: false, saveUninitialized: false }));
  app.get('/', ({ session }, response) => response.json((session.views = (session.views ?? 0) + 1)));
  const url = await listening(createServer(app));
  const visitors = times(4, () => ({ views: 0, cookie: '' }));
  await redis.set('not-a-session', 'kept');
  await throughMove(async (index) => {
    const visitor = visitors[index];
    const response = await fetch(url, { headers: { cookie: visitor.cookie } });
    visitor.cookie ||= response.headers.get('set-cookie').split(';')[0];
    expect(await response.json()).toBe(++visitor.views);
  });
  const sessions = await store.all();
  expect(sessions.map(({ views }) => views).sort()).toEqual(visitors.map(({ views }) => views).sort());
  expect(await redis.ttl(`sess:${sessions[0].id}`)).toBeGreaterThan(0);
  await store.clear();
  expect([await store.length(), await redis.get('not-a-session')]).toEqual([0, 'kept']);
});

test.each([
  ['@keyv/redis', 'without sets', KeyvRedis.default ?? KeyvRedis, { useRedisSets: false }, 'plain'],
  ['@keyv/redis', 'with a hash tag', KeyvRedis.default ?? KeyvRedis, {}, '{tagged}'],
  ['@keyv/valkey', 'without sets', KeyvValkey, { useRedisSets: false }, 'plain'],
  ['@keyv/valkey', 'with a hash tag', KeyvValkey, {}, '{tagged}'],
])('%s %s stores in the cluster', async (_, __, Store, options, namespace) => {
  const store = new Store(redis, { ...ownAddress, ...options });
  onTestFinished(() => store.redis.disconnect());
  expect(store.redis === redis).toBe(true);
  const keyv = new Keyv({ store, namespace, throwOnErrors: true });
  const counts = times(4, () => 0);
  await throughMove(async (index) => {
    expect((await keyv.get(`key${index}`)) ?? 0).toBe(counts[index]);
    await keyv.set(`key${index}`, ++counts[index], 600_000);
  });
  expect(await keyv.get(times(4, (index) => `key${index}`))).toEqual(counts);
  await keyv.clear();
  expect(await keyv.has('key0')).toBe(false);
});

test.each([
  [4, Redlock4, (redlock) => redlock.lock('lock4', 600_000), (lock) => lock.unlock()],
  [5, Redlock5, (redlock) => redlock.acquire(['lock5'], 600_000), (lock) => lock.release()],
])('Redlock %i has one holder at a time', async (_, Redlock, acquire, release) => {
  const redlock = new Redlock([redis], { retryCount: -1, retryDelay: 5, retryJitter: 2 });
  let holders = 0;
  await throughMove(async () => {
    const lock = await acquire(redlock);
    expect(++holders).toBe(1);
    const extended = await lock.extend(600_000);
    holders--;
    await release(extended);
  });
});

test.each([
  ['Redis adapter', (client) => createAdapter(client, client.duplicate())],
  ['sharded adapter', (client) => createShardedAdapter(client, client.duplicate())],
  ['streams adapter', (client) => createStreamsAdapter(client)],
])("socket.io's %s carries each broadcast to another server once", async (_, adapterOn) => {
  const servers = [];
  for (const http of times(2, () => createServer())) {
    const client = await cluster.connect(PATIENT);
    const server = new Server(http, { adapter: adapterOn(client) });
    servers.push(Object.assign(server, { url: await listening(http) }));
  }
  const [sender, receiver] = servers;
  const socket = io(receiver.url, { transports: ['websocket'] });
  onTestFinished(() => (socket.close(), Promise.all(servers.map((server) => server.close()))));
  await once(socket, 'connect');
  await expect.poll(async () => (await sender.fetchSockets()).length).toBe(1);
  const heard = [];
  socket.on('count', (count) => heard.push(count));
  let sent = 0;
  await throughMove(() => (sender.emit('count', sent++), once(socket, 'count')), 1);
  expect(heard).toEqual(times(sent, Number));
});
