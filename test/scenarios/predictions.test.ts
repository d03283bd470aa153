// Each test holds a prediction against what then happens.
import { randomBytes } from 'node:crypto';
import { hasEnded } from '@slotwise/protocol';
import { afterAll, beforeAll, test } from 'vitest';
import { Bed } from '../harness/bed.ts';
import { fill, keysOn } from '../harness/keyspace.ts';
import { namesOn } from '../operations/setup.ts';

let bed;
beforeAll(async () => (bed = await Bed.start()));
afterAll(() => bed.stop());

const sum = (values) => values.reduce((total, value) => total + value, 0);

test.concurrent('traffic ends in the range that its plan promised, and is not moved back', async ({ expect }) => {
  const cluster = await bed.cluster({ nodes: 3 });
  const client = await cluster.connect();
  const keys = [...(await namesOn(cluster, 'n1', 60)), ...(await namesOn(cluster, 'n2', 20))];
  let next = 0;
  const readSome = () => Array.from({ length: 20 }, () => client.get(keys[next++ % keys.length]).catch(() => {}));
  const timer = setInterval(readSome, 25);
  bed.onStop(() => clearInterval(timer));

  const first = await cluster.plan({ balanceBy: 'traffic' });
  expect(first.checks).toContainEqual(
    expect.objectContaining({ message: expect.stringMatching(/^(No|Too little) traffic/) }),
  );
  let plan;
  const promise = async () => (plan = await cluster.plan({ balanceBy: 'traffic' })).trafficExcess?.high ?? Infinity;
  await expect.poll(promise, { interval: 1000 }).toBeLessThan(0.25);
  await cluster.waitFor(await bed.api.startMigration({ name: cluster.name, body: { planId: plan.id } }));

  const gets = () =>
    Promise.all(
      cluster.servers.map(async ({ admin }) =>
        Number(/_get:calls=(\d+)/.exec(await admin.info('commandstats'))?.[1] ?? 0),
      ),
    );
  const before = await gets();
  await expect.poll(async () => sum(await gets()) - sum(before)).toBeGreaterThan(1600);
  const calls = (await gets()).map((count, node) => count - before[node]);
  const excess = Math.max(...calls) / (sum(calls) / 3) - 1;
  expect(excess).toBeGreaterThanOrEqual(plan.trafficExcess.low);
  expect(excess).toBeLessThanOrEqual(plan.trafficExcess.high);
  const planned = plan.nodes.map(({ after }) => after.callsPerSecond);
  calls.forEach((count, node) => expect(Math.abs(count / sum(calls) - planned[node] / sum(planned))).toBeLessThan(0.1));
  expect((await cluster.plan({ balanceBy: 'traffic' })).slotsMoved).toBe(0);
});

test.concurrent('a comparison on a cluster gives the figures of the real plans', async ({ expect }) => {
  const cluster = await bed.cluster({ nodes: 3, spares: 1, strategy: { type: 'ring' } });
  await fill(await cluster.connect(), 6000);
  await cluster.migrate({ moves: [{ slots: '0-5999', to: 'n1' }] });
  const addNodes = [cluster.server('n4').node];
  const { results } = await bed.api.compareOnCluster({ name: cluster.name, body: { change: { addNodes: ['n4'] } } });
  expect(results.filter(({ inUse }) => inUse)).toMatchObject([{ name: 'ring', figures: { switchMoved: 0 } }]);

  for (const { strategy, figures } of results.filter(({ name }) => /^(slots|range|maglev|modulo)$/.test(name))) {
    expect(figures.switchMoved).toBeCloseTo((await cluster.plan({ strategy })).keysMoved / 6000, 3);
    expect(figures.moved).toBeCloseTo((await cluster.plan({ strategy, addNodes })).keysMoved / 6000, 3);
  }
  const { figures } = results.find(({ inUse }) => inUse);
  await cluster.migrate({ addNodes });
  const held = await Promise.all(cluster.servers.map(async (server) => (await keysOn(server)).length));
  expect(figures.peakAfter).toBeGreaterThan(1.3);
  expect(figures.peakAfter).toBeCloseTo(Math.max(...held) / 1500, 3);
});

/** A node with 8 MB that does not compress, half of which is to move to a spare. */
async function loaded() {
  const cluster = await bed.cluster({ nodes: 1, spares: 1 });
  await fill(await cluster.connect(), 4000, { value: () => randomBytes(2000) });
  return { cluster, change: { addNodes: [cluster.server('n2').node] } };
}

test.concurrent.for(['scan', 'stream'])(
  'under a rate limit, the %s mover shows the true percent and phase, and a time left',
  async (mover, { expect }) => {
    const { cluster, change } = await loaded();
    const limit = 400_000;
    const started = await cluster.start(
      { ...change, mover: mover === 'scan' ? mover : 'auto' },
      { maxBytesPerSecond: limit },
    );
    const seen = [];
    const end = await cluster.waitFor(started, (migration) => {
      seen.push(migration);
      return hasEnded(migration);
    });
    expect(end).toMatchObject({ state: 'completed', sources: [{ mover }] });
    expect(seen.map(({ phase }) => phase)).not.toContain('persist');
    for (const { progress, bytesCopied } of seen)
      expect(Math.abs(progress - bytesCopied / end.bytesCopied)).toBeLessThan(0.1);
    // How good the figures are is tested under a fake clock, beside `TimeLeft`.
    expect(seen.some(({ etaSeconds, bytesPerSecond }) => etaSeconds > 0 && bytesPerSecond > 0)).toBe(true);
  },
);

test.concurrent('a migration whose limit was lifted midway does not slow the next estimate', async ({ expect }) => {
  const { cluster, change } = await loaded();
  const { estimatedSeconds } = await cluster.plan(change);
  const { id } = await cluster.start(change, { maxBytesPerSecond: 100_000 });
  await cluster.waitFor({ id }, ({ bytesCopied }) => bytesCopied > 500_000);
  await bed.api.throttleMigration({ name: cluster.name, id, body: { maxBytesPerSecond: null } });
  const { report } = await cluster.waitFor({ id });
  expect(report).toMatchObject({ heldBack: true });
  expect((await cluster.plan({ reverse: id })).estimatedSeconds).toBeCloseTo(estimatedSeconds, 0);
});
