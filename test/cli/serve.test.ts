import { mkdtempSync, readFileSync, rmSync, statSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { connect } from '@slotwise/client';
import { CoordinatorProcess } from '@slotwise/cli/sandbox';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { send, watch } from '../api/http.ts';
import { Bed } from '../harness/bed.ts';
import { makeCertificates } from '../harness/certificates.ts';
import { Relay } from '../harness/relay.ts';
import { slotwise } from './run.ts';

const dir = mkdtempSync(join(tmpdir(), 'slotwise-'));
let bed;

beforeAll(async () => (bed = await Bed.start()));
afterAll(async () => (await bed.stop(), rmSync(dir, { recursive: true })));

function serve(args, env) {
  const running = slotwise({ dir }, ['serve', '--port', '0', ...args], { env });
  bed.onStop(() => running.child.kill('SIGKILL'));
  return running;
}

async function urlOf({ printed }) {
  await expect.poll(() => printed.out + printed.err).toContain('listening');
  return printed.out.match(/listening at (\S+\d)/)[1];
}

test('by default it binds loopback and keeps a private admin token, which the CLI in that folder finds', async () => {
  const file = join(dir, 'slotwise-data', 'admin-token');
  const tokens = [];
  for (const signal of ['SIGTERM', 'SIGINT']) {
    const running = serve([]);
    const url = await urlOf(running);
    expect(url).toMatch(/^http:\/\/127\.0\.0\.1:/);
    expect(await slotwise({ url, dir }, ['status'])).toMatchObject({ code: 0, out: expect.stringContaining('admin') });
    running.child.kill(signal);
    const { code, out } = await running;
    tokens.push(readFileSync(file, 'utf8').trim());
    expect(code).toBe(0);
    expect(out).not.toContain(tokens[0]);
    for (const line of out.trim().split('\n')) expect(JSON.parse(line)).toHaveProperty('level');
  }
  expect(tokens[1]).toBe(tokens[0]);
  expect(statSync(file).mode & 0o777).toBe(0o600);
});

test('it does not start on a taken port or folder, or with half of a certificate', async () => {
  const failure = (code, cause) => ({ code, err: expect.stringMatching(cause) });
  expect(await serve(['--port', String(bed.coordinator.port)])).toMatchObject(failure(1, /already in use/));
  expect(await serve(['--data', bed.coordinator.dir])).toMatchObject(failure(1, /another coordinator has it open/));
  expect(await serve(['--tls-cert', 'cert.pem'])).toMatchObject(failure(2, /--tls-key together/));
});

test('beyond loopback it wants TLS or the flag, and then a long admin token', async () => {
  // The short token stops each of these before it binds.
  const env = { SLOTWISE_ADMIN_TOKEN: 'short' };
  for (const host of ['0.0.0.0', '::']) {
    expect(await serve(['--host', host], env)).toMatchObject({
      code: 2,
      err: expect.stringMatching(/--allow-plaintext/),
    });
  }
  expect((await serve(['--host', '0.0.0.0', '--allow-plaintext'], env)).err).toMatch(/at least 16 characters/);
});

test('with TLS, the CLI and the SDK work through a private CA, and not without it', async () => {
  const { ca, cert, key } = makeCertificates(dir, 'slotwise.test');
  const secured = await new CoordinatorProcess({ args: ['--tls-cert', cert, '--tls-key', key] }).start();
  bed.onStop(() => secured.stop());
  const access = { url: `https://127.0.0.1:${secured.port}`, token: secured.token, dir };
  const create = ['cluster', 'create', 'safe', `a=${(await bed.server('a')).url}`];
  expect(await slotwise(access, create)).toMatchObject({ code: 5, err: expect.stringMatching(/certificate/) });
  expect(await slotwise(access, [...create, '--ca', ca])).toMatchObject({ code: 0 });

  const trust = { ca: readFileSync(ca) };
  const redis = await connect({
    coordinator: access.url,
    cluster: 'safe',
    token: secured.token,
    coordinatorTls: trust,
  });
  expect(await redis.incr('a')).toBe(1);
  await redis.quit();
  const body = { token: secured.token };
  const signedIn = await send(secured, 'POST', '/v1/session', { ...trust, body, headers: { host: 'slotwise.test' } });
  expect(signedIn.headers['set-cookie'][0]).toContain('Secure');
});

test('on SIGTERM it turns unready, finishes the request under way, and ends its streams cleanly', async () => {
  const { coordinator } = bed;
  const { name } = await bed.cluster({ nodes: 1 });
  const stream = watch(coordinator, name);
  await expect.poll(() => stream.maps.length).toBe(1);
  const server = await bed.server('slow');
  const relay = await Relay.start(server.port);
  bed.onStop(() => relay.stop());
  let release;
  relay.inspect = (_, __, link) => release ?? link.hold('reply', new Promise((resolve) => (release = resolve)));
  const nodes = [{ id: 'slow', url: server.url.replace(/\d+$/, relay.port) }];
  const creating = bed.api.createCluster({ body: { name: 'late', nodes } });
  await expect.poll(() => release).toBeDefined();

  const exited = coordinator.kill('SIGTERM');
  await expect.poll(async () => (await send(coordinator, 'GET', '/readyz')).status).toBe(503);
  expect((await send(coordinator, 'GET', '/healthz')).status).toBe(200);
  release();
  expect(await creating).toMatchObject({ name: 'late' });
  await Promise.all([exited, stream.ended]);
});
