// What clients do when no replica confirms, with and without a coordinator that could give the replica up.
import { Redis } from 'ioredis';
import { describe, expect, test } from 'vitest';
import { until } from '../harness/until.ts';
import { startBed } from '../operations/setup.ts';
import { callsOf, cutOffClient, failureOf, times } from '../sdk/support.ts';
import { Stage, untilHas } from './stage.ts';

async function startStage({ onTestFinished }, env, options) {
  const bed = await startBed(env);
  onTestFinished(() => bed.stop());
  return { bed, stage: await Stage.start(bed, options) };
}

function clientOf({ url }, { onTestFinished }, options) {
  const client = new Redis(url, options).on('error', () => {});
  onTestFinished(() => client.disconnect());
  return client;
}

test.concurrent('a replica that is further away than a first WAIT lasts confirms writes', async (context) => {
  const { stage } = await startStage(context, { SLOTWISE_DOWN_AFTER_MS: '30000' });
  const client = await stage.connect();
  stage.servers[0].relay.delayMs = 110;
  expect([await client.incr('k'), await client.incr('k')]).toEqual([1, 2]);
  expect(await stage.node()).toMatchObject({ waitForReplica: true });
});

describe.concurrent('with a replica that confirms nothing', () => {
  test('no job is lost while the coordinator is down, and consumers then stop popping', async (context) => {
    const { bed, stage } = await startStage(context);
    const [primary, replica] = stage.servers;
    const client = await stage.connect({ commandTimeout: 2000 });
    const proxy = await stage.cluster.proxy({ args: ['--command-timeout', '2000'] });
    const consumers = times(10, (i) => (i % 2 ? client : clientOf(proxy, context)));
    const jobs = times(100, String);
    await client.rpush('jobs', jobs);
    // Each consumer has had a connection to the node before.
    await Promise.all(consumers.map((consumer) => consumer.blpop('none', 0.2)));
    await bed.coordinator.kill();
    await replica.restart();

    const delivered = [];
    const consume = async (consumer) => {
      for (;;) delivered.push((await consumer.blpop('jobs', 1))[1]);
    };
    const errors = await Promise.all(consumers.map((consumer) => failureOf(consume(consumer))));
    for (const { message } of errors) expect(message).toMatch(/was not applied|No connection/);
    expect(delivered.length).toBeGreaterThan(0);
    expect([...delivered, ...(await primary.admin.lrange('jobs', 0, -1))].sort()).toEqual(jobs.sort());
  });

  test('a client of the proxy that sends a write again after 3 s applies it once', async (context) => {
    const { stage } = await startStage(context);
    const [primary, replica] = stage.servers;
    const proxy = await stage.cluster.proxy();
    const [first, second] = times(2, () => clientOf(proxy, context, { commandTimeout: 3000 }));
    await first.set('first', 1);
    replica.signal('SIGSTOP');
    expect(await first.incr('k').catch(() => (first.disconnect(), second.incr('k')))).toBe(1);
    expect(await primary.admin.get('k')).toBe('1');
  });

  test('a client that is cut off together with a former primary stops reading from it', async (context) => {
    const { stage } = await startStage(context, { SLOTWISE_DOWN_AFTER_MS: '30000' }, { relaysCoordinator: true });
    const [primary, replica] = stage.servers;
    const stranded = await cutOffClient(stage.cluster, { commandTimeout: 1000, nearCache: { prefixes: ['near'] } });
    const client = await stage.connect();
    await client.mset('{k}', 'old', 'near{k}', 'old');
    const read = () => Promise.all(['{k}', 'near{k}'].map((key) => stranded.get(key).catch(({ message }) => message)));
    expect(await read()).toEqual(['old', 'old']);

    await primary.coordinatorRelay.stop();
    primary.relay.refusing = true;
    for (const link of primary.links.replicas) link.cut();
    await stage.untilReplaced(primary);
    await client.mset('{k}', 'new', 'near{k}', 'new');
    await untilHas(replica, '{k}', 'new');
    await context.expect.poll(read).toEqual(times(2, () => expect.stringContaining('is still the primary')));
  });

  test('reads go on for as long as a coordinator or a replica answers', async (context) => {
    const { stage } = await startStage(context, { SLOTWISE_DOWN_AFTER_MS: '600000' });
    const [primary, replica] = stage.servers;
    const deaf = await cutOffClient(stage.cluster, { commandTimeout: 2000 });
    const hearing = await stage.connect({ commandTimeout: 2000 });
    const waits = await callsOf(primary, 'wait');
    // It asks every 3 s, so the third time comes well after it would have stopped.
    await until('three WAITs', async () => (await deaf.get('first'), (await callsOf(primary, 'wait')) >= waits + 3));
    replica.signal('SIGSTOP');
    const key = await stage.keyOn('n1', 'first');
    const hasStopped = () => deaf.get(key).then(() => false, Boolean);
    await until('the deaf client to stop', async () => (await hearing.get(key), hasStopped()));
    expect(await hearing.get(key)).toBe('1');
    replica.signal('SIGCONT');
    await until('the deaf client to go on', async () => !(await hasStopped()));
  });
});
