import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { Bed } from '../harness/bed.ts';
import { keysOn } from '../harness/keyspace.ts';
import { ALL_SERVERS, REDIS_8, VALKEY_9 } from '../harness/newer-servers.ts';
import { BUILD, describeAll, differences, MOVERS } from './values.ts';

let bed;
beforeAll(async () => (bed = await Bed.start()));
afterAll(() => bed.stop());

const library = (name, functionName, answer = 1) =>
  `#!lua name=${name}\nredis.register_function('${functionName}', function() return ${answer} end)`;
const doubts = ({ checks }, name) => checks.filter((check) => check.name === name && check.verdict !== 'pass');

test('a function name that another library has taken on the target fails the plan', async () => {
  const cluster = await bed.cluster({ nodes: 2 });
  const [source, target] = cluster.servers;
  const plan = () => cluster.plan({ moves: [{ slots: '0-9', to: 'n2' }] });
  await source.admin.function('LOAD', library('billing', 'total'));
  await target.admin.function('LOAD', library('reports', 'Total'));
  expect(doubts(await plan(), 'functions')).toMatchObject([
    { verdict: 'fail', node: 'n2', message: expect.stringMatching(/total.*billing.*reports/) },
  ]);

  await target.admin.function('FLUSH');
  await target.admin.function('LOAD', library('billing', 'total', 2));
  expect(doubts(await plan(), 'functions')).toMatchObject([{ verdict: 'warn', node: 'n2' }]);

  await target.admin.function('FLUSH');
  expect(doubts(await plan(), 'functions')).toEqual([]);
});

test.skipIf(REDIS_8.missing || VALKEY_9.missing)('a target that lacks a module in use fails the plan', async () => {
  const cluster = await bed.cluster({ nodes: 1, redis: REDIS_8 });
  const change = { addNodes: [(await bed.server('n2', VALKEY_9)).node] };
  // Every Redis 8 has this module, whether anyone wants it or not.
  expect(doubts(await cluster.plan(change), 'modules')).toMatchObject([{ verdict: 'warn' }]);

  await cluster.servers[0].admin.call('VADD', 'vectors', 'VALUES', 2, 1, 0, 'first');
  expect(doubts(await cluster.plan(change), 'modules')).toMatchObject([
    { verdict: 'fail', node: 'n2', message: expect.stringContaining('vectorset') },
  ]);
});

describe.skipIf(REDIS_8.missing || VALKEY_9.missing).for(MOVERS)(
  'between server families, the $mover',
  ({ mover, asked }) => {
    const [INSTALLED] = ALL_SERVERS;
    const replace = (old, server) => ({ addNodes: [server.node], removeNodes: [old], mover: asked });

    test('takes every type from Redis 8 to Valkey 9 and back, and on to the installed server', async () => {
      const cluster = await bed.cluster({ nodes: 1, redis: REDIS_8 });
      const stops = [
        cluster.servers[0],
        ...(await Promise.all(
          [VALKEY_9, REDIS_8, VALKEY_9, INSTALLED].map((server, at) => bed.server(`n${at + 2}`, server)),
        )),
      ];
      await stops[0].admin.eval(BUILD, 0, 12, 'small:');
      await stops[0].admin.eval(BUILD, 0, 600, 'medium:');
      await stops[0].admin.eval(BUILD, 0, 7000, 'big:');
      await stops[0].admin.pexpireat('small:set', 4_000_000_000_777);

      for (const [at, target] of stops.slice(1).entries()) {
        const source = stops[at];
        if (target === stops.at(-1)) {
          for (const key of await source.admin.keys('*:hash')) {
            await source.admin.call('HPERSIST', key, 'FIELDS', 1, Buffer.from([1, 0, 255, 49]));
          }
        }
        const before = await describeAll(source);
        const { sources } = await cluster.migrate(replace(source.id, target));
        expect(sources).toMatchObject([{ mover }]);
        expect(differences(before, await describeAll(target))).toEqual([]);
      }
    });

    test.for([3, 20_000])(
      'names a hash of %i fields with expiries that its target cannot hold',
      async (fields, { skip }) => {
        const target = await bed.server('n2');
        skip(
          (await target.admin.call('COMMAND', 'INFO', 'HPEXPIRE'))[0] !== null,
          'The installed server has field expiries.',
        );
        const cluster = await bed.cluster({
          nodes: 1,
          redis: VALKEY_9,
          keyMapping: { type: 'crc16', spread: { 2: [] } },
        });
        const [source] = cluster.servers;
        await source.admin.select(2);
        await source.admin.eval("for i = 1, ARGV[1] do redis.call('HSET', 'sessions', i, 'value') end", 0, fields);
        await source.admin.call('HEXPIRE', 'sessions', 1000, 'FIELDS', 1, 2);

        expect(doubts(await cluster.plan(replace('n1', target)), 'dump-format')).toMatchObject([{ verdict: 'warn' }]);
        expect(await cluster.waitFor(await cluster.start(replace('n1', target)))).toMatchObject({
          state: 'failed',
          slotsMoved: 0,
          reason: expect.stringMatching(/sessions.*cannot hold.*in database 2|cannot hold.*sessions in database 2/),
        });
        expect(await source.admin.hlen('sessions')).toBe(fields);
        expect(await keysOn(target)).toEqual([]);
      },
    );
  },
);
