// Plans know whether they can start, history says who did what, and refusals name their cause.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { createApiClient, describeStop } from '@slotwise/protocol';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { Bed } from '../harness/bed.ts';
import { fill } from '../harness/keyspace.ts';
import { send } from './http.ts';

let bed, api;
beforeAll(async () => ({ api } = bed = await Bed.start()));
afterAll(() => bed?.stop());

test('a plan is judged when it is read, and can be planned again', async () => {
  const cluster = await bed.cluster();
  const { name } = cluster;
  const removal = await cluster.plan({ removeNodes: ['n3'] });
  expect(await api.getPlan({ name, id: removal.id })).toMatchObject({ stale: false });

  const weighting = await cluster.migrate({ weights: { n1: 2, n2: 2, n3: 2 } });
  expect(weighting.slotsMoved).toBe(0);
  expect(await api.getPlan({ name, id: removal.id })).toMatchObject({ stale: true });
  expect(await api.getPlan({ name, id: removal.id })).not.toHaveProperty('migration');
  expect((await api.getPlan({ name, id: weighting.planId })).migration).toEqual({
    id: weighting.id,
    state: 'completed',
  });
  expect(await cluster.plan({ replan: removal.id })).toMatchObject({ summary: 'Remove n3', startable: true });
});

test('a plan counts only the slots that move, and one that changes nothing cannot start', async () => {
  const cluster = await bed.cluster({ nodes: 2 });
  const idle = await cluster.plan({ moves: [{ slots: '0-10', to: 'n1' }] });
  expect(idle).toMatchObject({ summary: 'Nothing to change', startable: false });
  await expect(api.startMigration({ name: cluster.name, body: { planId: idle.id } })).rejects.toThrow(
    'changes nothing',
  );
  expect((await cluster.plan({ moves: [{ slots: '8182-8193', to: 'n1' }] })).summary).toBe('Move 2 slots to n1');
});

test('a database or a pattern that cannot be is refused by name, by every route that takes one', async () => {
  const cluster = await bed.cluster({ nodes: 1 });
  const { version } = await cluster.map();
  const at = `/v1/clusters/${cluster.name}`;
  for (const [spread, complaint] of [
    ['{"__proto__": []}', /named __proto__/],
    ['{"constructor": []}', /"constructor" is not a database/],
    ['{"-1": []}', /"-1" is not a database/],
    ['{"1": [], "db1": []}', /Database 1 is given twice/],
    ['{"1": "a*"}', /spread.1: expected array/],
    ['{"1": ["a["]}', /"a\[" has a \[ with no/],
  ]) {
    const keyMapping = `"keyMapping": {"type": "crc16", "spread": ${spread}}`;
    const answers = await Promise.all([
      send(bed.coordinator, 'PATCH', at, { body: `{${keyMapping}}` }),
      send(bed.coordinator, 'POST', `${at}/plans`, { body: `{${keyMapping}}` }),
      send(bed.coordinator, 'POST', '/v1/compare', { body: `{"nodes": ["a"], ${keyMapping}}` }),
    ]);
    for (const { json } of answers)
      expect(json).toMatchObject({ status: 400, detail: expect.stringMatching(complaint) });
  }
  const locate = (db) => api.locate({ name: cluster.name, query: { key: 'k', db } });
  await expect(locate('1.5')).rejects.toThrow('"1.5" is not a database');
  await expect(locate(1)).rejects.toThrow('does not list database 1');
  expect(await locate(0)).toEqual({ slot: 7629, node: 'n1', version, reason: 'spread' });
});

test('a change drafted on a map is refused once a slot has changed owner, and no sooner', async () => {
  const cluster = await bed.cluster({ nodes: 2 });
  const draft = { moves: [{ slots: '1', to: 'n2' }], baseVersion: (await cluster.map()).version };
  await api.rotatePassword({ name: cluster.name });
  expect((await cluster.plan(draft)).slotsMoved).toBe(1);
  await cluster.migrate({ moves: [{ slots: '7', to: 'n2' }] });
  await expect(cluster.plan(draft)).rejects.toMatchObject({ code: 'plan-stale' });
});

test("an aborted migration says what it left, and no other server can take its spare's name", async () => {
  const cluster = await bed.cluster({ nodes: 1, spares: 2 });
  const { name } = cluster;
  await fill(await cluster.connect(), 500, { value: () => 'x'.repeat(1000) });
  const namesake = { addNodes: [{ id: 'n2', url: cluster.server('n3').url }] };
  const earlier = await cluster.plan(namesake);
  const migration = await cluster.start({ addNodes: [cluster.server('n2').node] }, { maxBytesPerSecond: 1000 });
  await cluster.waitFor(migration, ({ phase }) => phase === 'copy');
  await api.abortMigration({ name, id: migration.id });
  expect(describeStop(await cluster.waitFor(migration))).toEqual([
    'These stayed where they were, with their keys: 8,192 slots on n1.',
    'The unfinished copies on n2 were discarded.',
    'n2 got no slots, so it left the cluster and became a spare.',
  ]);
  expect(await cluster.server('n2').admin.keys('key:*')).toEqual([]);

  await expect(cluster.plan(namesake)).rejects.toThrow('n2 is the name of the spare');
  await expect(api.startMigration({ name, body: { planId: earlier.id } })).rejects.toThrow('name of the spare');
  expect((await cluster.plan({ addNodes: [cluster.server('n2').node] })).startable).toBe(true);
});

test('each map version has its author and its migration', async () => {
  const cluster = await bed.cluster({ nodes: 1, spares: 1 });
  const { name } = cluster;
  const { token } = await api.createToken({ body: { name: 'Second admin', role: 'admin' } });
  const other = createApiClient({ url: bed.coordinator.url, token });
  const plan = await cluster.plan({ addNodes: [cluster.server('n2').node], moves: [{ slots: '7', to: 'n2' }] });
  const { id } = await cluster.waitFor(await other.startMigration({ name, body: { planId: plan.id } }));
  await other.rotatePassword({ name });
  await cluster.server('n2').restart();

  const versions = async () =>
    (await api.listMapVersions({ name })).items.map(({ reason, author, migration }) => [reason, author, migration]);
  await expect.poll(async () => (await versions())[0][1]).toBe('coordinator');
  expect((await versions()).slice(-5)).toEqual([
    [expect.stringMatching(/password/i), 'Second admin', undefined],
    ['Moved 1 slot from n1 to n2', 'Second admin', id],
    ['Freezing 1 slot of n1', 'Second admin', id],
    ['Joining: n2', 'Second admin', id],
    ['Cluster made', 'admin', undefined],
  ]);
});

test('the whole audit log is searched, and names a revoked token', async () => {
  const { id } = await api.createToken({ body: { name: 'Über 100%', role: 'viewer' } });
  await api.revokeToken({ id });
  await api.createToken({ body: { name: 'Über 1000', role: 'viewer' } });
  const actions = async (search) =>
    (await api.listAudit({ query: { search, limit: 2 } })).items.map(({ action }) => action);
  expect(await actions('Über 100%')).toEqual(['revokeToken', 'createToken']);
  expect(await actions(' REVOKE  token ')).toEqual(['revokeToken']);
  expect(await actions("10_0 '")).toEqual([]);
});

test('a server that is not Redis, and a % in a password, are named as the cause', async () => {
  const create = (url) => api.createCluster({ body: { name: 'refused', nodes: [{ id: 'n1', url }] } });
  const web = createServer().listen(0, '127.0.0.1');
  bed.onStop(() => web.close());
  await once(web, 'listening');
  await expect(create(`127.0.0.1:${web.address().port}`)).rejects.toThrow('is not a Redis server');

  const server = await bed.server('n1');
  await server.admin.acl('SETUSER', 'default', 'resetpass', '>p%41ss');
  await expect(create(`redis://:p%41ss@127.0.0.1:${server.port}`)).rejects.toThrow('write that as %25');
  await expect(create(`rediss://127.0.0.1:${web.address().port}`)).rejects.toThrow('does not speak TLS');
  await create(`redis://:p%2541ss@127.0.0.1:${server.port}`);
});
