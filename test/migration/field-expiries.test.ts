import { afterAll, beforeAll, expect, test } from 'vitest';
import { Bed } from '../harness/bed.ts';
import { keysOn } from '../harness/keyspace.ts';
import { REDIS_8 } from '../harness/newer-servers.ts';

let bed;
beforeAll(async () => (bed = await Bed.start()));
afterAll(() => bed.stop());

/** Field i of the hash expires in i times `step` milliseconds. */
const addFields = ({ admin }, key, count, step) =>
  admin.eval(
    `for i = 1, ARGV[1] do
      redis.call('HSET', KEYS[1], i, 'value')
      redis.call('HPEXPIRE', KEYS[1], i * ARGV[2], 'FIELDS', 1, i)
    end`,
    1,
    key,
    count,
    step,
  );

test('fields that have expired on only one node yet are no difference', async ({ skip }) => {
  skip(REDIS_8.missing);
  const cluster = await bed.cluster({
    nodes: 1,
    spares: 1,
    redis: { ...REDIS_8, config: ['enable-debug-command yes'] },
  });
  const [source, target] = cluster.servers;
  await source.admin.call('DEBUG', 'SET-ACTIVE-EXPIRE', 0);
  await Promise.all([addFields(source, 'some', 3, 1), addFields(source, 'all', 3, 1)]);
  await source.admin.hset('some', 'lasting', 'value');
  await source.admin.eval("for i = 1, 20000 do redis.call('HSET', 'big', 'lasting' .. i, i) end", 0);
  await addFields(source, 'big', 3, 1);

  await cluster.migrate({ addNodes: [target.node], removeNodes: ['n1'] }, { verify: 'full' });
  expect(await target.admin.hgetall('some')).toEqual({ lasting: 'value' });
  expect(await target.admin.hgetall('all')).toEqual({});
  expect(await target.admin.hkeys('big')).toHaveLength(20_000);
});

test('a field that expires on the source after the move is not taken for an outside write', async ({ skip }) => {
  skip(REDIS_8.missing);
  // The target's log makes the clean-up wait for over a second.
  const cluster = await bed.cluster({
    nodes: 1,
    spares: 1,
    redis: { ...REDIS_8, config: ['appendonly yes'] },
    trustedUsers: ['tester'],
  });
  const [source, target] = cluster.servers;
  await addFields(source, 'sessions', 1000, 200);

  const { report } = await cluster.migrate({ addNodes: [target.node], removeNodes: ['n1'] });
  expect(report).toMatchObject({ kept: [], safeToSwitchOff: ['n1'] });
  expect(await keysOn(source)).toEqual([]);
  expect(await target.admin.hget('sessions', 1000)).toBe('value');
});
