import { hasEnded } from '@slotwise/protocol';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { coordinatorWith } from '../planted/coordinator-bugs.ts';
import { Bed } from '../harness/bed.ts';
import { ALL_SERVERS, REDIS_8, VALKEY_9 } from '../harness/newer-servers.ts';
import { until } from '../harness/until.ts';
import { randomSteps, runStep } from './random-writes.ts';
import { crawl } from './crawl.ts';
import { relayed } from './relayed.ts';
import { describeAll, describeDatabases, differences, LISTED, SEVERAL } from './values.ts';

let bed;
beforeAll(async () => (bed = await Bed.start()));
afterAll(() => bed.stop());

const SEED = Number(process.env.SLOTWISE_TEST_SEED ?? 1);
const [INSTALLED] = ALL_SERVERS;

/** A connection of the server's inspector to each listed database. */
function inspectorsOf(bed, { admin }) {
  const inspectors = LISTED.map((db) => admin.duplicate({ db }));
  bed.onStop(() => inspectors.forEach((each) => each.disconnect()));
  return inspectors;
}

/**
 * Splits one node into three under random writes to the same names in several databases. They also go to a server that
 * never moves, and this gives the keys that differ afterwards. With `rounds`, the slots then go back and forth while the
 * writes go on.
 */
async function moveUnderRandomWrites(bed, from, to, rounds, mover = 'auto') {
  const cluster = await bed.cluster({ nodes: 1, redis: from, keyMapping: SEVERAL });
  const [reference, ...targets] = await Promise.all([
    bed.server('reference', from),
    bed.server('n2', to),
    bed.server('n3', to),
  ]);
  const [source] = cluster.servers;
  const fieldExpiries = from !== INSTALLED && to !== INSTALLED;
  let seed = 1000 * SEED;
  const references = inspectorsOf(bed, reference);
  const write = async (clients, count, acrossSlots) => {
    for (const [index, step] of randomSteps({ seed: seed++, count, fieldExpiries, acrossSlots }).entries())
      await runStep([clients[index % LISTED.length], references[index % LISTED.length]], step);
  };
  const redis = await Promise.all(LISTED.map((db) => cluster.connect({ db, commandTimeout: 60_000 })));

  await write(redis, 400);
  const { finish, ballast } = await crawl(cluster, { addNodes: targets.map(({ node }) => node), mover });
  await ballast(reference.admin);
  await write(redis, 600);
  // While one node has every slot, a client that bypasses Slotwise can name keys of several.
  await write(inspectorsOf(bed, source), 60, true);
  await write(redis, 100);
  let migration = await finish();
  for (let round = 0; round < rounds && migration.state === 'completed'; round++) {
    migration = await cluster.start(
      { moves: [{ slots: '0-16383', to: `n${1 + (round % 2)}` }], mover },
      { verify: 'full' },
    );
    while (!hasEnded(migration))
      [migration] = await Promise.all([cluster.waitFor(migration, Boolean), write(redis, 30)]);
  }

  if (migration.state !== 'completed') return [migration.reason];
  expect(new Set(migration.sources.map((each) => each.mover))).toEqual(new Set([mover === 'scan' ? 'scan' : 'stream']));
  return differences(await describeDatabases([reference]), await describeDatabases([source, ...targets]));
}

describe('random writes of every type during a move leave what they leave on a server that never moved', () => {
  for (const server of ALL_SERVERS) {
    test.skipIf(server.missing)(`on ${server.name}`, async () => {
      expect(await moveUnderRandomWrites(bed, server, server, 3)).toEqual([]);
    });
  }

  test('by the scan', async () => {
    expect(await moveUnderRandomWrites(bed, INSTALLED, INSTALLED, 1, 'scan')).toEqual([]);
  });

  for (const [from, to] of [
    [REDIS_8, VALKEY_9],
    [VALKEY_9, REDIS_8],
    [REDIS_8, INSTALLED],
  ]) {
    test.skipIf(from.missing || to.missing)(`from ${from.name} to ${to.name}`, async () => {
      expect(await moveUnderRandomWrites(bed, from, to, 0)).toEqual([]);
    });
  }
});

/** Extends keys and a field on the source in time, while the replay is held up until their first deadline has passed. */
async function rescueLate(bed, redis) {
  const cluster = await bed.cluster({ nodes: 1, spares: 1, redis });
  const [source, target] = cluster.servers;
  const { admin } = source;
  const deadline = Date.now() + 4000;
  await admin.multi().set('kept', 1).set('counted', 1).rpush('{q}a', 1, 2).hset('hash', 'field', 1, 'other', 2).exec();
  for (const key of ['kept', 'counted', '{q}a']) await admin.pexpireat(key, deadline);
  await admin.call('HPEXPIREAT', 'hash', deadline, 'FIELDS', 1, 'field').catch(() => {});
  const { finish } = await crawl(cluster, { addNodes: [target.node], removeNodes: ['n1'] });

  await admin.multi().persist('kept').incr('counted').persist('counted').rename('{q}a', '{q}b').persist('{q}b').exec();
  await admin.call('HPERSIST', 'hash', 'FIELDS', 1, 'field').catch(() => {});
  const expected = await describeAll(source);
  await until('the deadline to pass', () => Date.now() > deadline);
  const { state, reason } = await finish();
  return state === 'completed' ? differences(expected, await describeAll(target)) : [reason];
}

test.concurrent.for(ALL_SERVERS)(
  'on $name, a write that reaches the target after its deadline is made good',
  async (server, { skip }) => {
    skip(server.missing);
    expect(await rescueLate(bed, server)).toEqual([]);
  },
);

test.concurrent('a replay that ignores deadlines is caught', async () => {
  const planted = await Bed.start(coordinatorWith('replay-ignores-expiry'));
  expect(await rescueLate(planted, INSTALLED).finally(() => planted.stop())).not.toEqual([]);
});

test('a big stream with a group is copied once, and keeps what its source does not replicate', async () => {
  const cluster = await bed.cluster({ nodes: 1, spares: 1 });
  const [source, target] = cluster.servers;
  const { admin } = source;
  await admin.eval("for i = 1, 10000 do redis.call('XADD', 'jobs', i .. '-1', 'job', redis.sha1hex(i)) end", 0);
  await admin.xgroup('CREATE', 'jobs', 'group', 0);
  const { finish } = await crawl(cluster, { addNodes: [target.node], removeNodes: ['n1'] });

  await admin.xadd('jobs', 'MAXLEN', '~', 9900, 'LIMIT', 1000, '20000-1', 'job', 'last');
  await admin.xreadgroup('GROUP', 'group', 'worker', 'COUNT', 5, 'STREAMS', 'jobs', '>');
  await admin.xreadgroup('GROUP', 'group', 'worker', 'COUNT', 2, 'STREAMS', 'jobs', 0);
  await admin.xreadgroup('GROUP', 'group', 'idler', 'STREAMS', 'jobs', 0);
  const expected = await describeAll(source);
  expect(await finish()).toMatchObject({ state: 'completed' });

  expect(differences(expected, await describeAll(target))).toEqual([]);
  expect(await target.admin.info('commandstats')).toContain('cmdstat_xadd:calls=10001,');
});

test('a key that a cache evicts from its target is not rebuilt in part by later writes', async () => {
  const cluster = await bed.cluster({ nodes: 1, spares: 1, purpose: 'cache' });
  const [source, target] = cluster.servers;
  const { relay, node } = await relayed(bed, target);
  await source.admin.rpush('feed', 'first');
  const { finish } = await crawl(cluster, { addNodes: [node], removeNodes: ['n1'] });
  let evicted;
  relay.inspect = (chunk, direction, link) => {
    if (direction === 'request' && chunk.includes('second'))
      link.hold('request', (evicted ??= target.admin.unlink('feed')));
  };
  await source.admin.rpush('feed', 'second');
  await finish();
  expect(await evicted).toBe(1);
  expect(await target.admin.lrange('feed', 0, -1)).toEqual(['first', 'second']);
});
