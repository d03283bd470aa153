import { afterAll, beforeAll, expect, test } from 'vitest';
import { Bed, TestCluster } from '../harness/bed.ts';
import { countUp, fill, keysOn } from '../harness/keyspace.ts';
import { Relay } from '../harness/relay.ts';
import { until } from '../harness/until.ts';

let bed;
beforeAll(async () => (bed = await Bed.start()));
afterAll(() => bed.stop());

const BUILD = "for i = ARGV[1] + 1, ARGV[1] + 100000 do redis.call('ZADD', KEYS[1], i, 'member:' .. i) end";

/** Adds members to `board` without rest. Stopping gives how many were acknowledged. */
function keepAdding(redis) {
  let running = true;
  const loop = (async () => {
    let added = 0;
    while (running) added += await redis.zadd('board', -added, `late:${added}`);
    return added;
  })();
  return () => ((running = false), loop);
}

async function frozenSlots(cluster) {
  const { items } = await bed.api.listMapVersions({ name: cluster.name });
  const maps = await Promise.all(
    items.map(({ version }) => bed.api.getMapVersion({ name: cluster.name, version: String(version) })),
  );
  return maps.map(({ frozen }) => frozen).filter(Boolean);
}

test('a million-member sorted set moves idle and while written, frozen alone, and the plan warns of it', async () => {
  const cluster = await bed.cluster({ nodes: 1, spares: 1 });
  const [first, second] = cluster.servers;
  await fill(first.admin, 2000);
  for (let from = 0; from < 1_000_000; from += 100_000) await first.admin.eval(BUILD, 1, 'board', from);
  const there = { addNodes: [second.node], moves: [{ slots: '0-16383', to: 'n2' }] };
  expect((await cluster.plan(there)).checks).toContainEqual(
    expect.objectContaining({ name: 'big-keys', verdict: 'warn', message: expect.stringContaining('zset board') }),
  );
  await cluster.migrate(there);
  expect(await second.admin.zcard('board')).toBe(1_000_000);
  expect(await second.admin.info('commandstats')).not.toMatch(/cmdstat_zadd:calls=\d{1,2},/);

  const redis = await cluster.connect({ commandTimeout: 90_000 });
  const stop = keepAdding(redis);
  await cluster.migrate({ moves: [{ slots: '0-16383', to: 'n1' }] }, { maxFreezeMs: 60_000 });
  const added = await stop();
  expect(await first.admin.zcard('board')).toBe(1_000_000 + added);
  expect(await keysOn(second)).toEqual([]);
  expect((await frozenSlots(cluster))[0]).toBe(String((await cluster.locate('board')).slot));
});

test('a freeze that cannot end in time is undone, and the other slots still move', async () => {
  const cluster = await bed.cluster({ nodes: 1, spares: 1 });
  const [source, target] = cluster.servers;
  await source.admin.eval(BUILD, 1, 'board', 0);
  await fill(source.admin, 100);
  const relay = await Relay.start(target.port);
  bed.onStop(() => relay.stop());
  // Every piece of the big key, and nothing else, is slow to arrive.
  relay.inspect = (chunk, direction, link) => {
    if (direction === 'request' && chunk.includes('ZADD'))
      link.hold('request', new Promise((go) => setTimeout(go, 100)));
  };
  const redis = await cluster.connect({ commandTimeout: 60_000 });
  const stop = keepAdding(redis);
  const node = { id: 'n2', url: target.url.replace(/\d+$/, relay.port) };
  const migration = await cluster.start(
    { addNodes: [node], moves: [{ slots: '0-16383', to: 'n2' }] },
    { maxFreezeMs: 700 },
  );

  expect(await cluster.waitFor(migration)).toMatchObject({
    state: 'failed',
    slotsMoved: 16_383,
    reason: expect.stringContaining('within 700 ms'),
  });
  const added = await stop();
  expect(await source.admin.zcard('board')).toBe(100_000 + added);
  expect([await keysOn(source), await keysOn(target)].map(({ length }) => length)).toEqual([1, 100]);
  expect((await cluster.map()).frozen).toBe('');
});

test('writes that outrun the copy are cut over in smaller groups', async () => {
  const [source, target] = await Promise.all([bed.server('n1'), bed.server('n2')]);
  const relay = await Relay.start(target.port);
  bed.onStop(() => relay.stop());
  await bed.api.createCluster({ body: { name: 'outrun', nodes: [source.node] } });
  const cluster = new TestCluster(bed, 'outrun', [source, target]);
  const redis = await cluster.connect({ commandTimeout: 60_000 });
  const counters = Array.from({ length: 3000 }, (_, index) => `counter:${index}`);
  const traffic = countUp(redis, counters, 200);
  await expect.poll(() => traffic.calls).toBeGreaterThan(2 * counters.length);
  // Until the first freeze, each batch reaches the target only after every counter has changed again.
  let frozen = false;
  redis.on('moved', () => (frozen = true));
  relay.inspect = (chunk, direction, link) => {
    if (direction !== 'request' || !chunk.includes("'MSET'")) return;
    const from = traffic.calls;
    const isOver = async () => frozen || traffic.calls > from + counters.length || (await cluster.map()).frozen;
    link.hold('request', until('every counter to change', isOver));
  };
  const node = { id: 'n2', url: target.url.replace(/\d+$/, relay.port), advertise: `127.0.0.1:${target.port}` };
  const { report } = await cluster.migrate({ addNodes: [node] }, { maxFreezeMs: 30_000 });

  const { totals, errors } = await traffic.stop();
  expect(errors).toEqual([]);
  expect((await redis.mget(counters)).map(Number)).toEqual(totals);
  expect(report.freezes).toBeGreaterThan(1);
});
