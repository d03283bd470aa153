// What the seal would cut off or leave locked, and what Slotwise says of that first.
import { execFile } from 'node:child_process';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { Redis } from 'ioredis';
import { afterAll, beforeAll, test } from 'vitest';
import { slotwise } from '../cli/run.ts';
import { until } from '../harness/until.ts';
import { clusterOf, replicatedServer } from '../replicas/setup.ts';
import { finding, nodeView, problem, relayedServer, startBed, viewOf } from './setup.ts';

let bed;
beforeAll(async () => (bed = await startBed()));
afterAll(() => bed.stop());

const run = promisify(execFile);

/** One call on a connection of its own, as a shell script makes it. Gives what was printed. */
async function call({ port, password }, command, user = 'default') {
  const signIn = password ? ['--no-auth-warning', '--user', user, '--pass', password] : [];
  const { stdout, stderr } = await run('redis-cli', ['-h', '127.0.0.1', '-p', port, ...signIn, ...command.split(' ')]);
  return (stderr + stdout).trim();
}

/** Repeats `visit` until the function that it gives is called. */
function repeat(visit) {
  let isOn = true;
  const ended = (async () => {
    for (; isOn; await sleep(50)) await visit();
  })();
  const stop = () => ((isOn = false), ended);
  bed.onStop(stop);
  return stop;
}

function connectAs(username, { port, password }) {
  const redis = new Redis({ host: '127.0.0.1', port, username, password, retryStrategy: null });
  bed.onStop(() => redis.disconnect());
  return redis.on('error', () => {});
}

const addUser = ({ admin, password }, name) => admin.acl('SETUSER', name, 'on', `>${password}`, '~*', '&*', '+@all');
const single = (settings) => bed.cluster({ nodes: 1, spares: 1, trustedUsers: [], ...settings });
const split = (cluster, accept) => ({ addNodes: [cluster.server('n2').node], accept });
const concerns = ({ checks }) => checks.filter(({ name, verdict }) => name === 'outside-clients' && verdict !== 'pass');
/** A loop is now and then caught with its connection open, which does not count here. */
const untilLoopIsSeen = (verdict, check) =>
  until(`a loop to be noticed with ${verdict}`, async () =>
    concerns(await check()).find((each) => each.verdict === verdict && each.message.includes('for each call')),
  );
const thrice = async (visit) => [await visit(), await visit(), await visit()];

test.concurrent.for([
  ['a password', {}, /was refused get/],
  ['no password', { password: '' }, /was refused get/],
  ['an AOF', { config: ['appendonly yes'] }, /could not sign in|was refused get/],
])('on a server with %s, a plan notices a shell loop, and the doctor names it', async ([, redis, says], { expect }) => {
  const cluster = await single({ redis });
  const n1 = cluster.server('n1');
  const client = await cluster.connect();
  const stopClient = repeat(() => client.incr('ours'));
  const stop = repeat(() => call(n1, 'GET key'));
  await untilLoopIsSeen('fail', () => cluster.plan(split(cluster)));
  await stop();
  await cluster.migrate(split(cluster, ['outside-clients']));
  await stopClient();
  // The coordinator has signed in anew, which on a server with an AOF is refused at first too.
  await n1.admin.acl('LOG', 'RESET');
  await bed.api.updateNode({ name: cluster.name, id: 'n1', body: { url: `${n1.url}/0` } });
  expect(await finding(cluster, 'refused-client')).toBeUndefined();

  await call(n1, 'GET key');
  expect((await finding(cluster, 'refused-client')).evidence).toMatch(says);
});

test.concurrent("Slotwise's own connections and health checks stop no plan, which says that it seals", async ({
  expect,
}) => {
  const cluster = await single();
  const n1 = cluster.server('n1');
  const useOnce = async () => {
    const client = await cluster.connect();
    await Promise.all([client.set('key', 1), client.blpop('none', 0.001)]);
    client.disconnect();
  };
  await thrice(useOnce);
  await thrice(() => bed.api.checkCluster({ name: cluster.name }));
  const plan = await cluster.plan(split(cluster));
  expect([concerns(plan), plan.seals]).toEqual([[], true]);

  await thrice(() => Promise.all([call(n1, 'PING'), call(n1, 'INFO'), useOnce()]));
  const { out, err, code } = await slotwise(bed.coordinator, [
    'node',
    'add',
    cluster.name,
    `n2=${cluster.server('n2').url}`,
    '--yes',
  ]);
  expect([code, out + err]).toEqual([0, expect.stringContaining('This migration seals the servers')]);
  expect((await cluster.plan({ weights: { n1: 2 } })).seals).toBeUndefined();
});

test.concurrent('a loop that may be a trusted user only warns, and stops a change that takes the trust', async ({
  expect,
}) => {
  const n1 = await bed.server('n1');
  const n2 = await bed.server('n2');
  await addUser(n1, 'cron');
  const cluster = await clusterOf(bed, [n1], { trustedUsers: ['cron'] });
  const { name } = cluster;
  const stop = repeat(() => call(n1, 'GET key', 'cron'));
  await untilLoopIsSeen('warn', () => cluster.plan({ addNodes: [n2.node] }));
  expect(concerns(await cluster.plan({ addNodes: [n2.node] })).filter(({ verdict }) => verdict === 'fail')).toEqual([]);
  await cluster.migrate({ addNodes: [n2.node] });
  await untilLoopIsSeen('fail', () => bed.api.checkUpdate({ name, body: { trustedUsers: [] } }));
  await stop();
});

test.concurrent('taking trust from a connected user, on a primary or a replica, needs accepting', async ({
  expect,
}) => {
  const [n1, n2] = await Promise.all([replicatedServer(bed, 'n1'), bed.server('n2')]);
  const [replica] = n1.replicas;
  await Promise.all([addUser(n2, 'app'), addUser(replica, 'reports')]);
  const cluster = await clusterOf(bed, [n1, n2], { trustedUsers: ['app', 'reports', 'idle'] });
  const { name } = cluster;
  const cli = (args, input) => slotwise(bed.coordinator, args, { input });
  const [app, reports] = [connectAs('app', n2), connectAs('reports', replica)];
  await Promise.all([app.get('key'), reports.get('key')]);
  const trust = (...trustedUsers) => bed.api.updateCluster({ name, body: { trustedUsers } });
  expect((await trust('app', 'reports')).checks).toBeUndefined();
  await expect(trust('app')).rejects.toMatchObject(problem('check-failed', /n1's replica .*user reports/));

  const file = (await cli(['export', name])).out.replace(/trustedUsers:(\n +- .*)+/, 'trustedUsers: [reports]');
  const applied = await cli(['apply', '-', '--yes'], file);
  expect([applied.code, applied.out + applied.err]).toEqual([1, expect.stringContaining('user app, last ran get')]);
  expect((await viewOf(cluster)).trustedUsers).toEqual(['app', 'reports']);
  const accepted = await cli(['cluster', 'update', name, '--trusted-users', 'none', '--accept', 'outside-clients']);
  expect([accepted.code, accepted.err]).toEqual([0, expect.stringContaining('Accepted: ')]);
  await until('the user to be sealed', () => app.get('key').catch((error) => error.message.includes('NOPERM')));
});

test.concurrent('a switchover notices a script that starts a client library for each call', async ({ expect }) => {
  const n1 = await replicatedServer(bed, 'n1');
  const { name } = await clusterOf(bed, [n1], { trustedUsers: [] });
  const stop = repeat(async () => {
    const redis = connectAs('default', n1);
    await redis.set('key', 'value');
    redis.disconnect();
  });
  const { message } = await untilLoopIsSeen('fail', () => bed.api.checkSwitchover({ name, id: 'n1', body: {} }));
  await stop();
  expect(message).toContain('READONLY');
});

test.concurrent('whatever leaves a server sealed says so, with commands that open it', async ({ expect }) => {
  const aof = { config: ['appendonly yes', 'repl-diskless-sync-delay 0'] };
  const [n1, n2, replica] = await Promise.all([
    replicatedServer(bed, 'n1', 1, aof),
    relayedServer(bed, 'n2', aof),
    relayedServer(bed, 'n1', aof),
  ]);
  n1.node.replicas.push({ url: replica.node.url });
  const cluster = await clusterOf(bed, [n1, n2], { trustedUsers: [] });
  const { name } = cluster;
  for (const server of [...n1.replicas, replica])
    await until('a replica to be sealed', async () => /NOPERM|WRONGPASS/.test(await call(server, 'GET key')));
  const expectOpenedBy = async (server, text) => {
    const user = /prompt, as (\S+):/.exec(text)?.[1];
    expect(await call(server, 'GET key')).toMatch(/NOPERM|WRONGPASS/);
    for (const [command] of text.matchAll(/ACL (SETUSER|DELUSER) .*/g)) await call(server, command, user);
    expect(await call(server, 'GET key')).toBe('');
  };

  const removed = await bed.api.updateNode({ name, id: 'n1', body: { replicas: [{ url: replica.node.url }] } });
  expect(removed.checks).toMatchObject([{ name: 'stays-sealed', message: expect.stringContaining('ACL DELUSER') }]);
  n2.cutOff();
  await until('n2 to be down', async () => (await nodeView(cluster, 'n2')).status === 'down');
  const dropped = await bed.api.dropNode({ name, id: 'n2', body: { acceptLossOf: 'n2' } });
  await expectOpenedBy(n2, dropped.checks[0].message);

  replica.cutOff();
  const refused = await slotwise(bed.coordinator, ['cluster', 'delete', name, '--yes']);
  expect([refused.code, refused.err]).toEqual([1, expect.stringMatching(/would stay sealed.*--skip-unreachable/s)]);
  const deleted = await slotwise(bed.coordinator, ['cluster', 'delete', name, '--yes', '--skip-unreachable']);
  await expectOpenedBy(replica, deleted.out);
});
