import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Redis } from 'ioredis';
import { afterAll, afterEach, beforeAll, describe, expect, test } from 'vitest';
import { slotwise } from '../cli/run.ts';
import { fill, keysOn } from '../harness/keyspace.ts';
import { ALL_SERVERS, REDIS_8, VALKEY_9 } from '../harness/newer-servers.ts';
import { OWN_USERS, TESTER } from '../harness/users.ts';
import {
  checks,
  enabledUsers,
  finding,
  findings,
  namesOn,
  relayedServer,
  startBed,
  untilArmed,
  viewOf,
} from './setup.ts';

let bed;
beforeAll(async () => (bed = await startBed()));
afterEach(() => bed.clear());
afterAll(() => bed.stop());

const [INSTALLED] = ALL_SERVERS;
const AOF = ['appendonly yes', 'appendfsync always'];

/** A client that knows nothing of Slotwise, and does not reconnect. */
function plain({ port, password }, options = {}) {
  const redis = new Redis({
    host: '127.0.0.1',
    port,
    password,
    protocol: 2,
    retryStrategy: null,
    enableReadyCheck: false,
    ...options,
  });
  bed.onStop(() => redis.disconnect());
  return redis.on('error', () => {});
}

/** What a new plain connection gets for one command: its reply, or its error's text. */
async function attempt(server, command, options) {
  const redis = plain(server, { password: undefined });
  try {
    await redis.auth(options?.username ?? 'default', server.password);
    if (options?.db) await redis.select(options.db);
    return await redis.call(...command.split(' '));
  } catch (error) {
    return error.message;
  } finally {
    redis.disconnect();
  }
}

const single = (redis, settings) => bed.cluster({ nodes: 1, spares: 1, redis, ...settings });
const split = (cluster, accept) => ({ addNodes: [cluster.server('n2').node], accept });
const aclOf = async ({ admin }) =>
  (await admin.acl('LIST')).filter((line) => !/^user slotwise-[0-9a-f]{12}/.test(line));
const failures = (plan) =>
  plan.checks
    .filter(({ name, verdict }) => name === 'outside-clients' && verdict === 'fail')
    .map(({ message }) => message)
    .join('\n');
const trust = (cluster, ...users) => bed.api.updateCluster({ name: cluster.name, body: { trustedUsers: users } });
const blockedClients = async ({ admin }) => Number(/blocked_clients:(\d+)/.exec(await admin.info('clients'))[1]);

describe.for(ALL_SERVERS)('on $name', (redis) => {
  const it = test.skipIf(redis.missing);

  it('the plan names outside clients, and once that is accepted they get errors while monitoring goes on', async () => {
    const cluster = await single(redis);
    const n1 = cluster.server('n1');
    await n1.admin.acl('SETUSER', 'job', 'on', `>${n1.password}`, '+ping', '(~key:* +get +eval)');
    await fill(n1.admin, 100);
    const monitor = plain(n1, { connectionName: 'exporter' });
    await monitor.info();
    expect(failures(await cluster.plan(split(cluster)))).toBe('');

    const [reader, scripter, subscriber, queue] = [{}, { username: 'job' }, {}, {}].map((as) => plain(n1, as));
    await Promise.all([reader.get('key:1'), scripter.eval('return 1', 0), subscriber.subscribe('news')]);
    const popped = queue.blpop('jobs', 0).catch((error) => error.message);
    await expect.poll(() => blockedClients(n1)).toBe(1);
    const said = failures(await cluster.plan(split(cluster)));
    expect(said).toContain(`127.0.0.1:${reader.stream.localPort} (user default, last ran get)`);
    for (const words of ['user job, last ran eval', 'last ran subscribe', 'last ran blpop'])
      expect(said).toContain(words);
    expect(said).not.toMatch(/exporter|slotwise-/);
    expect(await viewOf(cluster)).toMatchObject({ sealed: false });

    await cluster.migrate(split(cluster, ['outside-clients']));
    expect(await viewOf(cluster)).toMatchObject({ sealed: true, trustedUsers: [] });
    expect(await popped).toMatch(/UNBLOCKED/);
    await expect.poll(() => subscriber.status).toBe('end');
    await expect(reader.get('key:1')).rejects.toThrow('NOPERM');
    await expect(scripter.get('key:1')).rejects.toThrow('NOPERM');
    for (const server of cluster.servers) {
      for (const command of ['SET a b', 'EXISTS key:1', 'PUBLISH news x'])
        expect(await attempt(server, command)).toMatch('NOPERM');
    }
    expect(await monitor.info()).toContain('used_memory');
    expect(await monitor.config('GET', 'maxmemory')).toEqual(['maxmemory', '0']);
    expect((await monitor.scan(0, 'COUNT', 1000))[1].length).toBeGreaterThan(10);
    expect((await finding(cluster, 'refused-client')).evidence).toContain('user job');
    expect(await (await cluster.connect()).get('key:1')).toBe('value 1');
    expect(failures(await cluster.plan({ weights: { n1: 2 } }))).toBe('');
  });

  it('a restart is sealed again, and deleting the cluster restores every user, in the saved configuration too', async () => {
    const config = ['user app on nopass ~app:* %R~b(x) &news +@read (~x* &y +set)'];
    const servers = await Promise.all(['n1', 'n2'].map((id) => bed.server(id, { ...redis, config })));
    const before = await Promise.all(servers.map(aclOf));
    const name = `restored-${servers[0].port}`;
    expect(await bed.api.createCluster({ body: { name, nodes: servers.map(({ node }) => node) } })).toMatchObject({
      sealed: true,
    });
    await servers[0].admin.config('REWRITE');
    await Promise.all(servers.map((server) => server.restart()));
    const cluster = { map: () => bed.api.getMap({ name }) };
    for (const server of servers) {
      await untilArmed(cluster, server.id, server);
      expect(await attempt(server, 'GET app:1')).toMatch('NOPERM');
      expect(await attempt(server, 'SET x1 v', { username: 'app' })).toMatch('NOPERM');
    }

    await servers[0].admin.config('REWRITE');
    expect(await bed.api.deleteCluster({ name, query: {} })).toEqual({ skipped: [] });
    // Redis adds this flag by itself to a user that it reads from a file.
    const comparable = (lists) => JSON.stringify(lists).replaceAll(' sanitize-payload', '');
    expect(comparable(await Promise.all(servers.map(aclOf)))).toBe(comparable(before));
    await servers[0].restart();
    expect(comparable(await servers[0].admin.acl('LIST'))).toBe(comparable(before[0]));
  });

  it.for(['from the start', 'later'])(
    'a saved seal costs no transaction at a restart, with an AOF turned on %s',
    async (when) => {
      const cluster = await single({ ...redis, config: when === 'later' ? [] : AOF });
      const n1 = cluster.server('n1');
      await cluster.migrate(split(cluster));
      await n1.admin.config('REWRITE');
      if (when === 'later') {
        await n1.admin.config('SET', 'appendfsync', 'always', 'appendonly', 'yes');
        await n1.admin.config('REWRITE');
        await expect
          .poll(() => n1.admin.info('persistence'))
          .toMatch(/aof_rewrite_in_progress:0\s+aof_rewrite_scheduled:0/);
        await checks(cluster, 'n1', 3);
      }
      const client = await cluster.connect();
      const [tag] = await namesOn(cluster, 'n1', 1);
      const keys = ['a', 'b', 'c', 'd'].map((key) => `{${tag}}${key}`);
      await client.multi().set(keys[0], 1).set(keys[1], 2).exec();
      await client.eval("redis.call('SET', KEYS[1], 3) redis.call('SET', KEYS[2], 4)", 2, keys[2], keys[3]);
      await n1.restart();
      await untilArmed(cluster, 'n1');
      expect(await n1.admin.mget(keys)).toEqual(['1', '2', '3', '4']);
      expect(await attempt(n1, `GET ${keys[0]}`)).toMatch(/NOPERM|WRONGPASS/);

      await n1.admin.config('REWRITE');
      await bed.api.deleteCluster({ name: cluster.name, query: {} });
      await n1.restart();
      expect(await attempt(n1, `GET ${keys[0]}`)).toBe('1');
      expect(await n1.admin.acl('USERS')).toEqual(OWN_USERS);
    },
  );

  it('a removed node stays sealed, can join again, and opens with the commands in the report', async () => {
    const cluster = await bed.cluster({ nodes: 2, redis });
    const n2 = cluster.server('n2');
    await cluster.migrate({ removeNodes: ['n2'] });
    await cluster.migrate({ addNodes: [n2.node] });
    const { report } = await cluster.migrate({ removeNodes: ['n2'] });
    await bed.api.deleteCluster({ name: cluster.name, query: {} });
    expect(await attempt(n2, 'SET a b')).toMatch('NOPERM');
    expect(report.stillSealed).toMatchObject([{ node: 'n2' }]);
    for (const command of report.stillSealed[0].commands) await attempt(n2, command);
    expect(await attempt(n2, 'SET a b')).toBe('OK');
  });

  it('ACL LOAD brings back neither plain access nor former data and worker users', async () => {
    const config = ({ dir }) => (
      writeFileSync(join(dir, 'users.acl'), 'user default on >pw ~* &* +@all\n'),
      ['aclfile users.acl']
    );
    const cluster = await single({ ...redis, password: 'pw', config });
    const n1 = cluster.server('n1');
    const { clusterId, nodes } = await cluster.map();
    await n1.admin.acl('SAVE');
    await cluster.migrate(split(cluster));
    const file = join(n1.dir, 'users.acl');
    const worker = `slotwise-${clusterId}-worker-0123456789ab`;
    writeFileSync(file, `${readFileSync(file)}user ${worker} on >pw ~* &* +@all\n`);
    await attempt(n1, 'ACL LOAD');
    await expect
      .poll(() => enabledUsers(n1))
      .toEqual([expect.stringContaining('-data-'), expect.stringContaining('-observer')]);
    await expect.poll(() => enabledUsers(n1)).not.toContain(nodes[0].user);
    await expect.poll(() => attempt(n1, 'GET a')).toMatch('NOPERM');
  });
});

test.for([INSTALLED, REDIS_8])(
  'with an AOF on $name, the plan names what needs a user, and the operator gets one',
  async (redis, { skip }) => {
    skip(redis.missing);
    const cluster = await single({ ...redis, config: [...AOF, 'repl-diskless-sync-delay 0'] });
    const n1 = cluster.server('n1');
    skip(/valkey_version/.test(await n1.admin.info('server')));
    const replica = await bed.server('replica', {
      ...redis,
      config: [`replicaof 127.0.0.1 ${n1.port}`, `masterauth ${n1.password}`, 'masteruser default'],
    });
    await expect.poll(() => replica.admin.info('replication')).toContain('master_link_status:up');
    const monitor = plain(n1, { connectionName: 'exporter' });
    await monitor.info();
    const said = failures(await cluster.plan(split(cluster)));
    expect(said).toMatch(/a replica.*masteruser/);
    expect(said).toMatch(/exporter.*slotwise-operator/);

    await cluster.migrate(split(cluster, ['outside-clients', 'durability']));
    await expect.poll(() => monitor.status).toBe('end');
    const operator = { username: 'slotwise-operator' };
    expect(await attempt(n1, 'INFO', operator)).toContain('used_memory');
    expect(await attempt(n1, 'GET a', operator)).toMatch('NOPERM');
    expect(await finding(cluster, 'default-user-off')).toMatchObject({ severity: 'critical', node: 'n1' });

    await n1.admin.acl('SETUSER', 'default', '>second');
    await expect.poll(() => attempt({ ...n1, password: 'second' }, 'PING', operator)).toBe('PONG');
    await trust(cluster, 'default');
    await expect.poll(() => attempt(n1, 'GET a')).toBe(null);
  },
);

test('a replica that signs in as a sealed user connects again and keeps up', async () => {
  const cluster = await bed.cluster({ nodes: 2, redis: { config: ['repl-diskless-sync-delay 0'] } });
  const n1 = cluster.server('n1');
  const replica = await bed.server('replica', {
    config: [`replicaof 127.0.0.1 ${n1.port}`, `masterauth ${n1.password}`, 'masteruser default'],
  });
  await fill(await cluster.connect(), 50);
  await expect.poll(async () => (await keysOn(replica)).length).toBe((await keysOn(n1)).length);
  expect(await attempt(n1, 'PUBLISH __sentinel__:hello x')).toBe(0);
  expect((await findings(cluster)).filter(({ code }) => /client|seal/.test(code))).toEqual([]);
});

test.skipIf(REDIS_8.missing)(
  'on Redis, keys in another database fail the check until their user is trusted',
  async () => {
    const cluster = await single(REDIS_8);
    const n1 = cluster.server('n1');
    await n1.admin.acl('SETUSER', 'reports', 'on', `>${n1.password}`, '~*', '+@all');
    const reports = plain(n1, { username: 'reports', db: 3 });
    await reports.set('kept', 'here');
    const said = failures(await cluster.plan(split(cluster)));
    expect(said).toContain('user reports, database 3, last ran set');
    expect(said).toContain('1 in database 3');
    await trust(cluster, 'reports');
    await cluster.migrate(split(cluster));
    expect(await reports.get('kept')).toBe('here');
    expect(await finding(cluster, 'bypassing-client')).toBeUndefined();
  },
);

test.skipIf(VALKEY_9.missing)(
  'on Valkey 9, only the databases that are not listed stay open to their clients',
  async () => {
    const cluster = await single(
      { ...VALKEY_9, config: ['databases 20'] },
      { keyMapping: { type: 'crc16', spread: { 3: [] } } },
    );
    const n1 = cluster.server('n1');
    const before = await aclOf(n1);
    const [listed, other] = [3, 19].map((db) => plain(n1, { db }));
    await other.set('kept', 'here');
    const popped = listed.blpop('jobs', 0).catch((error) => error.message);
    await expect.poll(() => blockedClients(n1)).toBe(1);
    const said = failures(await cluster.plan(split(cluster)));
    expect(said).toContain('database 3, last ran blpop');
    expect(said).not.toContain('database 19');
    await cluster.migrate(split(cluster, ['outside-clients']));
    expect(await popped).toMatch(/UNBLOCKED/);
    expect(await other.get('kept')).toBe('here');
    await expect(other.move('kept', 0)).rejects.toThrow('NOPERM');
    for (const db of [0, 3]) expect(await attempt(n1, 'SET a b', { db })).toMatch('NOPERM');

    // Of two nodes, the first has the homes of databases 3 and 19.
    const list = (spread, accept) =>
      bed.api.updateCluster({ name: cluster.name, body: { keyMapping: { type: 'crc16', spread }, accept } });
    listed.disconnect();
    await other.get('kept');
    await expect(list({ 19: [] })).rejects.toThrow(/database 19, last ran get/);
    await list({ 19: [] }, ['outside-clients']);
    await expect.poll(() => other.get('kept').catch(String)).toMatch('NOPERM');
    await expect.poll(() => attempt(n1, 'SET a b', { db: 3 })).toBe('OK');
    await bed.api.deleteCluster({ name: cluster.name, query: {} });
    expect(await aclOf(n1)).toEqual(before);
  },
);

test('a client that appears between the plan and its start fails the migration, and nothing is sealed', async () => {
  const cluster = await single();
  const plan = await cluster.plan(split(cluster));
  const late = plain(cluster.server('n1'));
  await late.set('a', 'b');
  const migration = await cluster.waitFor(
    await bed.api.startMigration({ name: cluster.name, body: { planId: plan.id } }),
  );
  expect(migration).toMatchObject({ state: 'failed', reason: expect.stringContaining('last ran set') });
  expect(await late.get('a')).toBe('b');
});

test.skipIf(REDIS_8.missing)(
  'a seal that is due is a critical finding, and is made by a plan that accepts the check',
  async () => {
    const servers = await Promise.all(['n1', 'n2'].map((id) => bed.server(id, REDIS_8)));
    const [n1] = servers;
    await attempt(n1, 'SET kept here', { db: 1 });
    const view = await bed.api.createCluster({ body: { name: 'due', nodes: servers.map(({ node }) => node) } });
    const cluster = { api: bed.api, name: 'due' };
    expect(view.sealed).toBe(false);
    expect(await finding(cluster, 'not-sealed')).toMatchObject({ severity: 'critical' });
    expect((await finding(cluster, 'seal-waiting')).evidence).toContain('1 in database 1');
    const command = /slotwise (migrate .*)/.exec((await finding(cluster, 'not-sealed')).remedy)[1];
    expect(await slotwise(bed.coordinator, [...command.split(' '), '--yes'])).toMatchObject({ code: 0 });
    await expect.poll(() => attempt(n1, 'GET a')).toMatch('NOPERM');
    expect(await finding(cluster, 'not-sealed')).toBeUndefined();
  },
);

test('trusted users are set on the command line and in the cluster file, and the doctor watches them', async () => {
  const [n1, n2] = await Promise.all(['n1', 'n2'].map((id) => bed.server(id)));
  const run = async (args, input) => {
    const result = await slotwise(bed.coordinator, args, { input });
    expect(result).toMatchObject({ code: 0 });
    return result.out + result.err;
  };
  const made = await run([
    'cluster',
    'create',
    'cli',
    `n1=${n1.url}`,
    `n2=${n2.url}`,
    '--trusted-users',
    'tester, default',
  ]);
  expect(made).toContain('Sealed against clients that bypass Slotwise. Trusted users: tester, default.');
  await plain(n1).get('a');
  expect((await finding({ api: bed.api, name: 'cli' }, 'bypassing-client')).evidence).toContain('user default');

  const file = await run(['export', 'cli']);
  expect(await run(['apply', '-'], file)).toContain('Nothing to change');
  await run(['cluster', 'update', 'cli', '--trusted-users', 'none', '--accept', 'outside-clients']);
  await expect.poll(() => attempt(n1, 'GET a')).toMatch('NOPERM');
  const typed = file.replace(/trustedUsers:(\n +- .*)+/, 'trusted_users: default, 007');
  expect(await run(['apply', '-', '--yes'], typed)).toContain('~ trustedUsers none → 007, default');
  await expect.poll(() => attempt(n1, 'GET a')).toBe(null);
});

test.skipIf(REDIS_8.missing)(
  'a server with an AOF and no password is sealed, found again after a restart, and opened',
  async () => {
    const cluster = await bed.cluster({ nodes: 2, redis: { ...REDIS_8, password: '', config: AOF } });
    const n2 = cluster.server('n2');
    await expect(plain(n2).get('a')).rejects.toThrow('NOAUTH');
    await n2.admin.config('REWRITE');
    await n2.restart();
    await untilArmed(cluster, 'n2');
    const { report } = await cluster.migrate({ removeNodes: ['n2'] });
    const [{ signInAs, commands }] = report.stillSealed;
    for (const command of commands) await attempt(n2, command, { username: signInAs });
    expect(await plain(n2).get('a')).toBe(null);
    expect(await n2.admin.acl('USERS')).not.toContain(signInAs);
  },
);

test.skipIf(REDIS_8.missing)('with an AOF, the plan names a Sentinel that signs in as default', async () => {
  const cluster = await single({ ...REDIS_8, config: AOF });
  const { port, password } = cluster.server('n1');
  const config = [`sentinel monitor watched 127.0.0.1 ${port} 1`, `sentinel auth-pass watched ${password}`];
  await bed.server('sentinel', { ...REDIS_8, args: ['--sentinel'], config });
  await expect.poll(async () => failures(await cluster.plan(split(cluster)))).toMatch(/a sentinel.*auth-user/);
});

test('a promoted replica is sealed, and deleting the cluster also opens the former primary', async () => {
  const redis = { password: 'pw', config: ['masterauth pw', 'repl-diskless-sync-delay 0'] };
  const cluster = await bed.cluster({ nodes: 2, spares: 1, redis });
  const [n1, , successor] = cluster.servers;
  await successor.admin.replicaof('127.0.0.1', n1.port);
  await expect.poll(() => successor.admin.info('replication')).toContain('master_link_status:up');
  await successor.admin.replicaof('NO', 'ONE');
  await bed.api.updateNode({ name: cluster.name, id: 'n1', body: { url: successor.url, acceptDataOf: 'n1' } });
  await untilArmed(cluster, 'n1', successor);
  for (const server of [n1, successor]) expect(await attempt(server, 'GET a')).toMatch('NOPERM');
  await bed.api.deleteCluster({ name: cluster.name, query: {} });
  for (const server of [n1, successor]) expect(await attempt(server, 'GET a')).toBe(null);
});

test('with an AOF, the seal spares a connection that signs in as another user just after it was listed', async () => {
  const [n1, n2] = await Promise.all([relayedServer(bed, 'n1', { config: AOF }), bed.server('n2', { config: AOF })]);
  const newcomer = plain({ port: n1.port }, { disableClientInfo: true });
  await expect(newcomer.ping()).rejects.toThrow(/NOAUTH/);
  let signedIn;
  n1.relay.inspect = (chunk, _, link) => {
    if (chunk.includes('\r\nKILL\r\n')) link.hold('request', (signedIn ??= newcomer.auth(TESTER, n1.password)));
  };
  await bed.api.createCluster({ body: { name: 'signing-in', nodes: [n1.node, n2.node] } });
  await expect.poll(() => signedIn).toBe('OK');
  await expect.poll(() => n1.admin.info('commandstats')).toContain('client|kill');
  expect(await newcomer.ping()).toBe('PONG');
});
