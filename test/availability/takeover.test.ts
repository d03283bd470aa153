import { chmodSync, cpSync, readFileSync } from 'node:fs';
import { CoordinatorProcess } from '@slotwise/cli/sandbox';
import { connector } from '@slotwise/client';
import { createApiClient } from '@slotwise/protocol';
import { Redis } from 'ioredis';
import { expect, onTestFinished, test } from 'vitest';
import { send, watch } from '../api/http.ts';
import { Bed } from '../harness/bed.ts';
import { makeCertificates } from '../harness/certificates.ts';
import { PostgresProcess } from '../harness/postgres.ts';
import { nodeView, problem } from '../operations/setup.ts';
import { usePostgres } from './databases.ts';

const postgres = usePostgres();
const MOVE = { moves: [{ slots: '0-99', to: 'n2' }] };

async function start({ env, ...options } = {}) {
  const bed = await Bed.start({
    coordinators: 2,
    postgres,
    ...options,
    env: { SLOTWISE_HEALTH_INTERVAL_MS: '100', ...env },
  });
  onTestFinished(() => bed.stop());
  const cluster = await bed.cluster({ nodes: 2 });
  const leader = bed.standbys ? await bed.standbys.leader() : bed.coordinator;
  return {
    bed,
    cluster,
    name: cluster.name,
    leader,
    follower: bed.standbys?.coordinators.find((each) => each !== leader),
  };
}

function another(options) {
  const coordinator = new CoordinatorProcess(options);
  onTestFinished(() => coordinator.stop());
  return coordinator;
}

const termUsers = async ({ admin }) => (await admin.acl('USERS')).filter((user) => user.includes('-term-'));

test('on SIGTERM the lead is handed over without waiting for the lease, and clients change over', async () => {
  const { cluster, name, leader, follower } = await start({ env: { SLOTWISE_LEASE_MS: '86400000' } });
  const clients = await Promise.all(Array.from({ length: 6 }, () => cluster.connect()));
  const ioredis = new Redis({ Connector: connector(await cluster.access()) });
  onTestFinished(() => ioredis.disconnect());
  // The proxy has a second stream, for the token that it takes as a password.
  await Promise.all([ioredis.ping(), cluster.proxy()]);
  await leader.kill('SIGTERM');
  await cluster.migrate(MOVE);
  expect((await follower.api.listCoordinators({})).items).toEqual([{ url: follower.url, leader: true }]);
  await expect
    .poll(async () => (await send(follower, 'GET', '/metrics')).text)
    .toContain(`slotwise_watchers{cluster="${name}"} 9`);
  expect(await clients[0].set('a', 1)).toBe('OK');
});

test('a change sent to a follower while the leader is stopped is made once, and the leader wakes as a follower', async () => {
  const { cluster, name, leader, follower } = await start();
  const before = await termUsers(cluster.server('n1'));
  leader.signal('SIGSTOP');
  await follower.api.rotatePassword({ name, body: {} });
  leader.signal('SIGCONT');
  expect(await leader.api.getCredentials({ name })).toMatchObject({ passwordVersion: 2 });
  expect((await leader.api.listCoordinators({})).items).toContainEqual({ url: follower.url, leader: true });
  const after = await termUsers(cluster.server('n1'));
  expect([before.length, after.length, new Set([...before, ...after]).size]).toEqual([1, 1, 2]);
});

test.each([
  ['crashed', async () => (await postgres.kill(), () => postgres.start())],
  [
    'silent',
    ({ coordinators }) =>
      (
        (heals) => () =>
          heals.map((heal) => heal())
      )(coordinators.map(({ relay }) => relay.partition())),
  ],
])('while the database is %s, traffic and maps go on and changes are refused', async (_, takeAway) => {
  const { bed, cluster, name, leader, follower } = await start();
  const { token } = await cluster.access();
  const stream = watch({ url: follower.url, token }, name);
  await expect.poll(() => stream.maps.length).toBe(1);
  const bringBack = await takeAway(bed.standbys);
  try {
    const refuses = async (coordinator) => {
      await expect(coordinator.api.createToken({ body: { name: 'v', role: 'viewer' } })).rejects.toMatchObject(
        problem('database-unavailable', /database postgres:\/\/127\.0\.0\.1:\d+\/\w+ is unavailable/),
      );
      expect(await (await cluster.connect({ coordinator: coordinator.url })).set('a', 1)).toBe('OK');
      expect((await send(coordinator, 'GET', '/readyz')).status).toBe(503);
    };
    await Promise.all([leader, follower].map(refuses));
  } finally {
    await bringBack();
  }
  await expect.poll(() => bed.api.rotatePassword({ name, body: {} }).then(Boolean, String)).toBe(true);
  await expect.poll(() => stream.maps.at(-1).passwordVersion).toBeGreaterThan(1);
  expect(leader.output + follower.output).not.toContain(postgres.password);
});

test('a database that went back in time is found out by the nodes, and its terms are not used again', async () => {
  const own = await new PostgresProcess().start();
  onTestFinished(() => own.stop());
  const { bed, cluster, name } = await start({ postgres: own });
  const client = await cluster.connect();
  await client.set('{b}', 'kept');
  const goBack = await own.snapshot();
  const leader = await bed.standbys.leader();
  await leader.kill('SIGTERM');
  await cluster.migrate({ moves: [{ slots: String((await cluster.locate('{b}')).slot), to: 'n2' }] });
  await leader.start();
  const [lostTerm] = await termUsers(cluster.server('n1'));
  await goBack();

  await expect.poll(() => bed.api.getCluster({ name }).catch(String)).toMatchObject({ outdated: true });
  await expect(cluster.migrate(MOVE)).rejects.toMatchObject({ code: 'node-map-newer' });
  await bed.api.catchUp({ name, body: {} });
  const numberOf = (user) => Number(user.split('-').at(-2));
  await expect
    .poll(async () => (await termUsers(cluster.server('n1'))).map((user) => numberOf(user) > numberOf(lostTerm)))
    .toEqual([true]);
  await cluster.migrate(MOVE);
  expect(await client.get('{b}')).toBe('kept');
});

test('a backup moves a deployment from SQLite to PostgreSQL and back', async () => {
  const { bed, cluster, name, leader } = await start({ coordinators: 0 });
  const { token } = await cluster.access();
  await (await cluster.connect()).set('a', 'kept');
  let from = { process: leader, api: bed.api };
  for (const [index, env] of [{ SLOTWISE_DATABASE: postgres.urlOf(await postgres.createDatabase()) }, {}].entries()) {
    const body = await from.api.getBackup({});
    await from.process.kill('SIGTERM');
    const process = await another({ env }).start();
    const api = (cluster.api = createApiClient(process));
    expect((await api.restoreBackup({ body })).clusters).toMatchObject([{ outcome: 'restored' }]);
    await cluster.migrate({ moves: [{ slots: String(index), to: 'n2' }] });
    expect((await api.listMigrations({ name })).items).toHaveLength(index + 1);
    expect(await (await cluster.connect({ coordinator: process.url, token })).get('a')).toBe('kept');
    from = { process, api };
  }
});

test('a coordinator on a copy of the data folder of a running one says so, and leaves the nodes alone', async () => {
  const { cluster, leader } = await start({ coordinators: 0 });
  const copy = another({ token: leader.token });
  cpSync(leader.dir, copy.dir, { recursive: true });
  const before = await termUsers(cluster.server('n1'));
  const onCopy = Object.assign(Object.create(cluster), { api: createApiClient(await copy.start()) });
  const cause = /Another coordinator is running node n\d, with a database of its own/;
  await expect.poll(async () => (await nodeView(onCopy, 'n1')).error).toMatch(cause);
  const { reason } = await onCopy.waitFor(await onCopy.start(MOVE), (migration) => migration.reason);
  expect(reason).toMatch(cause);
  expect(await termUsers(cluster.server('n1'))).toEqual(before);
  await cluster.migrate(MOVE);
});

test('the database and the leader are reached over TLS, and only with a certificate that is trusted', async () => {
  const secure = await new PostgresProcess().start();
  onTestFinished(() => secure.stop());
  const { ca, cert, key } = makeCertificates(secure.dir);
  chmodSync(key, 0o600);
  secure.own('cert.key');
  secure.settings.push('ssl=on', `ssl_cert_file=${cert}`, `ssl_key_file=${key}`);
  await secure.restart();
  const url = `${secure.urlOf('postgres')}?sslmode=verify-full`;
  await expect(another({ env: { SLOTWISE_DATABASE: url } }).start()).rejects.toThrow(/is unavailable: .*certificate/);

  const args = ['--tls-cert', cert, '--tls-key', key, '--ca', ca];
  const options = { token: 'one-for-both', args, env: { SLOTWISE_DATABASE: `${url}&sslrootcert=${ca}` } };
  await another(options).start();
  const follower = await another(options).start();
  expect(await send(follower, 'GET', '/v1/clusters', { ca: readFileSync(ca) })).toMatchObject({ json: { items: [] } });
  const ours =
    "SELECT DISTINCT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name = 'slotwise'";
  expect(await secure.query('postgres', ours)).toEqual([{ ssl: true }]);
});

test.each([
  ['a wrong password', (url) => url.replace(postgres.password, 'hunter2'), /password authentication failed/],
  ['a password that is not encoded', (url) => url.replace(postgres.password, '12/hunter2'), /percent-encoded/],
  ['another kind of database', (url) => url.replace('postgres:', 'mysql:'), /must look like postgres:/],
])('%s stops the start with the reason, and without the password', async (_, spoil, reason) => {
  const coordinator = another({ env: { SLOTWISE_DATABASE: spoil(postgres.urlOf('postgres')) } });
  await expect(coordinator.start()).rejects.toThrow(reason);
  expect(coordinator.output).not.toMatch(new RegExp(`hunter2|${postgres.password}`));
});
