import { setTimeout as sleep } from 'node:timers/promises';
import { beforeAll, describe, expect, test } from 'vitest';
import { until } from '../harness/until.ts';
import {
  blockedOn,
  cutOffClient,
  failureOf,
  keyOn,
  moveKey,
  PATIENT,
  relayedCluster,
  relayTo,
  times,
  useBed,
} from './support.ts';

const shared = useBed();
const SHORT = { ...PATIENT, commandTimeout: 400 };

/** A short deadline can also catch a healthy call on a busy machine. */
const eventually = (call) => expect.poll(() => call().catch((error) => error));

describe('a stale client', () => {
  test('reaches the new owner through the refusal alone, with the coordinator down', async () => {
    const cluster = await shared.bed.cluster({ nodes: 2 });
    const [stale, fresh] = [await cutOffClient(cluster, PATIENT), await cluster.connect(PATIENT)];
    const key = keyOn(stale, 'n1');
    await stale.set(key, 10);
    const moved = [];
    stale.on('moved', (event) => moved.push(event));
    await moveKey(cluster, key);
    await shared.bed.coordinator.kill();
    try {
      expect(stale.locate(key).node).toBe('n1');
      expect(await stale.incr(key)).toBe(11);
      expect(await Promise.all(cluster.servers.map(({ admin }) => admin.get(key)))).toEqual([null, '11']);
      expect(moved).toMatchObject([{ from: 'n1', to: 'n2' }]);
      expect(stale.stats()).toMatchObject({ redirects: 1, errors: 0, feedIsLive: false });
      expect(await Promise.all(times(1000, (i) => fresh.incr(`steady${i}`)))).toEqual(times(1000, () => 1));
    } finally {
      await shared.bed.coordinator.start();
    }
    await expect.poll(() => fresh.stats().feedIsLive).toBe(true);
  });

  test('waits, without a loop of redirects, when the new map comes 2 s late', async () => {
    const cluster = await shared.bed.cluster({ nodes: 2 });
    const relay = await relayTo(shared.bed, shared.bed.coordinator.port);
    const client = await cluster.connect({ ...PATIENT, coordinator: `http://127.0.0.1:${relay.port}` });
    await expect.poll(() => client.stats().feedIsLive).toBe(true);
    const key = keyOn(client, 'n1');
    const { promise: late, resolve: release } = withResolvers();
    relay.inspect = (_, direction, link) => direction === 'reply' && link.hold(direction, late);
    await moveKey(cluster, key);
    const { observer } = await cluster.map();
    // Neither node shows its copy either.
    await Promise.all(cluster.servers.map(({ admin }) => admin.rename('slotwise:map', 'slotwise:hidden')));
    await Promise.all(cluster.servers.map(({ admin }) => admin.acl('SETUSER', observer, '-get')));
    const replies = Promise.all(times(50, () => client.incr(key)));
    await sleep(2000);
    release();
    expect(await replies).toEqual(times(50, (i) => i + 1));
    expect(client.stats().redirects).toBe(50);
  });
});

function withResolvers() {
  let resolve;
  return { promise: new Promise((given) => (resolve = given)), resolve };
}

describe('a socket that is cut', () => {
  let cluster, redis, relay, admin;

  beforeAll(async () => {
    cluster = await relayedCluster(shared.bed, 'relayed');
    redis = await cluster.connect(PATIENT);
    ({ relay, admin } = cluster.server('n1'));
  });

  /** Lets the request that holds `word` through, and cuts its connection in place of the reply. */
  function loseReplyTo(word) {
    let doomed;
    relay.inspect = (chunk, direction, link) => {
      if (direction === 'request' && chunk.includes(word)) doomed = link;
      if (direction !== 'reply' || link !== doomed) return;
      relay.inspect = undefined;
      link.cut();
    };
  }

  test('during INCR: the outcome is unknown, nothing applies twice, and reads are retried where order allows', async () => {
    const [counter, other] = [keyOn(redis, 'n1', 'counter'), keyOn(redis, 'n1', 'other')];
    await redis.set(other, 'value');
    loseReplyTo('incr');
    const [before, incr, after, unrelated] = await Promise.allSettled([
      redis.get(counter),
      redis.incr(counter),
      redis.get(counter),
      redis.get(other),
    ]);
    expect(incr.reason).toMatchObject({ code: 'outcome-unknown', node: 'n1', slot: redis.locate(counter).slot });
    expect(incr.reason.message).toMatch(/outcome unknown/);
    expect(before.reason.code).toBe('connection-lost');
    expect([after.value, unrelated.value, await redis.incr(counter)]).toEqual(['1', 'value', 2]);
  });

  test('after EXEC: the transaction has applied once', async () => {
    const key = keyOn(redis, 'n1', 'committed');
    loseReplyTo('exec');
    expect((await failureOf(redis.multi().incr(key).exec())).code).toBe('outcome-unknown');
    expect(await redis.get(key)).toBe('1');
  });

  test('inside MULTI: nothing applies, and no later call is taken into the transaction', async () => {
    const key = keyOn(redis, 'n1', 'torn');
    relay.inspect = (chunk, direction, link) => {
      if (!chunk.includes('exec')) return;
      // Blank lines are ignored, so the server gets MULTI and INCR alone.
      chunk.fill('\n', chunk.lastIndexOf('*1'));
      relay.inspect = (_, way, from) => from === link && way === 'reply' && link.cut();
    };
    expect((await failureOf(redis.multi().incr(key).exec())).code).toBe('outcome-unknown');
    expect([await redis.get(key), await redis.incr(key)]).toEqual([null, 1]);
  });

  test('during BLPOP and XREAD: the pop rejects, and the read goes on', async () => {
    const [list, stream] = [keyOn(redis, 'n1', 'list'), keyOn(redis, 'n1', 'stream')];
    const [pop, read] = [failureOf(redis.blpop(list, 0)), redis.xread('BLOCK', 0, 'STREAMS', stream, '$')];
    await expect.poll(() => blockedOn({ admin })).toBe(2);
    relay.cut();
    await admin.xadd(stream, '1-1', 'f', 'v');
    expect((await pop).code).toBe('outcome-unknown');
    expect(await read).toEqual([[stream, [['1-1', ['f', 'v']]]]]);
  });

  test('over and over: every promise settles, each with its own reply', async () => {
    const keys = times(200, (i) => `own${i}`);
    await redis.ping();
    await eventually(() => redis.mset(keys.flatMap((key) => [key, key]))).toBe('OK');
    let chunks = 0;
    relay.inspect = (_, direction, link) => direction === 'reply' && ++chunks % 7 === 0 && link.cut();
    for (let round = 0; round < 20; round++) {
      const outcomes = await Promise.all(keys.map((key) => redis.getset(key, key).catch((error) => error.code)));
      expect(outcomes.filter((outcome, i) => outcome !== keys[i] && outcome !== 'outcome-unknown')).toEqual([]);
    }
    relay.inspect = undefined;
    expect(chunks).toBeGreaterThan(14);
  });

  test('a subscriber subscribes again', async () => {
    const channel = keyOn(redis, 'n1', 'channel');
    const heard = [];
    await redis.on('message', (_, message) => heard.push(message)).subscribe(channel);
    await admin.client('KILL', 'TYPE', 'pubsub');
    await expect.poll(() => admin.publish(channel, 'back')).toBe(1);
    await expect.poll(() => heard).toEqual(['back']);
  });

  test('a reply that comes after its deadline reaches nobody else', async () => {
    const client = await cluster.connect(SHORT);
    const [first, second] = [keyOn(client, 'n1', 'first'), keyOn(client, 'n1', 'second')];
    await admin.mset(first, 'first', second, 'second');
    const { promise, resolve } = withResolvers();
    relay.inspect = (chunk, direction, link) => chunk.includes(first) && link.hold('reply', promise);
    expect(await failureOf(client.get(first))).toMatchObject({ code: 'timeout', node: 'n1' });
    relay.inspect = undefined;
    const next = client.get(second).catch((error) => error.code);
    resolve();
    expect(['second', 'timeout']).toContain(await next);
  });
});

describe('a node that', () => {
  let cluster, server;

  beforeAll(async () => {
    cluster = await shared.bed.cluster({ nodes: 2 });
    server = cluster.server('n1');
  });

  const dataUser = async () => (await cluster.map()).nodes.find(({ id }) => id === 'n1').user;

  test('denies one command to a user that is not retired: the denial is the answer', async () => {
    const client = await cluster.connect(PATIENT);
    const key = keyOn(client, 'n1', 'denied');
    await server.admin.acl('SETUSER', await dataUser(), '-decr', '-blpop');
    const [denied, after] = [failureOf(client.decr(key)), client.incr(key)];
    expect([(await denied).code, await after]).toEqual(['NOPERM', 1]);
    for (const attempt of [() => client.decr(key), () => client.blpop(key, 0)]) {
      expect((await failureOf(attempt())).code).toBe('NOPERM');
    }
    const aborted = await failureOf(client.multi().incr(key).decr(key).exec());
    expect([aborted.code, aborted.previousErrors[0].code]).toEqual(['EXECABORT', 'NOPERM']);
    await failureOf(client.eval(`redis.call('incr', KEYS[1]) redis.call('decr', KEYS[1])`, 1, key));
    expect(await client.get(key)).toBe('2');
  });

  test('becomes a replica for a while: calls wait, keep their order and apply once', async () => {
    const client = await cluster.connect(PATIENT);
    const key = keyOn(client, 'n1', 'demoted');
    const unreachable = await relayTo(shared.bed, server.port);
    unreachable.refusing = true;
    shared.bed.coordinator.signal('SIGSTOP');
    try {
      await server.admin.replicaof('127.0.0.1', unreachable.port);
      const replies = Promise.all([
        client.incr(key),
        client.get(key),
        client.multi().incr(key).exec(),
        client.get(key),
      ]);
      const overtaken = keyOn(client, 'n1', 'overtaken');
      const [write, script] = [failureOf(client.incr(overtaken)), client.eval('return 7', 1, overtaken)];
      expect([(await write).code, await script]).toEqual(['READONLY', 7]);
      await expect.poll(() => client.stats().waiting).toBe(4);
      await server.admin.replicaof('NO', 'ONE');
      expect(await replies).toEqual([1, '1', [[null, 2]], '2']);
      expect(await client.get(overtaken)).toBe(null);
    } finally {
      shared.bed.coordinator.signal('SIGCONT');
    }
  });

  test('becomes a replica under scripts alone: after the first failure they wait', async () => {
    const cluster = await shared.bed.cluster({ nodes: 1 });
    const [server] = cluster.servers;
    const client = await cluster.connect(PATIENT);
    const increment = () => client.eval("return redis.call('incr', KEYS[1])", 1, 'scripted');
    const unreachable = await relayTo(shared.bed, server.port);
    unreachable.refusing = true;
    shared.bed.coordinator.signal('SIGSTOP');
    try {
      await server.admin.replicaof('127.0.0.1', unreachable.port);
      let reply;
      const hasFailed = () => (reply = increment()).then(() => false, Boolean);
      const isWaiting = () => until('a call to wait', () => client.stats().waiting > 0).then(() => false);
      for (const waiting = isWaiting(); await Promise.race([hasFailed(), waiting]););
      await server.admin.replicaof('NO', 'ONE');
      expect(await reply).toBe(1);
    } finally {
      shared.bed.coordinator.signal('SIGCONT');
    }
  });

  test('hangs: what waits for it is bounded', async () => {
    const client = await cluster.connect({ ...PATIENT, maxQueuedCommands: 10 });
    const key = keyOn(client, 'n1', 'hung');
    const calls = [];
    let refusal;
    server.signal('SIGSTOP');
    try {
      while (!refusal) {
        calls.push(client.incr(key).catch((error) => void (refusal = error)));
        await sleep(5);
      }
    } finally {
      server.signal('SIGCONT');
    }
    expect(refusal).toMatchObject({ code: 'queue-full', node: 'n1' });
    const admitted = (await Promise.all(calls)).filter(Boolean);
    expect(admitted).toEqual(times(admitted.length, (i) => i + 1));
  });

  test('stops: its keys fail naming node and slot, others work, and it is used again once it is back', async () => {
    const client = await cluster.connect(SHORT);
    const events = [];
    for (const name of ['nodeDown', 'nodeUp']) client.on(name, ({ node }) => events.push(`${name} ${node}`));
    const [lost, kept] = [keyOn(client, 'n1', 'lost'), keyOn(client, 'n2', 'kept')];
    await server.kill();
    await expect.poll(() => events).toEqual(['nodeDown n1']);
    const { slot } = client.locate(lost);
    for (const error of await Promise.all([client.incr(lost), client.blpop(lost, 0)].map(failureOf))) {
      expect(error).toMatchObject({ code: 'timeout', node: 'n1', slot });
      expect(error.message).toMatch(new RegExp(`slot ${slot} on node n1.*ECONNREFUSED`));
    }
    expect((await failureOf(client.mset(lost, 1, kept, 1))).code).toBe('outcome-unknown');
    await eventually(() => client.set(kept, 'works')).toBe('OK');
    await eventually(async () => (await cluster.connect(SHORT)).get(kept)).toBe('works');
    await server.start();
    await eventually(() => client.get(lost)).toBe(null);
    expect(events).toEqual(['nodeDown n1', 'nodeUp n1']);
  });

  test('restarts with its old users in its config file: it is left alone', async () => {
    const stale = await cutOffClient(cluster, SHORT);
    const key = keyOn(stale, 'n1', 'revived');
    await server.admin.config('REWRITE');
    shared.bed.coordinator.signal('SIGSTOP');
    try {
      await server.restart();
      await expect.poll(async () => (await failureOf(stale.set(key, 1))).message).toMatch(/has restarted/);
      expect(await server.admin.exists(key)).toBe(0);
    } finally {
      shared.bed.coordinator.signal('SIGCONT');
    }
    await eventually(() => stale.set(key, 1)).toBe('OK');
  });

  test('has lost its users and has an open default user: nothing is written as that user', async () => {
    const open = await shared.bed.cluster({ nodes: 1, redis: { password: '' } });
    const client = await open.connect(SHORT);
    const { admin } = open.server('n1');
    const { user } = (await open.map()).nodes[0];
    shared.bed.coordinator.signal('SIGSTOP');
    try {
      await admin.acl('DELUSER', user);
      await expect.poll(async () => (await failureOf(client.set('key', 1))).message).toMatch(/WRONGPASS/);
      expect(await admin.exists('key')).toBe(0);
    } finally {
      shared.bed.coordinator.signal('SIGCONT');
    }
  });
});
