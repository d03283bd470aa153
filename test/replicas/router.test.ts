import { setTimeout as sleep } from 'node:timers/promises';
import { connector } from '@slotwise/client';
import { Redis } from 'ioredis';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { mapNode, nodeView, startBed } from '../operations/setup.ts';
import { blockedOn, callsOf, cutOffClient, during, failureOf, keyOn, PATIENT, times } from '../sdk/support.ts';
import { clusterOf, replicatedServer, untilInSync, untilPrimary } from './setup.ts';

let bed;
/** Its coordinator never gives a server up, so a write waits for as long as its replica is stopped. */
let patientBed;
beforeAll(async () => {
  [bed, patientBed] = await Promise.all(['1500', '600000'].map((ms) => startBed({ SLOTWISE_DOWN_AFTER_MS: ms })));
});
afterAll(() => Promise.all([bed.stop(), patientBed.stop()]));

async function pair(bed, settings) {
  const primary = await replicatedServer(bed, 'n1');
  return { primary, replica: primary.replicas[0], cluster: await clusterOf(bed, [primary], settings) };
}

function track(promise) {
  const tracked = { promise, isSettled: false };
  promise.finally(() => (tracked.isSettled = true)).catch(() => {});
  return tracked;
}

/** Resolves once the server has timed out several more WAITs. */
async function severalWaits(server) {
  const before = await callsOf(server, 'wait');
  await expect.poll(() => callsOf(server, 'wait')).toBeGreaterThan(before + 2);
}

const ioredis = (options) => {
  const client = new Redis(options).on('error', () => {});
  patientBed.onStop(() => client.disconnect());
  return client;
};

describe('while the replica is stopped', () => {
  let primary, replica, cluster, client;
  beforeAll(async () => {
    ({ primary, replica, cluster } = await pair(patientBed));
    client = await cluster.connect(PATIENT);
  });

  async function whileStopped(work) {
    replica.signal('SIGSTOP');
    return work().finally(() => replica.signal('SIGCONT'));
  }

  /** Gives the call's reply, having seen that it came only after the replica had resumed. */
  async function replyAfterWait(call) {
    const { promise } = await whileStopped(async () => {
      const tracked = track(call());
      await severalWaits(primary);
      expect(tracked.isSettled).toBe(false);
      return tracked;
    });
    return promise;
  }

  test.each([
    ['a plain write', () => client.set('plain', 1), 'OK'],
    ['a write over several slots', () => client.mset('a', 1, 'b', 2), 'OK'],
    ['a script', () => client.eval("return redis.call('incr', KEYS[1])", 1, 'scripted'), 1],
    ['a transaction', () => client.multi().incr('queued').exec(), [[null, 1]]],
    ['a watched transaction', () => client.withWatch(['seen'], (tx) => tx.multi().incr('seen').exec()), [[null, 1]]],
    [
      "a write that changes nothing because of another's unreplicated one",
      () => primary.admin.set('lock', 1).then(() => client.setnx('lock', 2)),
      0,
    ],
  ])('%s is not answered', async (_, call, reply) => {
    expect(await replyAfterWait(call)).toEqual(reply);
  });

  test('a blocked call that is served is not answered, nor lost when its client quits', async () => {
    const consumer = await cluster.connect(PATIENT);
    const popped = consumer.blpop('jobs', 0);
    await expect.poll(() => blockedOn(primary)).toBe(1);
    const tracked = track(popped);
    await whileStopped(async () => {
      await primary.admin.rpush('jobs', 'job');
      await severalWaits(primary);
      void consumer.quit();
      await severalWaits(primary);
      expect(tracked.isSettled).toBe(false);
    });
    expect(await popped).toEqual(['jobs', 'job']);
  });

  test('the proxy and the connector do not answer either', async () => {
    const doors = [ioredis((await cluster.proxy()).url), ioredis({ Connector: connector(await cluster.access()) })];
    for (const [index, door] of doors.entries()) {
      await door.ping();
      expect(await replyAfterWait(() => door.incr('doors'))).toBe(index + 1);
    }
  });

  test('calls on the written key settle in their order, and reads of other keys go on', async () => {
    const settled = [];
    const calls = await whileStopped(async () => {
      const calls = [client.set('k', 'new'), client.get('k'), client.lpop('k').catch(({ code }) => code)];
      for (const [index, call] of calls.entries()) void call.then(() => settled.push(index));
      expect(await client.get('other')).toBe(null);
      expect(settled).toEqual([]);
      return calls;
    });
    expect([await Promise.all(calls), settled]).toEqual([
      ['OK', 'new', 'WRONGTYPE'],
      [0, 1, 2],
    ]);
  });

  test('writes share one WAIT at a time and end as outcome-unknown, and later ones are not sent', async () => {
    const hasty = await cluster.connect({ commandTimeout: 1500 });
    await hasty.ping();
    const monitor = await primary.admin.monitor();
    const commands = [];
    monitor.on('monitor', (_time, words, source) => commands.push({ words, source }));
    const [sent, keptBack] = await whileStopped(async () => {
      const sent = times(100, () => failureOf(hasty.incr('doubted')));
      await severalWaits(primary);
      // Nothing is queued behind the WAIT that is under way.
      expect(await primary.admin.client('LIST')).not.toMatch(/ flags=b .* qbuf=[1-9].* cmd=wait user=\S+-data-/);
      return Promise.all([Promise.all(sent), failureOf(hasty.incr('doubted'))]);
    });
    expect(new Set(sent.map(({ code }) => code))).toEqual(new Set(['outcome-unknown']));
    expect(sent[0].message).toContain('no replica confirmed it');
    expect(keptBack.message).toMatch(/was not applied: .*no replica has confirmed/);
    monitor.disconnect();
    const writer = commands.find(({ words }) => words[1] === 'doubted').source;
    const own = commands.filter(({ source }) => source === writer).map(({ words }) => words);
    const names = own.map(([name]) => name);
    expect(names.slice(names.indexOf('incr'), names.lastIndexOf('incr') + 1)).toEqual(times(100, () => 'incr'));
    // Each WAIT asks for a replica and is long enough to block, so they do not follow one another in a tight loop.
    const waits = own.filter(([name]) => name === 'wait');
    expect(new Set(waits.map(([, replicas, ms]) => replicas === '1' && ms >= 50))).toEqual(new Set([true]));
    expect(await client.get('doubted')).toBe('100');
    await expect.poll(() => hasty.incr('doubted')).toBe(101);
  });

  test('a write whose connection breaks while it waits is outcome-unknown, and later calls go on', () =>
    whileStopped(async () => {
      const failure = failureOf(client.set('broken', 1));
      await severalWaits(primary);
      await primary.admin.client('KILL', 'USER', (await mapNode(cluster, 'n1')).user);
      expect((await failure).code).toBe('outcome-unknown');
      expect(await client.get('broken')).toBe('1');
    }));

  test('a write that is waiting outlasts the fence of a migration', async () => {
    const target = await replicatedServer(patientBed, 'n2');
    await cluster.migrate({ addNodes: [target.node], moves: [{ slots: '0', to: 'n2' }] });
    await untilInSync(cluster, 'n2');
    await expect.poll(() => client.stats().mapVersion).toBe((await cluster.map()).version);
    const key = keyOn(client, 'n1', 'fenced');
    const { user } = (await cluster.map()).nodes[0];
    const write = await whileStopped(async () => {
      const write = track(client.incr(key));
      await severalWaits(primary);
      await cluster.start({ moves: [{ slots: String(client.locate(key).slot), to: 'n2' }] });
      await expect.poll(async () => (await primary.admin.acl('LIST')).join('\n')).toContain(`${user} off`);
      await severalWaits(primary);
      expect(write.isSettled).toBe(false);
      return write;
    });
    expect([await write.promise, await client.get(key)]).toEqual([1, '1']);
  });
});

test('reads and messages send no WAIT, and nor do writes with acknowledge primary', async () => {
  const { primary, cluster } = await pair(patientBed);
  const client = await cluster.connect(PATIENT);
  await Promise.all([client.get('a'), client.mget('a', 'b'), client.multi().get('a').exec(), client.publish('c', 1)]);
  expect(await callsOf(primary, 'wait')).toBe(0);

  await client.set('a', 1);
  await patientBed.api.updateCluster({ name: cluster.name, body: { acknowledge: 'primary' } });
  await expect.poll(async () => (await nodeView(cluster, 'n1')).waitsForReplica).toBeFalsy();
  await expect.poll(() => client.stats().mapVersion).toBe((await cluster.map()).version);
  await client.set('a', 2);
  expect(await callsOf(primary, 'wait')).toBe(1);
});

describe('the count of the position', () => {
  let primary, cluster, client;
  beforeAll(async () => {
    ({ primary, cluster } = await pair(patientBed));
    client = await cluster.connect(PATIENT);
  });
  const countOn = async (server) => Number(await server.admin.hget('slotwise:position', 'count'));
  async function expectCounted(write) {
    const before = await countOn(primary);
    await write();
    expect(await countOn(primary.replicas[0])).toBeGreaterThan(before);
  }

  test('follows every acknowledged write, also on a full server', async () => {
    await expectCounted(() => client.rpush('list', 1, 2));
    await expectCounted(() => client.blpop('list', 0));
    await primary.admin.config('SET', 'maxmemory', 1);
    await expectCounted(() => client.lpop('list')).finally(() => primary.admin.config('SET', 'maxmemory', 0));
  });

  test('follows writes that wait for no replica, and its refusal fails none of them', async () => {
    const { primary, cluster } = await pair(patientBed, { acknowledge: 'primary' });
    const client = await cluster.connect(PATIENT);
    await client.rpush('list', 1);
    await primary.admin.config('SET', 'maxmemory', 1);
    const before = await countOn(primary);
    expect(await client.lpop('list')).toBe('1');
    expect(await countOn(primary)).toBeGreaterThan(before);
    await primary.admin.config('SET', 'maxmemory', 0);
    await primary.admin.acl('SETUSER', (await mapNode(cluster, 'n1')).user, 'clearselectors');
    expect([await client.incr('uncounted'), await primary.admin.exists('slotwise:marks')]).toEqual([1, 0]);
  });

  test('is out of the reach of clients and their scripts', async () => {
    const script = "return redis.call('hincrby', 'slotwise:' .. 'position', 'count', 1)";
    for (const call of [client.hincrby('slotwise:position', 'count', 1), client.eval(script, 0)].map(failureOf))
      expect((await call).message).toContain('belong to Slotwise');
  });

  test('fails no write of a user made by 0.2.0, which gets the right from the next coordinator', async () => {
    await primary.admin.acl('SETUSER', (await mapNode(cluster, 'n1')).user, 'clearselectors');
    expect(await client.incr('old')).toBe(1);
    await patientBed.coordinator.restart();
    await expect.poll(() => expectCounted(() => client.incr('old')).then(() => true)).toBe(true);
  });
});

test('when the last replica is lost, waiting writes are acknowledged, though the client cannot hear the coordinator', async () => {
  const { replica, cluster } = await pair(bed);
  const client = await cutOffClient(cluster, PATIENT);
  await client.incr('count');
  await replica.kill();
  expect(await Promise.all([client.incr('count'), client.incr('count')])).toEqual([2, 3]);
});

test.each([
  ['a switchover', ({ cluster }) => bed.api.switchover({ name: cluster.name, id: 'n1', body: {} })],
  ['a kill', ({ primary }) => primary.kill()],
  ['a stop', ({ primary }) => primary.signal('SIGSTOP')],
])('blocked calls, subscriptions, scripts and the near cache carry over %s', async (_, change) => {
  const servers = await pair(bed);
  const { primary, replica, cluster } = servers;
  const [client, other] = await Promise.all([
    cluster.connect({ ...PATIENT, nearCache: { prefixes: ['near'] } }),
    cluster.connect(PATIENT),
  ]);
  const heard = [];
  client.on('message', (_, message) => heard.push(message));
  await client.subscribe('news');
  const sha = await other.script('LOAD', "return redis.call('incr', KEYS[1])");
  await other.set('near', 'old');
  const isCached = async (value) => {
    const before = client.stats().nearCache.hits;
    return (await client.get('near')) === value && client.stats().nearCache.hits > before;
  };
  await expect.poll(() => isCached('old')).toBe(true);
  const blocked = Promise.all([client.blpop('jobs', 0), client.xread('BLOCK', 0, 'STREAMS', 'log', '$')]);
  await expect.poll(() => blockedOn(primary)).toBe(2);

  await change(servers);
  await untilPrimary(cluster, 'n1', replica);
  await other.rpush('jobs', 'job');
  await other.xadd('log', '1-1', 'f', 'v');
  expect(await blocked).toEqual([['jobs', 'job'], [['log', [['1-1', ['f', 'v']]]]]]);
  expect(await client.evalsha(sha, 1, 'runs')).toBe(1);
  await other.set('near', 'new');
  await expect.poll(() => isCached('new')).toBe(true);
  await expect.poll(() => other.publish('news', 'after')).toBe(1);
  await expect.poll(() => heard).toContain('after');
});

test('switchovers under pipelined writes fail no call, and apply each once and in order', async () => {
  const { cluster } = await pair(patientBed);
  const client = await cluster.connect(PATIENT);
  const counts = times(16, () => 0);
  const switchOften = async () => {
    for (let round = 0; round < 6; round++) {
      await patientBed.api.switchover({ name: cluster.name, id: 'n1', body: {} });
      await untilInSync(cluster, 'n1');
    }
  };
  const step = async (caller) => {
    await sleep(caller % 3);
    const replies = await Promise.all(times(4, () => client.incr(`count${caller}`)));
    expect(replies).toEqual(times(4, () => ++counts[caller]));
  };
  await during(switchOften, step, counts.length);
});
