import { afterAll, beforeAll, expect, test } from 'vitest';
import { slotwise } from '../cli/run.ts';
import { Bed } from '../harness/bed.ts';
import { fill } from '../harness/keyspace.ts';

let bed;
beforeAll(async () => (bed = await Bed.start()));
afterAll(() => bed.stop());

/** A cluster whose spare fails the `memory` check, though the copy fits because the target compresses its lists. */
async function cramped() {
  const cluster = await bed.cluster({ nodes: 1, spares: 1 });
  const target = cluster.server('n2');
  const redis = await cluster.connect();
  await fill(redis, 100);
  const items = Array(400).fill('x'.repeat(1000));
  for (let list = 0; list < 100; list++) await redis.rpush(`list:${list}`, items);
  await target.admin.config('SET', 'list-compress-depth', 1, 'maxmemory', '30mb');
  return { cluster, redis, change: { addNodes: [target.node], removeNodes: ['n1'] } };
}

test('an accepted check stops neither the plan nor its start, and the audit log says who accepted it', async () => {
  const { cluster, redis, change } = await cramped();
  const refused = await cluster.plan(change);
  expect(refused.startable).toBe(false);
  const shown = await slotwise(bed.coordinator, ['plan', cluster.name, refused.id]);
  expect(shown.out).toContain('--accept memory');

  const { token } = await bed.api.createToken({ body: { name: 'night-shift', role: 'admin' } });
  const args = ['migrate', cluster.name, refused.id, '--accept', ' Memory', '--yes'];
  const ran = await slotwise(bed.coordinator, args, { env: { SLOTWISE_TOKEN: token } });
  expect(ran).toMatchObject({ code: 0 });
  expect(ran.out + ran.err).toContain('Accepted: Node n2 is to take');
  expect(await redis.llen('list:7')).toBe(400);

  const { items } = await bed.api.listAudit({ query: {} });
  expect(items.filter(({ action }) => action === 'createPlan')).toMatchObject([
    { actor: 'night-shift', cluster: cluster.name, detail: expect.stringContaining('accept=["memory"]') },
  ]);
});

test('a check that nobody can make true cannot be accepted, nor can a misspelt one', async () => {
  const cluster = await bed.cluster({ nodes: 2 });
  for (const name of ['reachability', 'dump-format', 'memroy']) {
    await expect(cluster.plan({ weights: { n1: 2 }, accept: [name] })).rejects.toMatchObject({
      code: 'invalid-request',
      message: expect.stringContaining('can be accepted'),
    });
  }
});
