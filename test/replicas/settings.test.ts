import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { slotwise } from '../cli/run.ts';
import { TestCluster } from '../harness/bed.ts';
import { makeCertificates } from '../harness/certificates.ts';
import { countUp, fill } from '../harness/keyspace.ts';
import { ALL_SERVERS, REDIS_8, VALKEY_9 } from '../harness/newer-servers.ts';
import { OWN_USERS } from '../harness/users.ts';
import { finding, findings, nodeView, problem, startBed } from '../operations/setup.ts';
import { PATIENT } from '../sdk/support.ts';
import { clusterOf, QUICK_SYNC, replicatedServer, untilInSync, untilPrimary } from './setup.ts';

let bed;
beforeAll(async () => (bed = await startBed({ SLOTWISE_HEALTH_INTERVAL_MS: '150', SLOTWISE_DOWN_AFTER_MS: '2000' })));
afterAll(() => bed.stop());

const serverWith = (id, config = [], options = {}) =>
  bed.server(id, { ...options, config: [...QUICK_SYNC.config, ...config] });
const isLinked = async (server) => /master_link_status:up/.test(await server.admin.info('replication'));
const run = (line) => slotwise(bed.coordinator, line.split(' '));

/** Each check as `verdict name`. */
const verdicts = ({ checks = [] }) =>
  checks.filter(({ verdict }) => verdict !== 'pass').map(({ verdict, name }) => `${verdict} ${name}`);

const check = ({ name }, ...servers) =>
  bed.api.checkReplicas({ name, id: 'n1', body: { replicas: servers.map(({ url }) => ({ url })) } }).then(verdicts);

/** The primary's settings, the replica's, and what the checks say of them in a store. */
const CASES = [
  ['', '', []],
  ['', 'replica-priority 0', ['fail replica-priority']],
  ['', 'replica-read-only no', ['fail writable-replica']],
  ['replica-read-only no', '', ['fail writable-replica']],
  ['min-replicas-to-write 1', 'min-replicas-to-write 1', ['fail min-replicas', 'fail min-replicas']],
  ['', 'min-replicas-to-write 1 min-replicas-max-lag 0', []],
  ['', 'maxmemory 50mb maxmemory-policy allkeys-lru', ['fail memory', 'fail eviction']],
  ['maxmemory 60mb', 'maxmemory 50mb', ['fail memory']],
  ['maxmemory 50mb', 'maxmemory 60mb', []],
  ['maxmemory 50mb', 'maxmemory 50mb replica-ignore-maxmemory no', ['fail eviction']],
  ['', 'replica-ignore-maxmemory no', []],
  ['', 'proto-max-bulk-len 1mb client-query-buffer-limit 1mb', ['fail limits', 'fail limits']],
  ['', 'maxmemory-clients 10mb', ['fail limits']],
  ['notify-keyspace-events Ex', '', ['fail keyspace-events']],
  ['notify-keyspace-events Ex', 'notify-keyspace-events AE', []],
  ['appendonly yes', '', ['warn durability']],
];

/** Sets directives for as long as `work` takes. */
async function withConfig({ admin }, settings, work) {
  if (!settings) return work();
  const words = settings.split(' ');
  const before = await admin.config('GET', ...words.filter((_, at) => at % 2 === 0));
  await admin.config('SET', ...words);
  return work().finally(() => admin.config('SET', ...(Array.isArray(before) ? before : Object.entries(before).flat())));
}

describe.for(ALL_SERVERS)('on $name', ({ missing, executable }) => {
  test.skipIf(missing).concurrent('each setting that would do harm fails its check', async ({ expect }) => {
    const [n1, replica, odd] = await Promise.all([
      serverWith('n1', [], { executable }),
      serverWith('n1', [], { executable }),
      serverWith('n1', ['databases 2', 'rename-command FLUSHDB wipe'], { executable }),
    ]);
    const cluster = await clusterOf(bed, [n1]);
    for (const [ofPrimary, ofReplica, expected] of CASES) {
      const found = await withConfig(n1, ofPrimary, () =>
        withConfig(replica, ofReplica, () => check(cluster, replica)),
      );
      expect([ofPrimary, ofReplica, found]).toEqual([ofPrimary, ofReplica, expected]);
    }
    expect(await check(cluster, odd)).toEqual(['fail commands', 'fail databases']);
  });

  test.skipIf(missing)('unusual settings that pass lose nothing in a switchover or a failover', async () => {
    const config = [
      ...[
        'replica-announced no',
        'replica-announce-ip 127.0.0.2',
        'repl-diskless-sync no',
        'repl-diskless-load swapdb',
      ],
      ...['repl-backlog-size 16kb', 'repl-backlog-ttl 1', 'repl-timeout 5', 'repl-disable-tcp-nodelay yes'],
      ...['client-output-buffer-limit replica 256kb 0 0', 'propagation-error-behavior panic', 'replica-lazy-flush yes'],
      'replica-serve-stale-data no',
      ...(executable === VALKEY_9.executable ? ['dual-channel-replication-enabled yes'] : []),
      ...['rdb-del-sync-files yes', 'rdbchecksum no', 'rdbcompression no', 'sanitize-dump-payload yes', 'timeout 5'],
      ...['rename-command FLUSHALL ""', 'rename-command KEYS ""', 'rename-command SLAVEOF ""', 'databases 1'],
    ];
    const n1 = await replicatedServer(bed, 'n1', 1, {
      executable,
      config: ({ port }) => [...config, `replica-announce-port ${port + 1}`],
    });
    const cluster = await clusterOf(bed, [n1]);
    const client = await cluster.connect(PATIENT);
    await fill(client, 100);
    const counting = countUp(client, ['count'], 1);
    expect(verdicts(await bed.api.switchover({ name: cluster.name, id: 'n1', body: {} }))).toEqual([]);
    await untilInSync(cluster, 'n1');
    const { totals, errors } = await counting.stop();
    await n1.replicas[0].kill();
    await untilPrimary(cluster, 'n1', n1);
    expect([errors, Number(await client.get('count')), await client.get('key:99')]).toEqual([
      [],
      totals[0],
      'value 99',
    ]);
  });
});

test
  .skipIf(REDIS_8.missing || VALKEY_9.missing)
  .concurrent('a replica must be able to load what its primary sends', async ({ expect }) => {
    const versions = [{}, REDIS_8, VALKEY_9];
    const [primaries, replicas] = await Promise.all(
      [0, 1].map(() => Promise.all(versions.map(({ executable }) => serverWith('n1', [], { executable })))),
    );
    const found = [];
    for (const primary of primaries.slice(1)) {
      const cluster = await clusterOf(bed, [primary]);
      for (const replica of replicas) found.push((await check(cluster, replica)).includes('fail version'));
    }
    expect(found).toEqual([true, false, true, true, true, false]);
    expect(await check(await clusterOf(bed, [primaries[0]]), replicas[2])).toEqual(['warn version']);
  });

test.concurrent('a missing module, and TLS on one side only, fail their checks', async ({ expect }) => {
  const module = join(bed.coordinator.dir, 'module.so');
  execFileSync('cc', ['-shared', '-fPIC', '-o', module, join(import.meta.dirname, '../sdk/first-key-module.c')]);
  const { ca, cert, key } = makeCertificates(bed.coordinator.dir);
  const [n1, replica, withoutPsync] = await Promise.all([
    serverWith('n1', [`loadmodule ${module}`]),
    serverWith('n1', ['tls-replication yes', `tls-cert-file ${cert}`, `tls-key-file ${key}`, `tls-ca-cert-file ${ca}`]),
    serverWith('n1', ['rename-command PSYNC ""']),
  ]);
  const cluster = await clusterOf(bed, [n1]);
  expect(await check(cluster, replica)).toEqual(['fail tls', 'fail modules']);
  await expect(check(cluster, withoutPsync)).rejects.toMatchObject(problem('node-unsupported', /need PSYNC/));
});

test.concurrent('a login that may not read settings is checked all the same, and no user is left', async ({
  expect,
}) => {
  const user = 'user limited on >secret ~* &* +@all -config';
  const [n1, replica] = await Promise.all([serverWith('n1'), serverWith('n1', [user, 'replica-serve-stale-data no'])]);
  const cluster = await clusterOf(bed, [n1]);
  expect(await check(cluster, { url: `redis://limited:secret@127.0.0.1:${replica.port}` })).toEqual([
    'fail stale-data',
  ]);
  expect((await replica.admin.acl('USERS')).sort()).toEqual([...OWN_USERS, 'limited'].sort());
  expect(await check(cluster, replica)).toEqual([]);
});

test('every way in refuses a failed check until it is accepted', async () => {
  const small = ['maxmemory 50mb'];
  const [n1, r1, n2, r2, r3, other] = await Promise.all(
    [[], small, [], small, small, ['replica-read-only no']].map((config) => serverWith('n1', config)),
  );
  const cluster = new TestCluster(bed, 'ways', []);
  const refusedThenAccepted = async (line, name = 'memory') => {
    const refused = await run(line);
    expect([line, refused.code, refused.out + refused.err]).toEqual([
      line,
      1,
      expect.stringContaining(`--accept ${name}`),
    ]);
    const accepted = await run(`${line} --accept ${name}`);
    expect([line, accepted.code, accepted.out + accepted.err]).toEqual([
      line,
      0,
      expect.stringContaining('Accepted: '),
    ]);
  };
  const body = { name: 'ways', nodes: [{ ...n1.node, replicas: [{ url: r1.url }] }] };
  const refusal = await bed.api.createCluster({ body }).catch((error) => error);
  expect([refusal.code, verdicts(refusal)]).toEqual(['check-failed', ['fail memory']]);
  expect((await n1.admin.acl('USERS')).sort()).toEqual(OWN_USERS);

  await refusedThenAccepted(`cluster create ways n1=${n1.url} --replica ${r1.url} --no-trial --trusted-users tester`);
  await refusedThenAccepted(`spare add ways n2=${n2.url} --replica ${r2.url}`);
  await refusedThenAccepted('migrate ways --add-spare n2 --yes');
  await refusedThenAccepted(`node update ways n1 --replica ${r1.url} --replica ${r3.url}`);
  await untilInSync(cluster, 'n1');
  await refusedThenAccepted(`node switchover ways n1 --to ${r1.url}`);
  await refusedThenAccepted(
    `node update ways n2 --address ${other.url} --accept-data-of n2`,
    'writable-replica,memory',
  );
  const { items } = await bed.api.listAudit({ query: { cluster: 'ways' } });
  expect(items.find(({ action }) => action === 'switchover').detail).toContain('accept=["memory"]');
});

test.concurrent('a cluster file is refused until its failed checks are accepted', async ({ expect }) => {
  const [n1, r1, r2] = await Promise.all(
    [[], ['databases 1'], ['databases 1']].map((config) => serverWith('n1', config)),
  );
  for (const replicas of [[r1], [r1, r2]]) {
    const node = { id: 'n1', url: n1.url, replicas: replicas.map(({ url }) => url) };
    writeFileSync(join(bed.coordinator.dir, 'odd.json'), JSON.stringify({ name: 'odd', trial: false, nodes: [node] }));
    const { code, out, err } = await run('apply odd.json --yes');
    expect([code, out + err]).toEqual([1, expect.stringContaining('--accept databases')]);
    expect(await run('apply odd.json --yes --accept databases')).toMatchObject({ code: 0 });
    expect((await nodeView(new TestCluster(bed, 'odd', []), 'n1')).replicas).toHaveLength(replicas.length);
  }
});

test('a server that starts as a replica is refused, and once accepted is reported even as the primary', async () => {
  const n1 = await serverWith('n1', [], { password: 'shared' });
  const replica = await serverWith('n1', ['masterauth shared'], {
    args: ['--replicaof', '127.0.0.1', String(n1.port)],
  });
  await expect.poll(() => isLinked(replica)).toBe(true);
  n1.node.replicas = [{ url: replica.url }];
  await expect(clusterOf(bed, [n1])).rejects.toMatchObject(problem('check-failed', /accept: starts-as-replica$/));
  const cluster = await clusterOf(bed, [n1], { accept: ['starts-as-replica'] });
  expect(verdicts(await bed.api.switchover({ name: cluster.name, id: 'n1', body: {} }))).toEqual([
    'warn starts-as-replica',
  ]);
  await untilInSync(cluster, 'n1');
  const reported = (await findings(cluster)).filter(({ code }) => code === 'starts-as-replica');
  expect(reported.map(({ title }) => title)).toEqual([expect.stringContaining(`:${replica.port} `)]);
});

test.concurrent('a new node with an AOF is not held up by the replica that it names', async ({ expect }) => {
  const aof = ['appendonly yes'];
  const [n1, n2, named, foreign] = await Promise.all(['n1', 'n2', 'n2', 'n2'].map((id) => serverWith(id, aof)));
  const follow = async (server) => {
    await server.admin.config('SET', 'masterauth', n2.password);
    await server.admin.replicaof('127.0.0.1', n2.port);
    await expect.poll(() => isLinked(server)).toBe(true);
  };
  await Promise.all([named, foreign].map(follow));
  const cluster = await clusterOf(bed, [n1]);
  const change = { addNodes: [{ ...n2.node, replicas: [{ url: named.url }] }] };
  const { message } = (await cluster.plan(change)).checks.find(({ verdict }) => verdict === 'fail');
  expect(message.match(/\(user default, a replica\)/g)).toHaveLength(1);

  await foreign.kill();
  await expect.poll(() => n2.admin.info('replication')).toContain('connected_slaves:1');
  await cluster.migrate(change);
  await untilInSync(cluster, 'n2');
  expect(await finding(cluster, 'starts-as-replica')).toBeUndefined();
});

test.concurrent('a plan fails on a renamed command that the move or its clients need', async ({ expect }) => {
  const renamed = (...commands) => commands.map((command) => `rename-command ${command} ""`);
  const [n1, n2] = await Promise.all([
    serverWith('n1', renamed('UNLINK', 'SPOP', 'BGSAVE')),
    serverWith('n2', ['save 3600 1', ...renamed('INCR', 'SPOP', 'BGSAVE', 'FLUSHALL')]),
  ]);
  const { checks } = await (await clusterOf(bed, [n1])).plan({ addNodes: [n2.node] });
  expect(checks.filter(({ verdict }) => verdict === 'fail').map(({ message }) => message.split(',')[0])).toEqual([
    'Node n1 lacks UNLINK',
    'Node n2 lacks BGSAVE',
    'Node n2 lacks INCR',
  ]);
});
