import { afterAll, beforeAll, expect, test } from 'vitest';
import { createApiClient } from '@slotwise/protocol';
import { Bed } from '../harness/bed.ts';

let bed;
beforeAll(async () => (bed = await Bed.start()));
afterAll(() => bed.stop());

test('201 equal nodes get 81 or 82 slots each, and weight 0 drains one', async () => {
  const cluster = await bed.cluster({ nodes: 201 });
  const counts = async () => (await bed.api.getCluster({ name: cluster.name })).nodes.map(({ slots }) => slots);
  const before = await counts();
  expect(new Set(before)).toEqual(new Set([81, 82]));

  const client = await cluster.connect();
  const keys = Array.from({ length: 5000 }, (_, i) => `key:${i}`);
  await Promise.all(keys.map((key) => client.set(key, key)));
  expect(await cluster.server('n8').admin.keys('key:*')).not.toEqual([]);
  const migration = await cluster.migrate({ weights: { n8: 0 } });

  const after = await counts();
  expect([migration.slotsMoved, after[7]]).toEqual([before[7], 0]);
  expect(new Set(after.toSpliced(7, 1))).toEqual(new Set([81, 82]));
  expect(await cluster.server('n8').admin.keys('key:*')).toEqual([]);
  expect(await client.mget(keys)).toEqual(keys);
});

test('a viewer compares 1,000 nodes, and the API answers all the while', async () => {
  const { token } = await bed.api.createToken({ body: { name: 'looker', role: 'viewer' } });
  const viewer = createApiClient({ url: bed.coordinator.url, token });
  const nodes = Array.from({ length: 1000 }, (_, i) => `n${i}`);
  let comparison;
  const comparing = viewer.compareStrategies({ body: { nodes } }).then((answer) => (comparison = answer));
  // On the coordinator's own thread, a comparison would let through only the few calls that came before it.
  for (let answered = 0; answered < 25; answered++) await viewer.listClusters({ query: { limit: 1 } });
  expect(comparison).toBeUndefined();
  await comparing;
  expect(comparison.recommendation.name).toBe('slots');
  expect(comparison.results.every(({ figures }) => figures.shares.length === 1001)).toBe(true);

  const removal = viewer.compareStrategies({ body: { nodes: ['a'], change: { removeNodes: ['b'] } } });
  await expect(removal).rejects.toMatchObject({
    code: 'invalid-request',
    message: expect.stringMatching(/"b" cannot/),
  });
});
