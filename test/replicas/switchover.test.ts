import { Redis } from 'ioredis';
import { afterAll, afterEach, beforeAll, expect, test } from 'vitest';
import { slotwise } from '../cli/run.ts';
import { countUp } from '../harness/keyspace.ts';
import { mapNode, problem, startBed } from '../operations/setup.ts';
import { PATIENT } from '../sdk/support.ts';
import { clusterOf, QUICK_SYNC, replicatedServer, untilInSync } from './setup.ts';

let bed;
beforeAll(async () => (bed = await startBed({ SLOTWISE_DOWN_AFTER_MS: '5000' })));
afterEach(() => bed.clear());
afterAll(() => bed.stop());

const switchover = ({ name }, body = {}) => bed.api.switchover({ name, id: 'n1', body });

function plainClient({ url }, options = {}) {
  const redis = new Redis(url, { protocol: 2, retryStrategy: null, enableReadyCheck: false, ...options });
  bed.onStop(() => redis.disconnect());
  return redis.on('error', () => {});
}

const minimumOf = async ({ admin }) =>
  (await Promise.all(['to-write', 'max-lag'].map((name) => admin.config('GET', `min-replicas-${name}`)))).map((reply) =>
    Object.values(reply).at(-1),
  );

test('a plain client stops a switchover, and loses no acknowledged write if that is accepted', async () => {
  const n1 = await replicatedServer(bed, 'n1');
  const cluster = await clusterOf(bed, [n1]);
  const plain = plainClient(n1, { connectionName: 'legacy' });
  let acknowledged = 0;
  let isWriting = true;
  const write = () => plain.incr('count').then(() => acknowledged++, String);
  await write();
  const writing = (async () => {
    while (isWriting) await write();
  })();
  await expect(switchover(cluster)).rejects.toMatchObject(problem('check-failed', /legacy at .* READONLY/));
  await switchover(cluster, { accept: ['outside-clients'] });
  await expect.poll(() => n1.admin.info('replication')).toContain('role:slave');
  isWriting = false;
  await writing;
  await untilInSync(cluster, 'n1');
  expect(Number(await n1.replicas[0].admin.get('count'))).toBe(acknowledged);
  await expect(plain.incr('count')).rejects.toThrow(/READONLY/);
  expect(await minimumOf(n1)).toEqual(['0', '10']);
});

test('trusted users and other databases are named before a replica is added or promoted', async () => {
  const [n1, replica] = await Promise.all([bed.server('n1', QUICK_SYNC), bed.server('n1')]);
  const cluster = await clusterOf(bed, [n1], { trustedUsers: ['tester'] });
  const other = plainClient(n1, { db: 3 });
  await other.set('theirs', 1);
  const run = (line) => slotwise(bed.coordinator, `node ${line}`.replace('NODE', `${cluster.name} n1`).split(' '));
  const warnings = /Warning: Trusted users .*tester.* READONLY.*\nWarning: .* database 3.* READONLY/;
  expect(await run(`update NODE --replica ${replica.url}`)).toMatchObject({
    code: 0,
    err: expect.stringMatching(warnings),
  });
  await untilInSync(cluster, 'n1');
  expect(await run('switchover NODE')).toMatchObject({ code: 1, err: expect.stringMatching(/Failed: .*database 3/) });
  await other.quit();
  expect(await run('switchover NODE')).toMatchObject({ code: 0, err: expect.stringMatching(warnings) });
});

/** Begins a switchover that cannot end, since the replica gets no more writes. Resolves once the primary refuses them. */
async function stuckSwitchover(cluster, n1, replica) {
  await replica.admin.client('PAUSE', 60_000, 'WRITE');
  const outcome = switchover(cluster).catch((error) => error);
  await expect.poll(() => n1.admin.set('probe', 1).catch(String)).toMatch(/NOREPLICAS/);
  return { outcome };
}

test('a switchover that is called off leaves the primary as it was, and fails no call', async () => {
  const n1 = await replicatedServer(bed, 'n1');
  const cluster = await clusterOf(bed, [n1], { acknowledge: 'primary' });
  const counting = countUp(await cluster.connect(PATIENT), ['count'], 4);
  const { outcome } = await stuckSwitchover(cluster, n1, n1.replicas[0]);
  expect(await outcome).toMatchObject(problem('node-unreachable', /keeps its primary/));
  expect((await counting.stop()).errors).toEqual([]);
  expect([await minimumOf(n1), (await mapNode(cluster, 'n1')).port]).toEqual([['0', '10'], n1.port]);
});

test('the next coordinator lets a primary take writes again after a crash in a switchover', async () => {
  const n1 = await replicatedServer(bed, 'n1');
  const cluster = await clusterOf(bed, [n1], { acknowledge: 'primary' });
  await stuckSwitchover(cluster, n1, n1.replicas[0]);
  await bed.coordinator.kill();
  await n1.replicas[0].admin.client('UNPAUSE');
  await bed.coordinator.start();
  await expect.poll(() => minimumOf(n1)).toEqual(['0', '10']);
  expect(await (await cluster.connect(PATIENT)).set('key', 1)).toBe('OK');
});
