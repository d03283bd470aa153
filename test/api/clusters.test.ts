import { once } from 'node:events';
import { createServer } from 'node:net';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { Bed } from '../harness/bed.ts';
import { Relay } from '../harness/relay.ts';
import { OWN_USERS } from '../harness/users.ts';
import { send } from './http.ts';

let bed, cluster, clustered;
const call = (...args) => send(bed.coordinator, ...args);

beforeAll(async () => {
  bed = await Bed.start();
  cluster = await bed.cluster({ name: 'main', nodes: 2, spares: 1 });
  clustered = await bed.server('clustered', { config: ['cluster-enabled yes', 'cluster-port 0'] });
});
afterAll(() => bed.stop());

describe('maps', () => {
  test('a map has an ETag that gives 304 until it changes, and past versions stay readable', async () => {
    const first = await call('GET', '/v1/clusters/main/map');
    const headers = { 'if-none-match': first.headers.etag };
    expect(await call('GET', '/v1/clusters/main/map', { headers })).toMatchObject({ status: 304, text: '' });

    await cluster.migrate({ moves: [{ slots: '0', to: 'n2' }] });
    const second = await call('GET', '/v1/clusters/main/map', { headers });
    expect(second.status).toBe(200);
    expect(second.json.version).toBeGreaterThan(first.json.version);
    expect((await call('GET', `/v1/clusters/main/maps/${first.json.version}`)).json).toEqual(first.json);
    expect((await call('GET', '/v1/clusters/main/maps')).json.items[0].version).toBe(second.json.version);
    expect((await call('GET', '/v1/clusters/main/maps/latest')).json.code).toBe('not-found');
  });

  test("locate agrees with a real server's CLUSTER KEYSLOT on text and on bytes", async () => {
    const texts = ['customer:1', '', 'a b+c&key=d%', '{user}:ü/€', '{}x', 'k'.repeat(4000)];
    for (const key of texts) {
      expect((await cluster.locate(key)).slot).toBe(await clustered.admin.cluster('KEYSLOT', key));
    }
    const { json } = await call('GET', '/v1/clusters/main/locate?key=%ff%00%fe%7B%80%7d');
    expect(json.slot).toBe(await clustered.admin.cluster('KEYSLOT', Buffer.from('ff00fe7b807d', 'hex')));
  });

  test('pause, resume and abort take an empty body, with or without a content type', async () => {
    const window = { from: new Date(Date.now() + 3600_000).toISOString() };
    for (const type of [undefined, 'application/json', 'application/x-www-form-urlencoded']) {
      const migration = await cluster.start({ moves: [{ slots: '1', to: 'n2' }] }, { window });
      for (const verb of ['pause', 'resume', 'abort']) {
        const path = `/v1/clusters/main/migrations/${migration.id}/${verb}`;
        const answer = await call('POST', path, { headers: type && { 'content-type': type } });
        expect(answer).toMatchObject({ status: 200, json: { id: migration.id } });
      }
      expect((await cluster.waitFor(migration)).state).toBe('aborted');
    }
  });
});

describe('bad input gets a problem document that names the cause, and changes nothing', () => {
  const state = async () => ({
    clusters: (await bed.api.listClusters()).items.map(({ name, version, spares }) => ({ name, version, spares })),
    migrations: (await bed.api.listMigrations({ name: 'main' })).items.length,
    users: await cluster.server('n3').admin.acl('USERS'),
    keys: await Promise.all(cluster.servers.map(async ({ admin }) => (await admin.keys('*')).sort())),
  });

  async function refused(request, status, code, cause) {
    const before = await state();
    const answer = await call(...request);
    expect(answer.json).toMatchObject({ status, code, detail: expect.stringMatching(cause) });
    expect(answer.status).toBe(status);
    expect(answer.headers['content-type']).toMatch(/^application\/problem\+json/);
    expect(answer.text).not.toMatch(new RegExp(`hunter2|${cluster.server('n3').password}`));
    expect(await state()).toEqual(before);
  }

  const creating = (body, options) => ['POST', '/v1/clusters', { body, ...options }];
  const placeOfSpare = () => `:hunter2@127.0.0.1:${cluster.server('n3').port}`;
  // The table is read before the server starts, and each body is made JSON after.
  const nodeAt = (scheme) => ({ id: 'a', url: { toJSON: () => `${scheme}://${placeOfSpare()}` } });
  const node = nodeAt('redis');

  test.each([
    ['broken JSON', '{"name": "x", "url": "redis://:hunter2@h" oops', /not valid JSON/],
    ['no body', '', /name is missing/],
    ['a list', [], /The body: expected object/],
    ['a prototype', '{"__proto__": {"name": "x"}}', /named __proto__/],
    ['a misspelt field', { name: 'x', nodes: [{ ...node, wieght: 2 }] }, /nodes\[0\].*wieght/],
    ['a wrong type', { name: 'x', nodes: [{ ...node, weight: 'heavy' }] }, /nodes\[0\]\.weight: expected number/],
    ['a bad name', { name: 'a/b', nodes: [node] }, /^name: Use 1 to 64/],
    ['no nodes', { name: 'x', nodes: [] }, /^nodes/],
    ['too many nodes', { name: 'x', nodes: Array(1001).fill(node) }, /at most 1000 nodes/],
    ['an id twice', { name: 'x', nodes: [node, node] }, /id a is already in use/],
    ['an unknown strategy', { name: 'x', nodes: [node], strategy: 'magic' }, /strategy\.type.*ring/],
    ['a mapping without its width', { name: 'x', nodes: [node], keyMapping: 'numeric' }, /needs maxId/],
    ['an address of the web', { name: 'x', nodes: [nodeAt('http')] }, /node a must begin/],
  ])('%s', (_, body, cause) => refused(creating(body), 400, 'invalid-request', cause));

  test('a body that is not JSON, or is too big', async () => {
    const headers = { 'content-type': 'text/plain' };
    await refused(creating({ name: 'x' }, { headers }), 415, 'invalid-request', /application\/json/);
    const huge = { headers: { 'content-length': 5_000_000 } };
    await refused(creating('', huge), 413, 'limit-exceeded', /at most 4,194,304 bytes/);
  });

  test('a wrong path, cluster, query or name', async () => {
    await refused(['GET', '/v1/cluster'], 404, 'not-found', /no GET \/v1\/cluster/);
    await refused(['GET', '/v1/clusters/%zz'], 400, 'invalid-request', /not a valid url/);
    await refused(['GET', '/v1/clusters/mian/map'], 404, 'cluster-not-found', /mian/);
    await refused(['GET', '/v1/clusters/main/locate'], 400, 'invalid-request', /key is missing/);
    await refused(['GET', `/v1/clusters/main/locate?key=${'k'.repeat(17_000)}`], 431, 'limit-exceeded', /16384 bytes/);
    await refused(['GET', '/v1/tokens?limit=5000'], 400, 'invalid-request', /limit.*1000/);
    await refused(['GET', '/v1/tokens?cursor=x'], 400, 'invalid-request', /cursor/);
    await refused(creating({ name: 'main', nodes: [cluster.server('n3').node] }), 409, 'cluster-exists', /main/);
  });

  test.each(['16384', '16000-16384', '9-3', '-1'])('slots %s', (slots) => {
    const body = { moves: [{ slots, to: 'n1' }] };
    return refused(['POST', '/v1/clusters/main/plans', { body }], 400, 'invalid-request', slots);
  });

  /** A server that cannot be a node is refused for a new cluster, as a spare and in a plan. */
  async function unfit(url, code, cause) {
    const bad = { id: 'bad', url };
    await refused(creating({ name: 'other', nodes: [cluster.server('n3').node, bad] }), 422, code, cause);
    await refused(['POST', '/v1/clusters/main/spares', { body: bad }], 422, code, cause);
    await refused(['POST', '/v1/clusters/main/plans', { body: { addNodes: [bad] } }], 422, code, cause);
  }

  test('an unreachable node', async () => {
    const closing = createServer((socket) => socket.destroy());
    await once(closing.listen(0, '127.0.0.1'), 'listening');
    const url = `redis://:hunter2@127.0.0.1:${closing.address().port}`;
    await unfit(url, 'node-unreachable', /Node bad .* cannot be reached/);
    await new Promise((resolve) => closing.close(resolve));
    await unfit(url, 'node-unreachable', /ECONNREFUSED/);
  });

  test('a wrong password', () =>
    unfit(`redis://:hunter2@127.0.0.1:${clustered.port}`, 'node-auth-failed', /another user or password/));

  test('a server in cluster mode', () => unfit(clustered.url, 'node-unsupported', /cluster mode/));

  test('a server that says it is older than 7', async () => {
    const server = await bed.server('old');
    const relay = await Relay.start(server.port);
    bed.onStop(() => relay.stop());
    relay.inspect = (chunk) => {
      const at = chunk.indexOf('redis_version:');
      if (at >= 0) chunk.write('6.2', at + 'redis_version:'.length);
    };
    await unfit(server.url.replace(/\d+$/, relay.port), 'node-unsupported', /Redis 6\.2.*needs 7\.0/);
  });

  test('missing ACL rights', async () => {
    const { admin, port } = await bed.server('strict');
    await admin.acl('SETUSER', 'weak', 'on', '>hunter2', '~*', '&*', '+@all', '-acl|setuser');
    await unfit(`redis://weak:hunter2@127.0.0.1:${port}`, 'node-rights-missing', /weak.*acl\|setuser/);
  });

  test("a node of another cluster, this coordinator's or another's", async () => {
    await unfit((await bed.cluster({ nodes: 1 })).server('n1').url, 'node-foreign', /another cluster/);
    const elsewhere = await Bed.start();
    bed.onStop(() => elsewhere.stop());
    await unfit((await elsewhere.cluster({ nodes: 1 })).server('n1').url, 'node-foreign', /another cluster/);
  });

  test('a node that holds keys, which stay', async () => {
    const { admin, url } = await bed.server('full');
    await admin.mset('a', 1, 'b', 2, 'c', 3, 'd', 4);
    await unfit(url, 'node-not-empty', /\bbad\b/);
    expect(await admin.mget('a', 'b', 'c', 'd')).toEqual(['1', '2', '3', '4']);
    expect(await admin.acl('USERS')).toEqual(OWN_USERS);
  });

  test('one server under two names', () => {
    const twin = { id: 'twin', url: cluster.server('n1').url.replace('127.0.0.1', 'localhost') };
    return refused(['POST', '/v1/clusters/main/spares', { body: twin }], 422, 'node-duplicate', /n1 and twin/);
  });
});
