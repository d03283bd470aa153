import { tableOf } from '@slotwise/protocol';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { Bed, TestCluster } from '../harness/bed.ts';
import { fill, keysOn } from '../harness/keyspace.ts';
import { OWN_USERS } from '../harness/users.ts';
import { relayed } from './relayed.ts';

let bed;
beforeAll(async () => (bed = await Bed.start()));
afterAll(() => bed.stop());

const usedMemory = async ({ admin }) => Number(/used_memory:(\d+)/.exec(await admin.info('memory'))[1]);

test('slot lists out of range are refused, and the edge slots move whether empty or populated', async () => {
  const cluster = await bed.cluster({ nodes: 2 });
  for (const slots of ['16000-16384', '9-3', '-1']) {
    await expect(cluster.plan({ moves: [{ slots, to: 'n1' }] })).rejects.toMatchObject({ code: 'invalid-request' });
  }
  expect((await bed.api.listMigrations({ name: cluster.name })).items).toEqual([]);

  const redis = await cluster.connect();
  for (const keys of [0, 40_000]) {
    await fill(redis, keys);
    for (const [slots, probe] of [
      ['0', 0],
      ['16383', 16383],
      ['14199-16383', 14199],
    ]) {
      const to = tableOf(await cluster.map())[probe] === 'n1' ? 'n2' : 'n1';
      await cluster.migrate({ moves: [{ slots, to }] });
      expect(tableOf(await cluster.map())[probe]).toBe(to);
    }
  }
  const keys = Array.from({ length: 40_000 }, (_, index) => `key:${index}`);
  expect((await redis.mget(keys)).filter((value, index) => value !== `value ${index}`)).toEqual([]);
  expect((await Promise.all(cluster.servers.map(keysOn))).flat()).toHaveLength(40_000);
});

test('a target without room is refused before anything changes, and a full source can still be resharded', async () => {
  const cluster = await bed.cluster({ nodes: 1, spares: 1 });
  const [source, target] = cluster.servers;
  await fill(source.admin, 10_000, { value: () => 'x'.repeat(1000) });
  await target.admin.config('SET', 'maxmemory', (await usedMemory(target)) + 1_000_000);
  const plan = await cluster.plan({ addNodes: [target.node] });
  expect(plan.checks).toContainEqual(expect.objectContaining({ name: 'memory', verdict: 'fail', node: 'n2' }));
  await expect(bed.api.startMigration({ name: cluster.name, body: { planId: plan.id } })).rejects.toMatchObject({
    code: 'plan-not-startable',
  });
  expect(await target.admin.dbsize()).toBe(0);
  expect(await target.admin.acl('USERS')).toEqual(OWN_USERS);

  await target.admin.config('SET', 'maxmemory', 0);
  await source.admin.config('SET', 'maxmemory', Math.floor((await usedMemory(source)) / 4));
  await expect(source.admin.set('one', 'more')).rejects.toThrow('OOM');
  const { report } = await cluster.migrate({ addNodes: [target.node] });
  expect(report.actual.keys + (await keysOn(source)).length).toBe(10_000);
  expect(JSON.parse(await source.admin.get('slotwise:map')).version).toBe((await cluster.map()).version);
});

test('a source with a format from the future is scanned, and its values are converted', async () => {
  const [source, target] = await Promise.all([bed.server('n1'), bed.server('n2')]);
  const { relay, node } = await relayed(bed, source);
  await source.admin.hset('hash', 'field', 'value');
  await source.admin.eval("for i = 1, 300 do redis.call('XADD', 'log', '*', 'text', string.rep('x', 2000)) end", 0);
  // The probe's script leaves the source marked as a later Redis would mark it.
  relay.inspect = (chunk) => {
    const [asked, answer] = ["(struct.unpack('<I2', payload, #payload - 9))", '79'];
    if (chunk.includes(asked)) chunk.write(answer.padEnd(asked.length), chunk.indexOf(asked));
  };
  await bed.api.createCluster({ body: { name: 'newer', nodes: [node] } });
  const cluster = new TestCluster(bed, 'newer', [source, target]);
  const change = { addNodes: [target.node], moves: [{ slots: '0-16383', to: 'n2' }], accept: ['outside-clients'] };
  const plan = await cluster.plan(change);
  expect(plan.movers).toMatchObject([{ mover: 'scan', reason: expect.stringContaining('format is newer') }]);
  expect(plan.checks).toContainEqual(expect.objectContaining({ name: 'dump-format', verdict: 'warn', node: 'n2' }));
  await cluster.migrate(change);
  expect(await target.admin.hget('hash', 'field')).toBe('value');
  // Such a server may keep more in a stream than commands can rebuild, so even a big one goes by its dump.
  expect(await target.admin.xlen('log')).toBe(300);
  expect(await target.admin.info('commandstats')).not.toContain('cmdstat_xadd');
});

test('a plan warns of a client that writes without the SDK, and clean-up keeps what it wrote after the freeze', async () => {
  const cluster = await bed.cluster({ nodes: 1, spares: 1, trustedUsers: ['tester'] });
  const [source, target] = cluster.servers;
  const { relay, node } = await relayed(bed, target);
  await source.tester.mset('{a}late', 'before', '{a}quiet', 'before');
  const change = { addNodes: [node], moves: [{ slots: String((await cluster.locate('a')).slot), to: 'n2' }] };
  expect((await cluster.plan(change)).checks).toContainEqual(
    expect.objectContaining({ name: 'outside-clients', verdict: 'warn' }),
  );

  // The second map to reach the target is the commit's, and clean-up waits for its delivery.
  let maps = 0;
  relay.inspect = (chunk, direction, link) => {
    if (
      direction === 'request' &&
      chunk.includes('"format":') &&
      chunk.includes(`"slots":"${change.moves[0].slots}"`) &&
      maps++ === 0
    ) {
      link.hold('request', source.tester.set('{a}late', 'after'));
    }
  };
  const { report } = await cluster.migrate(change);
  expect(report.kept).toMatchObject([{ node: 'n1', keys: ['{a}late'] }]);
  expect(await source.admin.mget('{a}late', '{a}quiet')).toEqual(['after', null]);
  const back = await cluster.plan({ moves: [{ slots: change.moves[0].slots, to: 'n1' }] });
  expect(back.checks).toContainEqual(expect.objectContaining({ name: 'kept-keys', verdict: 'fail' }));
});

test('clocks that are far apart, or a string that the target would not take, fail the plan', async () => {
  const cluster = await bed.cluster({ nodes: 1, spares: 1 });
  const [source, target] = cluster.servers;
  const { relay, node } = await relayed(bed, target);
  relay.inspect = (chunk) => {
    const field = 'server_time_usec:';
    if (chunk.includes(field)) chunk.write('9', chunk.indexOf(field) + field.length);
  };
  await source.admin.setrange('bitmap', 3_000_000, 'end');
  await target.admin.config('SET', 'proto-max-bulk-len', '2mb');
  const { checks } = await cluster.plan({ addNodes: [node], removeNodes: ['n1'] });
  expect(checks.filter(({ verdict }) => verdict === 'fail')).toMatchObject([
    { name: 'clock', node: 'n2' },
    { name: 'big-keys', node: 'n2', message: expect.stringContaining('string bitmap') },
  ]);
});

test('streams too many to keep in mind at once go in several passes', async () => {
  const cluster = await bed.cluster({ nodes: 1, spares: 1 });
  const [source, target] = cluster.servers;
  const build = "for i = 1, 1100 do redis.call('XADD', '{' .. i .. '}' .. string.rep('x', 65536), '*', 'a', i) end";
  await source.admin.eval(build, 0);
  const { reason, report } = await cluster.migrate({ addNodes: [target.node], removeNodes: ['n1'], mover: 'scan' });
  expect(reason).toContain('than one pass keeps track of');
  expect(report.actual.keys).toBe(1100);
  expect(await target.admin.eval("return #redis.call('KEYS', '{*')", 0)).toBe(1100);
});

test('a plan names a big key that moves, however many bigger ones stay', async () => {
  const cluster = await bed.cluster({ nodes: 1, spares: 1 });
  const [source, target] = cluster.servers;
  for (let index = 0; index < 25; index++) await source.admin.setrange(`{stays}${index}`, 600_000, 'end');
  await source.admin.setrange('moves', 300_000, 'end');
  const slots = String((await cluster.locate('moves')).slot);
  const plan = await cluster.plan({ addNodes: [target.node], moves: [{ slots, to: 'n2' }] });
  expect(plan.biggestKeys).toMatchObject([{ key: 'moves' }]);
});
