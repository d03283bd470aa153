import { afterAll, beforeAll, expect, test } from 'vitest';
import { Bed } from '../harness/bed.ts';
import { REDIS_8, VALKEY_9 } from '../harness/newer-servers.ts';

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
