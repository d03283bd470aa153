import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { RedisProcess } from '@slotwise/cli/sandbox';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { TestCluster } from '../harness/bed.ts';
import { makeCertificates } from '../harness/certificates.ts';
import { countUp, fill, keysOn } from '../harness/keyspace.ts';
import { Relay } from '../harness/relay.ts';
import { until } from '../harness/until.ts';
import {
  dropCoordinator,
  findings,
  mapNode,
  nodeView,
  problem,
  relayedServer,
  staleConnection,
  startBed,
  untilArmed,
  untilStatus,
  viewOf,
} from './setup.ts';

/** From the manual, so that it is exactly these that are tested. */
const LEAST_RULES = /ACL SETUSER coordinator on >PASSWORD ([^`]+?)\n```/
  .exec(readFileSync(new URL('../../docs/guides/deploy.md', import.meta.url), 'utf8'))[1]
  .split(/\s+/);

const dir = mkdtempSync(join(tmpdir(), 'slotwise-'));
const secrets = join(dir, 'secrets');
let bed, pem;
beforeAll(async () => {
  pem = makeCertificates(dir);
  mkdirSync(secrets);
  bed = await startBed({
    SLOTWISE_REDIS_CA_FILE: pem.ca,
    SLOTWISE_REDIS_CERT_FILE: pem.cert,
    SLOTWISE_REDIS_KEY_FILE: pem.key,
    SLOTWISE_SECRETS_DIR: secrets,
    SLOTWISE_NODE_ONE: 'from-the-environment',
  });
});
afterAll(async () => {
  await bed.stop();
  rmSync(dir, { recursive: true });
});

const create = (name, ...nodes) => bed.api.createCluster({ body: { name, nodes } });

async function tlsServer(user, password, { ca, cert, key } = pem) {
  const server = await new RedisProcess({
    password: '',
    config: ({ port }) => [
      ...['port 0', `tls-port ${port}`, `tls-cert-file ${cert}`, `tls-key-file ${key}`, `tls-ca-cert-file ${ca}`],
      'user default off',
      `user ${user} on >${password} ${LEAST_RULES.join(' ')}`,
    ],
  }).start();
  bed.onStop(() => server.stop());
  return server;
}

test('default user off, different credentials on each node, mutual TLS and the least rights: everything works', async () => {
  const [one, two, three] = await Promise.all([
    tlsServer('first', 'from-the-environment'),
    tlsServer('second', 'from-a-file'),
    tlsServer('third', 'in@the/url'),
  ]);
  writeFileSync(join(secrets, 'two.txt'), '\uFEFFfrom-a-file\r\n');
  await create(
    'locked',
    { id: 'n1', url: `rediss://first@127.0.0.1:${one.port}`, passwordFrom: 'env:SLOTWISE_NODE_ONE' },
    { id: 'n2', url: `rediss://second:@localhost:${two.port}`, passwordFrom: ' File: two.txt' },
  );
  const cluster = new TestCluster(bed, 'locked', []);
  const name = 'locked';
  const tls = Object.fromEntries(Object.entries(pem).map(([part, file]) => [part, readFileSync(file)]));
  const client = await cluster.connect({ tls });
  await fill(client, 2000);
  await client.zadd('big', ...Array.from({ length: 20_000 }, (_, index) => [index, `member ${index}`]).flat());
  await client.xadd('stream', '*', 'field', 'value');
  const counting = countUp(client, ['a', 'b', 'c', 'd'], 2);

  const added = { id: 'n3', url: `rediss://third:in%40the%2Furl@127.0.0.1:${three.port}` };
  expect((await cluster.plan({ addNodes: [added] })).biggestKeys.length).toBeGreaterThan(0);
  await cluster.migrate({ addNodes: [added] }, { verify: 'full' });
  await bed.api.rotatePassword({ name, body: {} });
  await cluster.migrate({ removeNodes: ['n1', 'n2'] });
  const { totals, errors } = await counting.stop();
  expect(errors).toEqual([]);
  expect((await client.mget('a', 'b', 'c', 'd')).map(Number)).toEqual(totals);
  expect([await client.dbsize(), await client.zcard('big')]).toEqual([2006, 20_000]);
  expect(await bed.api.checkCluster({ name })).toMatchObject({ keysScanned: 2006, strays: 0 });
  expect((await findings(cluster)).filter(({ severity }) => severity === 'critical')).toEqual([]);

  const { runId } = await mapNode(cluster, 'n3');
  await three.restart();
  await expect.poll(async () => (await mapNode(cluster, 'n3')).runId).not.toBe(runId);
  expect(await client.set('after', 1)).toBe('OK');
  const shown = JSON.stringify([await viewOf(cluster), await bed.api.listAudit({}), bed.coordinator.output]);
  expect(shown).not.toMatch(/from-the-environment|from-a-file|the%2Furl|the\/url|does not let our/);
  expect(await bed.api.deleteCluster({ name })).toEqual({ skipped: [] });
});

test('without any one of the least rights a node is refused, and told all that it needs', async () => {
  const server = await bed.server('n1');
  for (const left of LEAST_RULES) {
    await server.admin.acl('SETUSER', 'few', 'reset', 'on', '>pw', ...LEAST_RULES.filter((rule) => rule !== left));
    const refusal = await create('few', { id: 'n1', url: `few:pw@127.0.0.1:${server.port}` }).catch((error) => error);
    expect(refusal, left).toMatchObject({ code: 'node-rights-missing' });
    expect(refusal.message.split('It needs ')[1]).toBe(LEAST_RULES.join(' '));
  }
});

test('a certificate from another authority is refused', async () => {
  const other = join(dir, 'other');
  mkdirSync(other);
  const server = await tlsServer('user', 'pw', makeCertificates(other));
  await expect(create('forged', { id: 'n1', url: `rediss://user:pw@127.0.0.1:${server.port}` })).rejects.toMatchObject(
    problem('node-unreachable', /certificate/),
  );
  await expect(startBed({ SLOTWISE_REDIS_CA_FILE: pem.key })).rejects.toThrow(/holds no PEM certificate/);
});

test('no variable or file but those set aside is ever sent to a server', async () => {
  const server = await bed.server('n1');
  const relay = await Relay.start(server.port);
  bed.onStop(() => relay.stop());
  let connections = 0;
  relay.server.on('connection', () => connections++);
  writeFileSync(join(dir, 'outside'), 'secret');
  const refusals = {
    'env:SLOTWISE_ADMIN_TOKEN': /begins with SLOTWISE_NODE_/,
    'env:SLOTWISE_NODE_UNSET': /not set/,
    'file:../outside': /bare name/,
    [`file:${join(dir, 'outside')}`]: /bare name/,
    'file:absent': /cannot be read/,
    SLOTWISE_NODE_ONE: /must be env:/,
  };
  for (const [passwordFrom, why] of Object.entries(refusals)) {
    await expect(create('leak', { id: 'n1', url: `127.0.0.1:${relay.port}`, passwordFrom })).rejects.toMatchObject(
      problem('invalid-request', why),
    );
  }
  expect(connections).toBe(0);
});

test('the password is rotated under traffic, and the former one ends with its grace', async () => {
  const cluster = await bed.cluster({ nodes: 2 });
  const { name } = cluster;
  const client = await cluster.connect();
  const keys = Array.from({ length: 20 }, (_, index) => `counter:${index}`);
  const counting = countUp(client, keys, 2);
  const { password: former } = await bed.api.getCredentials({ name });
  expect(await bed.api.rotatePassword({ name, body: {} })).toMatchObject({ passwordVersion: 2 });
  const intruder = await staleConnection(cluster, 'n1', former);
  await staleConnection(cluster, 'n1');

  await bed.api.rotatePassword({ name, body: { graceSeconds: 1 } });
  await expect.poll(() => intruder.get('any').catch(({ message }) => message)).toMatch(/NOPERM/);
  await expect.poll(() => staleConnection(cluster, 'n1', former).then(() => 'let in', String)).toMatch(/WRONGPASS/);
  const observerPasswords = async () =>
    (await cluster.server('n2').admin.acl('LIST')).find((line) => line.includes('observer')).match(/#/g);
  await expect.poll(observerPasswords).toHaveLength(1);
  const { calls } = counting;
  await expect.poll(() => counting.calls).toBeGreaterThan(calls + 100);
  const { totals, errors } = await counting.stop();
  expect(errors).toEqual([]);
  expect((await client.mget(keys)).map(Number)).toEqual(totals);
});

test('a node that missed a rotation and its grace catches up, and shuts out the former password', async () => {
  const server = await relayedServer(bed, 'n1');
  await create('missed', server.node);
  const cluster = new TestCluster(bed, 'missed', [server]);
  const intruder = await staleConnection(cluster, 'n1');
  server.cutOff();
  await untilStatus(cluster, 'n1', 'down');
  await bed.api.rotatePassword({ name: 'missed', body: { graceSeconds: 1 } });
  await expect.poll(async () => (await cluster.map()).version).toBe(3);
  server.heal();
  await expect.poll(() => intruder.get('any').catch(({ message }) => message)).toMatch(/NOPERM/);
  expect(await (await cluster.connect()).set('key', 1)).toBe('OK');
});

test("a node's credentials and address change under traffic, once they are seen to work", async () => {
  const cluster = await bed.cluster({ nodes: 2 });
  const [n1, n2] = cluster.servers;
  const client = await cluster.connect();
  const update = (body) => bed.api.updateNode({ name: cluster.name, id: 'n1', body });
  const counting = countUp(client, ['a', 'b', 'c', 'd'], 2);
  await expect(update({ url: `:wrong@127.0.0.1:${n1.port}` })).rejects.toMatchObject(problem('node-auth-failed'));
  await expect(update({ url: n2.url, acceptDataOf: 'n1' })).rejects.toMatchObject(problem('node-duplicate'));

  await n1.admin.config('SET', 'requirepass', 'from-the-environment');
  await dropCoordinator(n1);
  await expect.poll(async () => (await nodeView(cluster, 'n1')).error).toMatch(/another user or password/);
  expect((await update({ passwordFrom: 'env:SLOTWISE_NODE_ONE' })).version).toBe(1);
  await untilStatus(cluster, 'n1', 'up');

  const relay = await Relay.start(n1.port);
  bed.onStop(() => relay.stop());
  let relayed = false;
  relay.inspect = (chunk) => (relayed ||= /incr/i.test(chunk));
  await update({ advertise: `127.0.0.1:${relay.port}` });
  await expect.poll(() => relayed).toBe(true);
  const { totals, errors } = await counting.stop();
  expect(errors).toEqual([]);
  expect((await client.mget('a', 'b', 'c', 'd')).map(Number)).toEqual(totals);
});

test("a replica promoted by hand takes a node's place on an explicit word, and a stranger never", async () => {
  const cluster = await bed.cluster({
    nodes: 1,
    spares: 2,
    redis: { password: 'pw', config: ['masterauth pw', 'repl-diskless-sync-delay 0'] },
  });
  const [n1, replica, stranger] = cluster.servers;
  const client = await cluster.connect();
  await fill(client, 100);
  const stale = await staleConnection(cluster, 'n1');
  await replica.admin.replicaof('127.0.0.1', n1.port);
  await until('the replica to sync', async () => (await keysOn(replica)).length === 100);
  await replica.admin.replicaof('NO', 'ONE');
  await stranger.admin.set('theirs', 1);

  const update = (body) => bed.api.updateNode({ name: cluster.name, id: 'n1', body });
  await expect(update({ url: stranger.url, acceptDataOf: 'n1' })).rejects.toMatchObject(problem('node-not-empty'));
  await expect(update({ url: replica.url })).rejects.toMatchObject(problem('confirmation-needed', /acceptDataOf: n1/));
  await update({ url: replica.url, acceptDataOf: 'n1' });
  await expect(stale.set('key', 'lost')).rejects.toThrow(/NOPERM/);
  await untilArmed(cluster, 'n1', replica);
  await client.set('after', 1);
  expect(await keysOn(replica)).toHaveLength(101);
});
