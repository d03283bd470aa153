import { afterAll, beforeAll, expect, test } from 'vitest';
import { Bed } from '../harness/bed.ts';
import { countUp, fill, keysOn } from '../harness/keyspace.ts';

let bed;
beforeAll(async () => (bed = await Bed.start()));
afterAll(() => bed.stop());

const counters = Array.from({ length: 500 }, (_, index) => `counter:${index * 10}`);
const splits = Array.from({ length: 99 }, (_, index) => `${index < 49 ? 'counter' : 'key'}:${(index % 49) * 2 + 2}`);

test.each([
  ['slots', {}],
  ['ring', {}],
  ['range', { keyMapping: { type: 'numeric', maxId: 5000 } }],
  ['range', { keyMapping: { type: 'lexical', splits: [...new Set(splits)].sort() } }],
  ['rendezvous', {}],
  ['jump', {}],
  ['maglev', {}],
  ['modulo', {}],
])('counters equal acknowledged INCRs across 3 → 4 → 3 nodes: %s (%#)', async (type, settings) => {
  const cluster = await bed.cluster({ spares: 1, strategy: { type }, ...settings });
  const redis = await cluster.connect();
  const fourth = cluster.server('n4');
  await fill(redis, 5000);
  const traffic = countUp(redis, counters);

  await cluster.migrate({ addNodes: [fourth.node] });
  expect((await keysOn(fourth)).length).toBeGreaterThan(500);
  const { report } = await cluster.migrate({ removeNodes: ['n4'] });
  await expect.poll(() => traffic.calls).toBeGreaterThan(counters.length);
  const { totals, errors } = await traffic.stop();

  expect(errors).toEqual([]);
  expect((await redis.mget(counters)).map(Number)).toEqual(totals);
  expect(report.safeToSwitchOff).toEqual(['n4']);
  expect(await keysOn(fourth)).toEqual([]);
  expect((await Promise.all(cluster.servers.map(keysOn))).flat()).toHaveLength(5000 + counters.length);
  redis.disconnect();
});
