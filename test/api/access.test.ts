import { CSRF_HEADER, routes } from '@slotwise/protocol';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { Bed } from '../harness/bed.ts';
import { filesOf, send, watch } from './http.ts';

let bed, cluster;
const call = (...args) => send(bed.coordinator, ...args);
const makeToken = (role, name = `a ${role}`) =>
  bed.api.createToken({ body: { name, role, cluster: role === 'client' ? 'main' : undefined } });

/** Request options that carry a new session's cookie, and its CSRF token apart. */
async function signIn(token, headers = {}) {
  const answer = await call('POST', '/v1/session', { token: null, body: { token }, headers });
  const [setCookie] = answer.headers['set-cookie'];
  const cookie = setCookie.split(';')[0];
  const csrf = { token: null, headers: { cookie, [CSRF_HEADER]: answer.json.csrfToken } };
  return { setCookie, cookie, plain: { token: null, headers: { cookie } }, csrf };
}

beforeAll(async () => {
  // Through X-Forwarded-For, the tests of guessing get addresses of their own to be locked out.
  const args = ['--allow-host', 'Slotwise.Example', '--trust-proxy', '127.0.0.1', '--log-level', 'debug'];
  bed = await Bed.start({ args });
  [cluster] = await Promise.all([bed.cluster({ name: 'main', nodes: 2 }), bed.cluster({ name: 'other', nodes: 1 })]);
});
afterAll(() => bed.stop());

describe('roles', () => {
  const pathOf = (route, name) => route.path.replace(':name', name).replace(/:\w+/g, 'x');
  const guarded = Object.entries(routes).filter(([, { allow }]) => allow !== 'open');

  /** The routes that do not refuse this token with that status. */
  async function passedBy(token, refusal, name = 'main') {
    const passed = [];
    for (const [id, route] of guarded) {
      if ((await call(route.method, pathOf(route, name), { token })).status !== refusal) passed.push(id);
    }
    return passed.sort();
  }

  test('only signing in and the probes are open; every other route wants a good token', async () => {
    const open = Object.keys(routes).filter((name) => routes[name].allow === 'open');
    expect(open.sort()).toEqual(['getHealth', 'getReadiness', 'signIn']);
    expect(await passedBy(null, 401)).toEqual([]);
    expect(await passedBy('wrong', 401)).toEqual([]);
    expect((await call('GET', '/v1/clusters', { token: null })).headers['www-authenticate']).toBe('Bearer');
  });

  test('a client token reaches what an SDK needs, in its own cluster only', async () => {
    const { token } = await makeToken('client');
    expect(await passedBy(token, 403)).toEqual(['getCredentials', 'getMap', 'locate', 'reportClient', 'watchCluster']);
    expect(await passedBy(token, 403, 'other')).toEqual([]);
    expect((await call('GET', '/v1/clusters/mian/map', { token })).json.code).toBe('cluster-not-found');
  });

  test('a viewer changes nothing and reads no secret', async () => {
    const { token } = await makeToken('viewer');
    const passed = await passedBy(token, 403);
    expect(passed.filter((name) => routes[name].method !== 'GET')).toEqual([
      'compareOnCluster',
      'compareStrategies',
      'signOut',
    ]);
    const { password } = await bed.api.getCredentials({ name: 'main' });
    const secrets = new RegExp([password, token, ...cluster.servers.map((server) => server.password)].join('|'));
    for (const name of passed.filter((name) => routes[name].method === 'GET')) {
      expect((await call('GET', pathOf(routes[name], 'main'), { token })).text).not.toMatch(secrets);
    }
    expect(passed).toContain('getCluster');
    expect(passed).not.toContain('getBackup');
  });

  test.each([
    [{ name: 'x', role: 'client' }, /needs the cluster/],
    [{ name: 'x', role: 'client', cluster: 'mian' }, /no cluster named mian/],
    [{ name: 'x', role: 'admin', cluster: 'main' }, /cover every cluster/],
    [{ name: 'Admin', role: 'admin' }, /keeps the name/],
    [{ name: 'x', role: 'root' }, /role.*viewer/],
  ])('the token %j is refused', (body, cause) => expect(bed.api.createToken({ body })).rejects.toThrow(cause));

  test('no token or session can be read from the list, the log or the files', async () => {
    const { token } = await makeToken('admin', 'findable-name');
    const { cookie } = await signIn(token);
    const everything = (await call('GET', '/v1/tokens')).text + bed.coordinator.output + filesOf(bed.coordinator);
    expect(filesOf(bed.coordinator)).toContain('findable-name');
    for (const secret of [token, cookie.split('.')[1], bed.coordinator.token]) {
      expect(everything.includes(secret)).toBe(false);
    }
  });

  test('revoking a token ends its sessions and streams, and no others', async () => {
    const [doomed, spared] = [await makeToken('viewer'), await makeToken('viewer')];
    const session = await signIn(doomed.token);
    const { url } = bed.coordinator;
    const endpoints = [{ token: doomed.token }, { headers: session.plain.headers }, { token: spared.token }];
    const streams = endpoints.map((endpoint) => watch({ url, ...endpoint }, 'main'));
    await expect.poll(() => streams.every(({ maps }) => maps.length > 0)).toBe(true);

    await bed.api.revokeToken({ id: doomed.id });
    await Promise.all([streams[0].ended, streams[1].ended]);
    expect((await call('GET', '/v1/clusters', { token: doomed.token })).status).toBe(401);
    expect((await call('GET', '/v1/clusters', session.plain)).status).toBe(401);
    await cluster.migrate({ moves: [{ slots: '0', to: 'n2' }] });
    await expect.poll(() => streams[2].maps.length).toBeGreaterThan(1);
    streams[2].stop();
  });
});

describe('sessions', () => {
  test('the cookie is HttpOnly and SameSite, and Secure over HTTPS', async () => {
    const { setCookie } = await signIn(bed.coordinator.token);
    expect(setCookie).toMatch(/HttpOnly; SameSite=Strict/);
    expect(setCookie).not.toMatch(/Secure/);
    expect((await signIn(bed.coordinator.token, { 'x-forwarded-proto': 'https' })).setCookie).toMatch(/Secure/);
  });

  test("a change needs the session's own CSRF token, and signing out ends the session", async () => {
    const [session, another] = [await signIn(bed.coordinator.token), await signIn(bed.coordinator.token)];
    const body = { name: 'made by cookie', role: 'viewer' };
    const crossed = { token: null, headers: { ...another.csrf.headers, cookie: session.cookie } };
    expect((await call('GET', '/v1/session', session.plain)).json).toMatchObject({ name: 'admin', role: 'admin' });
    expect((await call('POST', '/v1/tokens', { ...session.plain, body })).status).toBe(403);
    expect((await call('POST', '/v1/tokens', { ...crossed, body })).status).toBe(403);
    expect((await call('POST', '/v1/tokens', { ...session.csrf, body })).status).toBe(201);

    expect((await call('DELETE', '/v1/session', session.csrf)).status).toBe(204);
    expect((await call('GET', '/v1/session', session.plain)).status).toBe(401);
    expect((await call('GET', '/v1/session', another.plain)).status).toBe(200);
  });

  test("neither a client token nor another site's form signs in", async () => {
    const attempt = (token, headers) => call('POST', '/v1/session', { token: null, body: { token }, headers });
    expect((await attempt((await makeToken('client')).token)).status).toBe(403);
    expect((await attempt(bed.coordinator.token, { 'content-type': 'text/plain' })).status).toBe(415);
  });

  test('ten failed sign-ins lock an address out, and only that one', async () => {
    const attempt = (token, address) =>
      call('POST', '/v1/session', { token: null, body: { token }, headers: { 'x-forwarded-for': address } });
    for (let i = 0; i < 10; i++) expect((await attempt('wrong', '127.0.0.2')).status).toBe(401);
    expect(await attempt(bed.coordinator.token, '127.0.0.2')).toMatchObject({
      status: 429,
      headers: { 'retry-after': '60' },
    });
    expect((await attempt(bed.coordinator.token, '127.0.0.3')).status).toBe(200);
  });

  test('guessing the admin token is limited too, without harm to applications on the same host', async () => {
    const headers = { 'x-forwarded-for': '127.0.0.4' };
    const statusWith = async (token) => (await call('GET', '/v1/clusters/main/map', { token, headers })).status;
    for (let i = 0; i < 20; i++) expect(await statusWith('one revoked token')).toBe(401);
    for (let i = 0; i < 20; i++) expect(await statusWith('revoked')).toBe(401);
    expect(await statusWith(bed.coordinator.token)).toBe(200);
    for (let i = 0; i < 10; i++) await statusWith(`guess${i}`);
    expect(await statusWith(bed.coordinator.token)).toBe(429);
    expect(await statusWith((await makeToken('client')).token)).toBe(200);
  });

  test('applications whose tokens were lost with the file do not lock out the admin who comes to restore it', async () => {
    const headers = { 'x-forwarded-for': '127.0.0.5' };
    for (let i = 0; i < 12; i++) {
      const { id, token } = await makeToken('client');
      await bed.api.revokeToken({ id });
      expect((await call('GET', '/v1/clusters/main/map', { token, headers })).status).toBe(401);
    }
    expect((await call('GET', '/v1/clusters', { headers })).status).toBe(200);
  });
});

describe('browsers', () => {
  test.each([
    ['localhost:7070', 200],
    ['[::1]:7070', 200],
    ['slotwise.example.', 200],
    ['rebound.example', 403],
    ['localhost.rebound.example', 403],
    ['127.0.0.1.rebound.example:7070', 403],
  ])('the Host %s gets %i', async (host, status) => {
    expect((await call('GET', '/v1/clusters', { headers: { host } })).status).toBe(status);
    expect((await call('GET', '/docs', { headers: { host } })).status).toBe(status);
    expect((await call('GET', '/healthz', { headers: { host } })).status).toBe(200);
  });

  test('every answer carries the content policy, and none lets another origin read it', async () => {
    for (const path of ['/', '/docs', '/v1/clusters', '/v1/nothing', '/v1/clusters/main/events']) {
      const { headers } = await call('GET', path, { headers: { origin: 'https://elsewhere.example' } });
      expect(headers['content-security-policy']).toMatch(/^default-src 'self';.*frame-ancestors 'none'/);
      expect(headers['content-security-policy']).not.toContain('unsafe');
      expect(headers['x-content-type-options']).toBe('nosniff');
      expect(headers['access-control-allow-origin']).toBeUndefined();
    }
  });

  test("a screen's path gets the console, and no path gets a file outside it", async () => {
    const page = (path) => call('GET', path, { token: null, headers: { accept: 'text/html' } });
    const index = await page('/');
    expect(index).toMatchObject({ status: 200, text: expect.stringContaining('<script') });
    expect((await page('/clusters/main/migrations')).text).toBe(index.text);
    expect((await page('/../package.json')).text).not.toContain('@slotwise');
    expect((await page('/assets/gone.js')).status).toBe(404);
  });
});

test('the audit log has each change with its actor, and no secret or mere reading', async () => {
  const spare = await bed.server('n9');
  const { token } = await makeToken('admin', 'deploy job');
  const newest = (await bed.api.listAudit({ query: { limit: 1 } })).items[0].id;
  await call('POST', '/v1/clusters/main/spares', { token, body: spare.node });
  await call('POST', '/v1/clusters/main/spares', { token, body: spare.node });
  await call('GET', '/v1/clusters/main', { token });
  const migration = await cluster.migrate({ addSpares: ['n9'] });

  const { items } = await bed.api.listAudit({ query: { cluster: 'main' } });
  const entries = items.filter(({ id }) => id > newest).reverse();
  expect(entries).toMatchObject([
    { actor: 'deploy job', action: 'addSpare', detail: `id=n9 url=redis://127.0.0.1:${spare.port} from=127.0.0.1` },
    { actor: 'admin', action: 'startMigration', detail: expect.stringContaining(migration.id) },
    { actor: 'coordinator', action: 'endMigration', detail: expect.stringContaining('completed') },
  ]);
  expect(items.at(-1).action).toBe('createCluster');
  const written = JSON.stringify(items) + bed.coordinator.output;
  for (const { password } of [spare, ...cluster.servers]) expect(written.includes(password)).toBe(false);
});
