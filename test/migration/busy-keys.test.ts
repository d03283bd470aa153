import { afterAll, beforeAll, expect, test } from 'vitest';
import { Bed, TestCluster } from '../harness/bed.ts';
import { countUp, fill, keysOn } from '../harness/keyspace.ts';
import { until } from '../harness/until.ts';
import { relayed } from './relayed.ts';
import { MOVERS } from './values.ts';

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

test('a million-member sorted set is streamed while it is written, once and with no freeze of its own', async () => {
  const cluster = await bed.cluster({ nodes: 1, spares: 1 });
  const [source, target] = cluster.servers;
  await fill(source.admin, 2000);
  for (let from = 0; from < 1_000_000; from += 100_000) await source.admin.eval(BUILD, 1, 'board', from);
  const stop = keepAdding(await cluster.connect({ commandTimeout: 90_000 }));
  const change = { addNodes: [target.node], moves: [{ slots: '0-16383', to: 'n2' }] };
  expect((await cluster.plan(change)).checks).toContainEqual(
    expect.objectContaining({ name: 'busy-keys', verdict: 'pass' }),
  );

  await cluster.migrate(change, { maxFreezeMs: 60_000 });
  const added = await stop();
  expect(await target.admin.zcard('board')).toBe(1_000_000 + added);
  expect(await keysOn(source)).toEqual([]);
  expect(await frozenSlots(cluster)).toEqual(['0-16383']);
  expect(await source.admin.info('commandstats')).not.toContain('cmdstat_zrange');
});

test('a scan takes a big idle key in pieces; a busy one fails the plan, and if accepted is frozen alone', async () => {
  const cluster = await bed.cluster({ nodes: 1, spares: 1, keyMapping: { type: 'crc16', spread: { 2: ['*'] } } });
  const [first, second] = cluster.servers;
  await Promise.all(cluster.servers.map(({ admin }) => admin.select(2)));
  await fill(first.admin, 2000);
  for (let from = 0; from < 300_000; from += 100_000) await first.admin.eval(BUILD, 1, 'board', from);
  const there = { addNodes: [second.node], moves: [{ slots: '0-16383', to: 'n2' }], mover: 'scan' };
  expect((await cluster.plan(there)).checks).toContainEqual(
    expect.objectContaining({
      name: 'big-keys',
      verdict: 'warn',
      message: expect.stringContaining('zset board in database 2'),
    }),
  );
  await cluster.migrate(there);
  expect(await second.admin.zcard('board')).toBe(300_000);
  expect(await second.admin.info('commandstats')).not.toMatch(/cmdstat_zadd:calls=\d{1,2},/);

  const redis = await cluster.connect({ db: 2, commandTimeout: 90_000 });
  await redis.ping();
  const stop = keepAdding(redis);
  const back = { moves: [{ slots: '0-16383', to: 'n1' }], mover: 'scan' };
  expect((await cluster.plan(back)).checks.filter(({ verdict }) => verdict === 'fail')).toMatchObject([
    { name: 'busy-keys', node: 'n2', message: expect.stringContaining('zset board in database 2') },
  ]);
  await cluster.migrate({ ...back, accept: ['busy-keys'] }, { maxFreezeMs: 60_000 });
  const added = await stop();
  expect(await first.admin.zcard('board')).toBe(300_000 + added);
  expect(await keysOn(second)).toEqual([]);
  expect((await frozenSlots(cluster))[0]).toBe(String((await cluster.locate('board')).slot));
});

test('a freeze that cannot end in time is undone, and the other slots of every source still move', async () => {
  const cluster = await bed.cluster({ nodes: 1, spares: 2 });
  const [source, later, target] = cluster.servers;
  await cluster.migrate({ addNodes: [later.node], moves: [{ slots: '16383', to: 'n2' }] });
  await source.admin.eval(BUILD, 1, 'board', 0);
  const { relay, node } = await relayed(bed, target);
  // Every piece of the big key, and nothing else, is slow to arrive.
  relay.inspect = (chunk, direction, link) => {
    if (direction === 'request' && chunk.includes('ZADD'))
      link.hold('request', new Promise((go) => setTimeout(go, 100)));
  };
  const redis = await cluster.connect({ commandTimeout: 60_000 });
  await fill(redis, 100);
  const stop = keepAdding(redis);
  const migration = await cluster.start(
    { addNodes: [node], moves: [{ slots: '0-16383', to: 'n3' }], mover: 'scan' },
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
  const { relay, node } = await relayed(bed, target);
  await bed.api.createCluster({ body: { name: 'outrun', nodes: [source.node] } });
  const cluster = new TestCluster(bed, 'outrun', [source, target]);
  const redis = await cluster.connect({ commandTimeout: 60_000 });
  const counters = Array.from({ length: 3000 }, (_, index) => `counter:${index}`);
  const traffic = countUp(redis, counters, 200, 0);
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
  const { report } = await cluster.migrate({ addNodes: [node], mover: 'scan' }, { maxFreezeMs: 30_000 });

  const { totals, errors } = await traffic.stop();
  expect(errors).toEqual([]);
  expect((await redis.mget(counters)).map(Number)).toEqual(totals);
  expect(report.freezes).toBeGreaterThan(1);
});

test('a giant string is never read whole, which would stall its node', async () => {
  const cluster = await bed.cluster({ nodes: 1, spares: 1 });
  const [source, target] = cluster.servers;
  await fill(source.admin, 100);
  await source.admin.setrange('bitmap', 4_000_000, 'end');
  const monitor = await source.admin.monitor();
  bed.onStop(() => monitor.disconnect());
  const commands = new Set();
  monitor.on('monitor', (_, [command, ...args]) => args.includes('bitmap') && commands.add(command));

  await cluster.migrate({ addNodes: [target.node], removeNodes: ['n1'], mover: 'scan' });
  await expect.poll(() => commands).toContain('UNLINK');
  expect([...commands].filter((command) => /GET|DUMP/.test(command))).toEqual(['GETRANGE']);
  expect(await target.admin.getrange('bitmap', 4_000_000, -1)).toBe('end');
  expect(await keysOn(target)).toHaveLength(101);
});

test.for(MOVERS)(
  'a big key that a cache evicts halfway through the $mover is a miss, never half a value',
  async ({ asked }) => {
    const cluster = await bed.cluster({ nodes: 1, spares: 1, purpose: 'cache' });
    const [source, target] = cluster.servers;
    const { relay, node } = await relayed(bed, target);
    await source.admin.eval("for i = 1, 20000 do redis.call('RPUSH', 'feed', string.rep('x', 100)) end", 0);
    let pieces = 0;
    relay.inspect = (chunk, direction, link) => {
      if (chunk.includes('RPUSH') && ++pieces === 3) link.hold('request', target.admin.unlink('feed'));
    };
    await cluster.migrate({ addNodes: [node], removeNodes: ['n1'], mover: asked }, { maxBytesPerSecond: 2_000_000 });
    expect(await target.admin.llen('feed')).toBe(0);
  },
);
