import { createKeyMapper, parseSlots } from '@slotwise/placement';
import { tableOf } from '@slotwise/protocol';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { Bed } from '../harness/bed.ts';

let bed, traffic;
beforeAll(async () => {
  bed = await Bed.start();
  traffic = await readOneNode();
});
afterAll(() => bed.stop());

const { slotOf } = createKeyMapper();
const numbered = (count, prefix) => Array.from({ length: count }, (_, i) => `${prefix}${i}`);
const tableNow = async (cluster) => tableOf(await cluster.map());
const view = (cluster) => bed.api.getCluster({ name: cluster.name });
const slotCounts = (plan) => Object.fromEntries(plan.nodes.map(({ id, after }) => [id, after.slots]));
const targets = (plan) => [...new Set(plan.moves.map(({ to }) => to))];
const sources = (plan) => [...new Set(plan.moves.map(({ from }) => from))];
const fill = (client, keys, valueOf) => Promise.all(keys.map((key) => client.set(key, valueOf(key))));

/** Reads 30 keys of n1 until the end. It starts first, because the SDK takes some seconds to report its traffic. */
async function readOneNode() {
  const cluster = await bed.cluster();
  const [client, table] = await Promise.all([cluster.connect(), tableNow(cluster)]);
  const keys = numbered(3000, 'page:');
  const busy = keys.filter((key) => table[slotOf(key)] === 'n1').slice(0, 30);
  await fill(client, keys, String);
  const timer = setInterval(() => Promise.allSettled(busy.map((key) => client.get(key))), 3);
  bed.onStop(() => clearInterval(timer));
  return { cluster, busy };
}

async function run(cluster, change) {
  const plan = await cluster.plan(change);
  const started = await bed.api.startMigration({ name: cluster.name, body: { planId: plan.id } });
  const migration = await cluster.waitFor(started);
  expect(migration.state, migration.reason).toBe('completed');
  return { plan, migration };
}

/** Each server's part of the bytes, as Redis itself counts them. */
async function byteShares(servers) {
  const script = `local n = 0
    for _, key in ipairs(redis.call('KEYS', '*')) do
      if not key:find('^slotwise:') then n = n + redis.call('MEMORY', 'USAGE', key) end
    end
    return n`;
  const bytes = await Promise.all(servers.map(({ admin }) => admin.eval(script, 0)));
  return bytes.map((own) => own / bytes.reduce((sum, each) => sum + each));
}

describe('kinds of plan', () => {
  const keys = numbered(2000, 'key:');
  let cluster, client, n4;
  beforeAll(async () => {
    cluster = await bed.cluster({ spares: 1 });
    client = await cluster.connect();
    n4 = cluster.server('n4').node;
    await fill(client, keys, String);
  });

  test('a preview counts what moves, and changes nothing', async () => {
    const map = await cluster.map();
    const plan = await cluster.plan({ addNodes: [n4] });
    expect(plan).toMatchObject({ summary: 'Add n4', slotsMoved: 4096, startable: true });
    expect(plan.keysMoved).toBe(keys.filter((key) => tableOf(plan)[slotOf(key)] === 'n4').length);
    expect(slotCounts(plan)).toEqual({ n1: 4096, n2: 4096, n3: 4096, n4: 4096 });
    expect(await cluster.map()).toEqual(map);
  });

  test('weights, draining and removal', async () => {
    expect(slotCounts(await cluster.plan({ weights: { n1: 2 } }))).toEqual({ n1: 8192, n2: 4096, n3: 4096 });
    const [drain, remove] = await Promise.all(
      [{ weights: { n2: 0 } }, { removeNodes: ['n2'] }].map((c) => cluster.plan(c)),
    );
    expect([drain.summary, drain.nodes[1].change, sources(drain)]).toEqual(['Drain n2', 'kept', ['n2']]);
    expect([remove.summary, remove.nodes[1].change, remove.moves]).toEqual(['Remove n2', 'removed', drain.moves]);
  });

  test('chosen slots move and no others, to a new node too', async () => {
    const plan = await cluster.plan({ addNodes: [n4], moves: [{ slots: '0 - 99, 16383', to: 'n4' }] });
    expect(plan.moves.map(({ slots }) => slots)).toEqual(['0-99', '16383']);
    const all = (await cluster.map()).nodes[0].slots;
    expect(targets(await cluster.plan({ removeNodes: ['n1'], moves: [{ slots: all, to: 'n3' }] }))).toEqual(['n3']);
  });

  // prettier-ignore
  test.each([
    [{ moves: [{ slots: '16000-16384', to: 'n1' }] }, /out of range/],
    [{ moves: [{ slots: '9-3', to: 'n1' }] }, /backwards/],
    [{ moves: [{ slots: ' ', to: 'n1' }] }, /names no slots/],
    [{ moves: [{ slots: '5', to: 'n1' }], removeNodes: ['n1'] }, /not one of the nodes that stay/],
    [{ moves: [{ slots: '1-5', to: 'n2' }, { slots: '5', to: 'n3' }] }, /Slot 5 is to move to both/],
    [{ removeNodes: ['n9'] }, /"n9" cannot be removed/],
    [{ removeNodes: ['n1', 'n2'], weights: { n3: 0 } }, /At least one node/],
    [{ replaceNodes: { n1: 'n2' } }, /name it in addNodes/],
    [{ strategy: 'jump', weights: { n1: 2 } }, /cannot honour weights/],
    [{ strategy: { type: 'range', ranges: [{ node: 'n1' }] } }, /numeric or lexical/],
    [{ reverse: 'x', balanceBy: 'memory' }, /takes no balanceBy/],
  ])('refuses %j', async (change, message) => {
    await expect(cluster.plan(change)).rejects.toMatchObject({ code: 'invalid-request', message: expect.stringMatching(message) });
  });

  test('a replacement takes exactly the slots of the node that it replaces, and its reverse gives them back', async () => {
    const before = await tableNow(cluster);
    const { plan, migration } = await run(cluster, { addNodes: [n4], replaceNodes: { n2: 'n4' } });
    expect(plan.summary).toBe('Replace n2 with n4');
    expect(await tableNow(cluster)).toEqual(before.map((owner) => (owner === 'n2' ? 'n4' : owner)));
    await expect(cluster.plan({ finish: migration.id })).rejects.toThrow(/nothing is left/);

    const later = await run(cluster, { moves: [{ slots: '6000', to: 'n1' }] });
    await expect(cluster.plan({ reverse: migration.id })).rejects.toThrow(/Slot 6000 has since moved to n1/);
    await run(cluster, { reverse: later.migration.id });
    await run(cluster, { reverse: migration.id });
    expect(await tableNow(cluster)).toEqual(before);
    expect((await view(cluster)).nodes.map(({ id }) => id).sort()).toEqual(['n1', 'n2', 'n3']);
    expect(await client.mget(keys)).toEqual(keys);
  });

  test('an aborted migration can be finished', async () => {
    const wanted = await cluster.plan({ addNodes: [n4] });
    const slow = await cluster.start({ addNodes: [n4] }, { maxBytesPerSecond: 1 });
    await cluster.waitFor(slow, ({ phase }) => phase === 'copy');
    await expect(cluster.plan({ finish: slow.id })).rejects.toMatchObject({ code: 'migration-in-progress' });
    await bed.api.abortMigration({ name: cluster.name, id: slow.id });
    expect((await cluster.waitFor(slow)).state).toBe('aborted');
    expect((await run(cluster, { finish: slow.id })).plan.summary).toBe('Finish: Add n4');
    expect(await tableNow(cluster)).toEqual(tableOf(wanted));
    expect(await client.mget(keys)).toEqual(keys);
  });

  test('a change of strategy keeps every key, and jump then gives up only its last node', async () => {
    await run(cluster, { strategy: 'jump' });
    expect((await view(cluster)).strategy).toEqual({ type: 'jump' });
    expect(await client.mget(keys)).toEqual(keys);
    await expect(cluster.plan({ removeNodes: ['n1'] })).rejects.toThrow(/only its last node, "n4"/);
    expect(sources(await cluster.plan({ removeNodes: ['n4'] }))).toEqual(['n4']);
    const ranges = await cluster.plan({ strategy: 'range' });
    for (const { slots } of ranges.nodes) expect(slots).toMatch(/^\d+-\d+$/);
  });
});

test('the same nodes in another order give the same ring, rendezvous and Maglev tables', async () => {
  const [one, other] = await Promise.all(
    [
      ['a', 'b', 'c'],
      ['c', 'a', 'b'],
    ].map(async (ids, i) => {
      const nodes = await Promise.all(ids.map(async (id) => (await bed.server(id)).node));
      return (await bed.api.createCluster({ body: { name: `order${i}`, nodes } })).name;
    }),
  );
  for (const type of ['ring', 'rendezvous', 'maglev']) {
    const plans = await Promise.all(
      [one, other].map((name) => bed.api.createPlan({ name, body: { strategy: { type } } })),
    );
    expect(plans[0].slotsMoved).toBeGreaterThan(10_000);
    expect(tableOf(plans[0])).toEqual(tableOf(plans[1]));
  }
});

test('70% of the bytes on one node are evened, stay even when a node joins, and a giant key is named', async () => {
  const cluster = await bed.cluster({ spares: 1 });
  const [client, table] = await Promise.all([cluster.connect(), tableNow(cluster)]);
  await fill(client, numbered(6000, 'doc:'), (key) => 'x'.repeat(table[slotOf(key)] === 'n1' ? 2400 : 430));
  const three = cluster.servers.slice(0, 3);
  const [crowded] = await byteShares(three);
  expect(crowded).toBeGreaterThan(0.65);

  const { plan } = await run(cluster, { balanceBy: 'memory' });
  for (const share of await byteShares(three)) expect(share).toBeCloseTo(1 / 3, 1);
  const bytes = plan.nodes.reduce((sum, { before }) => sum + before.bytes, 0);
  expect(plan.bytesMoved / bytes).toBeCloseTo(crowded - 1 / 3, 1);
  expect((await cluster.plan({})).slotsMoved).toBe(0);

  expect(targets((await run(cluster, { addNodes: [cluster.server('n4').node] })).plan)).toEqual(['n4']);
  for (const share of await byteShares(cluster.servers)) expect(Math.abs(share - 0.25)).toBeLessThan(0.02);
  const byCount = await cluster.plan({ balanceBy: 'slots' });
  expect([byCount.strategy, Object.values(slotCounts(byCount))]).toEqual([{ type: 'slots' }, [4096, 4096, 4096, 4096]]);

  await client.set('giant', 'x'.repeat(bytes));
  const { checks, nodes } = await cluster.plan({ balanceBy: 'memory' });
  expect(checks.find(({ name }) => name === 'balance')).toMatchObject({
    verdict: 'warn',
    message: expect.stringMatching(new RegExp(`Slot ${slotOf('giant')} is too big to balance.*the key giant`)),
  });
  expect(nodes.find(({ slots }) => parseSlots(slots).includes(slotOf('giant'))).after.keys).toBeLessThan(20);
});

test("a node that joins an operator's ranges takes a contiguous part of the fullest", async () => {
  const ranges = [
    { from: 0, to: 3000, node: 'n1' },
    { from: 3000, node: 'n2' },
  ];
  const keyMapping = { type: 'numeric', width: 10 };
  const cluster = await bed.cluster({ nodes: 2, spares: 1, keyMapping, strategy: { type: 'range', ranges } });
  const client = await cluster.connect();
  const keys = Array.from({ length: 3600 }, (_, i) => `user:${1000 + i}`);
  await fill(client, keys, String);

  await run(cluster, { addNodes: [cluster.server('n3').node] });
  const { strategy } = await view(cluster);
  expect(strategy.ranges.map(({ node }) => node)).toEqual(['n1', 'n3', 'n2', 'n3']);
  for (const share of await byteShares(cluster.servers)) expect(Math.abs(share - 1 / 3)).toBeLessThan(0.01);

  const inside = [{ to: 3004, node: 'n1' }, { node: 'n2' }];
  await expect(cluster.plan({ strategy: { type: 'range', ranges: inside } })).rejects.toThrow(
    /nearest valid boundary is 3000/,
  );
  await run(cluster, { strategy: { type: 'range', ranges }, removeNodes: ['n3'] });
  expect((await view(cluster)).strategy.ranges).toEqual(ranges);
  expect(await client.mget(keys)).toEqual(keys);
});

test('traffic on one node is spread by moving its busy slots, and few others', async () => {
  const { cluster, busy } = traffic;
  const busiestNode = async () => {
    const plan = await cluster.plan({ balanceBy: 'traffic' });
    const table = tableOf(plan);
    const owners = busy.map((key) => table[slotOf(key)]);
    const most = Math.max(...plan.nodes.map(({ id }) => owners.filter((owner) => owner === id).length));
    return plan.keysMoved < 200 ? most : Infinity;
  };
  await expect.poll(busiestNode, { interval: 500 }).toBeLessThanOrEqual(14);
});
