import { afterAll, beforeAll, expect, test } from 'vitest';
import { nodeView, startBed } from '../operations/setup.ts';
import { failureOf } from '../sdk/support.ts';
import { Stage } from './stage.ts';

const MARKS = 'slotwise:marks';
let bed, stage, admin;
beforeAll(async () => {
  bed = await startBed();
  stage = await Stage.start(bed, { spare: true, config: ['notify-keyspace-events EA'] });
  ({ admin } = stage.servers[0]);
});
afterAll(() => bed.stop());

test('marks are hidden from clients and from key counts', async () => {
  const client = await stage.connect();
  const events = [];
  client.on('pmessage', (_pattern, _channel, key) => events.push(key));
  await client.psubscribe('__keyevent@0__:*');
  const key = await stage.keyOn('n1', 'first');
  for (const value of [1, 2]) await client.set(key, value);
  await expect.poll(() => events).toEqual([key, key]);
  expect([await admin.zcard(MARKS), await client.dbsize(), await client.keys('*')]).toEqual([1, 1, [key]]);
  await expect.poll(async () => (await nodeView(stage.cluster, 'n1')).stats?.keys).toBe(1);
  const script = `return redis.call('del', 'slotwise:' .. 'marks')`;
  for (const call of [client.zadd(MARKS, 1, 'a'), client.eval(script, 1, key)].map(failureOf))
    expect((await call).message).toContain('belong to Slotwise');
  await client.quit();
});

test('marks do not pile up', async () => {
  const dayAgo = (Date.now() - 25 * 3_600_000) * 1000;
  await admin.zadd(MARKS, dayAgo, 'crashed');
  const client = await stage.connect();
  expect(await admin.zscore(MARKS, 'crashed')).toBe(null);
  for (const stem of ['a', 'b', 'c']) {
    await stage.cluster.waitFor(await stage.moveKey(await stage.keyOn('n1', stem), 'n2'));
    await client.set(await stage.keyOn('n1', stem), 1);
  }
  // Each fence gave the client another connection, and the last but one may have left its mark.
  const before = await admin.zcard(MARKS);
  expect(before).toBeLessThanOrEqual(2);
  expect(await stage.spare.admin.exists(MARKS)).toBe(0);
  await client.quit();
  await expect.poll(() => admin.zcard(MARKS)).toBe(before - 1);
});

test('marks go with a deleted cluster', async () => {
  await admin.zadd(MARKS, Date.now() * 1000, 'crashed');
  await bed.api.deleteCluster({ name: stage.cluster.name, query: {} });
  expect(await admin.keys('slotwise:*')).toEqual([]);
});
