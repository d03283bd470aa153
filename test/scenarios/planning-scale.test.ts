import { afterAll, afterEach, beforeAll, expect, test } from 'vitest';
import { createApiClient } from '@slotwise/protocol';
import { Bed } from '../harness/bed.ts';
import { Relay } from '../harness/relay.ts';
import { until } from '../harness/until.ts';

let bed;
beforeAll(async () => (bed = await Bed.start()));
afterEach(() => bed.clear());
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

test('a plan that names every slot thousands of times is read as one move', async () => {
  const cluster = await bed.cluster({ nodes: 2 });
  const moves = (length) => Array.from({ length }, () => ({ slots: '0-16383', to: 'n2' }));
  expect((await cluster.plan({ moves: moves(16_384) })).slotsMoved).toBe(8192);
  await expect(cluster.plan({ moves: moves(100_000) })).rejects.toThrow('moves: expected at most 16384 items.');
});

test('the largest ring is built while the API answers', async () => {
  const { node } = await bed.server('heavy');
  const body = { name: 'ring', nodes: [{ ...node, weight: 1000 }], strategy: { type: 'ring', virtualNodes: 10_000 } };
  let cluster;
  const making = bed.api.createCluster({ body }).then((made) => (cluster = made));
  for (let answered = 0; answered < 25; answered++) await bed.api.listTokens({ query: { limit: 1 } });
  expect(cluster).toBeUndefined();
  expect((await making).nodes[0].slots).toBe(16_384);
});

test("a cluster is made while another's keys are still being scanned", async () => {
  const [populated, empty] = await Promise.all([bed.server('full'), bed.server('empty')]);
  await populated.admin.set('key', 'value');
  const relay = await Relay.start(populated.port);
  bed.onStop(() => relay.stop());
  let release;
  relay.inspect = (chunk, direction, link) => {
    if (chunk.includes('\r\nSCAN\r\n')) link.hold('reply', new Promise((resolve) => (release = resolve)));
  };
  const url = populated.url.replace(/\d+$/, relay.port);
  const adopting = bed.api.createCluster({ body: { name: 'old', nodes: [{ id: 'full', url }] } });
  await until('the scan to begin', () => release);
  await bed.api.createCluster({ body: { name: 'new', nodes: [empty.node] } });
  release();
  expect((await adopting).name).toBe('old');
});
