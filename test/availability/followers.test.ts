import { readFileSync } from 'node:fs';
import { CSRF_HEADER } from '@slotwise/protocol';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { send, watch } from '../api/http.ts';
import { slotwise } from '../cli/run.ts';
import { Bed } from '../harness/bed.ts';
import { clientReport } from '../operations/setup.ts';

let bed, cluster, name, leader, follower;

beforeAll(async () => {
  // No load on the machine changes the leader within this lease, and only notifications can be quick.
  bed = await Bed.start({ coordinators: 2, env: { SLOTWISE_LEASE_MS: '12000' } });
  [leader, follower] = bed.standbys.coordinators;
  ({ name } = cluster = await bed.cluster({ nodes: 2 }));
});
afterAll(() => bed.stop());

test('the API, the command line and the metrics say who leads', async () => {
  const items = [leader, follower].map(({ url }) => ({ url, leader: url === leader.url }));
  for (const each of [leader, follower]) {
    expect((await each.api.listCoordinators({})).items).toEqual(items.toSorted((a, b) => (a.url < b.url ? -1 : 1)));
    const { text } = await send(each, 'GET', '/metrics');
    expect(text).toContain(`slotwise_leader ${Number(each === leader)}\n`);
    expect(text).toContain(`slotwise_map_version{cluster="${name}"}`);
    expect(text.includes('slotwise_node_up{')).toBe(each === leader);
  }
  const { out } = await slotwise(leader, ['status', '--url', bed.url]);
  expect(out).toContain(`${leader.url} leads`);
  expect(out).toContain(`${follower.url} stands by`);
});

test('a change made through one is read at once through the other', async () => {
  for (const [writer, reader] of Array(5)
    .fill([
      [leader, follower],
      [follower, leader],
    ])
    .flat()) {
    const { passwordVersion } = await reader.api.getCredentials({ name });
    await writer.api.rotatePassword({ name, body: {} });
    expect(await reader.api.getMap({ name })).toMatchObject({ passwordVersion: passwordVersion + 1 });
  }
});

test("a follower's stream carries the maps and the progress, and ends with its token", async () => {
  const { id, token } = await leader.api.createToken({ body: { name: 'v', role: 'viewer' } });
  const stream = watch({ url: follower.url, token }, name);
  await expect.poll(() => stream.maps.length).toBeGreaterThan(0);
  const migration = await cluster.migrate({ moves: [{ slots: '0-9', to: 'n2' }] });
  await expect.poll(() => stream.migrations.at(-1)).toMatchObject({ id: migration.id, state: 'completed' });
  expect(stream.maps.at(-1)).toEqual(await cluster.map());
  await leader.api.revokeToken({ id });
  expect((await send(follower, 'GET', `/v1/clusters/${name}/map`, { token })).status).toBe(401);
  await stream.ended;
});

test('a session that began on one works on the other, and ends on both', async () => {
  const { headers, json } = await send(follower, 'POST', '/v1/session', { token: null, body: { token: leader.token } });
  const session = { token: null, headers: { cookie: headers['set-cookie'][0].split(';')[0] } };
  for (const each of [leader, follower]) expect((await send(each, 'GET', '/v1/clusters', session)).status).toBe(200);
  expect((await send(follower, 'DELETE', '/v1/session', session)).status).toBe(403);
  session.headers[CSRF_HEADER] = json.csrfToken;
  expect((await send(follower, 'DELETE', '/v1/session', session)).status).toBe(204);
  for (const each of [leader, follower]) expect((await send(each, 'GET', '/v1/session', session)).status).toBe(401);
});

test('an idempotency key holds across them, and a refusal keeps its status and code', async () => {
  const request = { body: { name: 'once', role: 'viewer' }, headers: { 'idempotency-key': 'k' } };
  const first = await send(leader, 'POST', '/v1/tokens', request);
  const again = await send(follower, 'POST', '/v1/tokens', request);
  expect(again).toMatchObject({ status: 201, json: first.json, headers: { 'idempotency-replayed': 'true' } });
  expect(await send(follower, 'GET', '/v1/clusters/none')).toMatchObject({
    status: 404,
    json: { code: 'cluster-not-found' },
  });
});

test("the leader records the caller's address, and believes it only from a coordinator", async () => {
  const from = { localAddress: '127.0.0.2' };
  await send(follower, 'PUT', `/v1/clusters/${name}/clients/far`, { ...from, body: clientReport() });
  expect((await leader.api.listClients({ name })).items).toMatchObject([{ id: 'far', address: '127.0.0.2' }]);
  await send(follower, 'POST', '/v1/tokens', { ...from, body: { name: 'far', role: 'viewer' } });
  expect((await leader.api.listAudit({})).items[0].detail).toContain('from=127.0.0.2');
  const headers = { 'x-slotwise-forwarded': 'guess http 127.0.0.3' };
  expect((await send(leader, 'GET', '/v1/clusters', { headers })).status).toBe(403);
});

test('a follower forgets a deleted cluster, and ends its streams', async () => {
  const { name } = await bed.cluster({ nodes: 1 });
  const stream = watch(follower, name);
  await expect.poll(() => stream.maps.length).toBe(1);
  await leader.api.deleteCluster({ name });
  await expect(follower.api.getMap({ name })).rejects.toMatchObject({ code: 'cluster-not-found' });
  await stream.ended;
});

test('one that is given its own admin token, address and database on the command line keeps the password to itself', async () => {
  const { postgres, database } = bed.standbys;
  const args = ['--database', postgres.urlOf(database), '--advertise', 'third.example:7070'];
  const third = await bed.standbys.add({ token: 'another-admin-token', args, env: { SLOTWISE_DATABASE: '' } });
  await expect.poll(() => third.api.listClusters({}).catch(String)).toMatchObject({ items: [{ name }] });
  expect((await third.api.listCoordinators({})).items).toContainEqual({
    url: 'http://third.example:7070',
    leader: false,
  });
  const commandLine = process.platform === 'linux' ? readFileSync(`/proc/${third.pid}/cmdline`, 'utf8') : '';
  expect(commandLine + third.output + leader.output).not.toContain(postgres.password);
});
