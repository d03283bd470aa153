import { afterAll, beforeAll, expect, test } from 'vitest';
import { slotwise } from '../cli/run.ts';
import { Bed, TestCluster } from '../harness/bed.ts';
import { fill } from '../harness/keyspace.ts';
import { until } from '../harness/until.ts';
import { relayedServer } from '../operations/setup.ts';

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

test('a map that is made while a plan is checked is not taken for a sign of an outdated database', async () => {
  const [n1, n2] = await Promise.all([relayedServer(bed, 'n1'), bed.server('n2')]);
  const cluster = new TestCluster(bed, 'racing', [n1, n2]);
  await bed.api.createCluster({ body: { name: 'racing', nodes: [n1.node, n2.node] } });
  const { version } = await cluster.map();
  let isRaced = false;
  n1.relay.inspect = (chunk, _, link) => {
    if (!chunk.includes('*1\r\n$4\r\nINFO\r\n')) return;
    // The node's own check queues up behind this request, and stores the new map before the plan's check reads it.
    const queued = new Promise((resolve) => (n1.relay.inspect = (next) => next.includes('commandstats') && resolve()));
    const changed = until('a newer map', async () => (await cluster.map()).version > version);
    link.hold(
      'request',
      Promise.all([queued, changed]).then(() => (isRaced = true)),
    );
    void bed.api.updateNode({ name: 'racing', id: 'n2', body: { advertise: `localhost:${n2.port}` } });
  };
  const { checks } = await cluster.plan({ moves: [{ slots: '0', to: 'n2' }] });
  expect(isRaced).toBe(true);
  expect(checks.filter(({ verdict }) => verdict === 'fail')).toEqual([]);
});

test('a target that is still loading its AOF is not taken for one that saves nothing', async () => {
  const config = ['appendonly yes', 'key-load-delay 1'];
  const [n1, n2] = await Promise.all([bed.server('n1', { config }), relayedServer(bed, 'n2', { config })]);
  await bed.api.createCluster({ body: { name: 'loading', nodes: [n1.node, n2.node] } });
  await Promise.all(Array.from({ length: 20_000 }, () => n2.admin.incr('slotwise:junk')));
  await n2.kill('SIGTERM');
  const loaded = n2.start();
  // The check's INFO is answered during the load, and its next command only after it.
  n2.relay.inspect = (chunk, _, link) => chunk.includes('WHOAMI') && link.hold('request', loaded);
  await until('the load to begin', () => /Reading RDB base file|Ready to accept/.test(n2.output));
  const { checks } = await new TestCluster(bed, 'loading', []).plan({ moves: [{ slots: '0', to: 'n2' }] });
  await loaded;
  expect(checks).not.toContainEqual(expect.objectContaining({ name: 'durability', verdict: 'fail' }));
});
