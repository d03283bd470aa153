// Faults in the coordinator's own recovery: each test replays one race or omission.
import { execFileSync } from 'node:child_process';
import { findProgram } from '@slotwise/cli/sandbox';
import { test as base } from 'vitest';
import { TestCluster } from '../harness/bed.ts';
import { fill } from '../harness/keyspace.ts';
import { checks, enabledUsers, finding, mapNode, namesOn, nodeView, relayedServer, startBed } from './setup.ts';

const test = base.extend({
  // oxlint-disable-next-line no-empty-pattern
  async bed({}, use) {
    const bed = await startBed({ SLOTWISE_FAILOVER_AFTER_MS: '500' });
    await use(bed);
    await bed.stop();
  },
});

async function relayedCluster(bed, size, settings) {
  const servers = await Promise.all(Array.from({ length: size }, (_, index) => relayedServer(bed, `n${index + 1}`)));
  await bed.api.createCluster({ body: { name: 'relayed', nodes: servers.map(({ node }) => node), ...settings } });
  return new TestCluster(bed, 'relayed', servers);
}

/** Holds back one direction of the first connection on which a request matches. `caught` resolves then. */
function holdAt({ relay }, pattern, direction) {
  const hold = {};
  const released = new Promise((resolve) => (hold.release = resolve));
  hold.caught = new Promise((resolve) => {
    relay.inspect = (chunk, way, link) => {
      if (way !== 'request' || !pattern.test(chunk.toString('latin1'))) return;
      relay.inspect = undefined;
      resolve(void link.hold(direction, released));
    };
  });
  return hold;
}

const slotsOf = async (cluster, id) => (await mapNode(cluster, id)).slots;

test.concurrent('a server that is out of reach as it leaves is shut later, even after a crash', async ({
  bed,
  expect,
}) => {
  const cluster = await relayedCluster(bed, 2);
  const n2 = cluster.server('n2');
  // The first map that lacks the node is the one that releases it.
  n2.relay.inspect = (chunk, way) => {
    if (way === 'request' && /"storedOn":"n2"(?![^]*"id":"n2")[^]*"frozen"/.test(chunk.toString())) n2.cutOff();
  };
  await cluster.migrate({ removeNodes: ['n2'] });
  n2.relay.inspect = undefined;
  expect((await enabledUsers(n2)).join()).toMatch(/-data-/);

  await bed.coordinator.restart();
  n2.heal();
  await expect.poll(() => enabledUsers(n2), { timeout: 20_000 }).toEqual([expect.stringMatching(/observer$/)]);
});

test.concurrent('a node that was a replica between two checks is not taken to have its keys', async ({
  bed,
  expect,
}) => {
  const cluster = await relayedCluster(bed, 1, { purpose: 'cache' });
  const other = await bed.server('other', { config: ['repl-diskless-sync-delay 0'] });
  const [n1, client] = [cluster.server('n1'), await cluster.connect()];
  await other.admin.set('key', 'foreign');
  await client.set('key', 'ours');
  await checks(cluster, 'n1', 2);
  const { user } = await mapNode(cluster, 'n1');

  n1.cutOff();
  await n1.admin.config('SET', 'masterauth', other.password);
  await n1.admin.replicaof('127.0.0.1', other.port);
  await expect.poll(() => n1.admin.get('key').catch(() => {})).toBe('foreign');
  await n1.admin.replicaof('NO', 'ONE');
  n1.heal();
  await expect.poll(async () => (await mapNode(cluster, 'n1')).user, { timeout: 20_000 }).not.toBe(user);
  expect(await client.get('key')).toBeNull();
});

test.concurrent('a node that cannot take its lent slots back does not hold up another', async ({ bed, expect }) => {
  const cluster = await bed.cluster({ nodes: 4, purpose: 'cache' });
  const [first, second] = cluster.servers;
  const own = await slotsOf(cluster, 'n1');
  await second.admin.config('SET', 'maxmemory', '3mb');
  await second.admin.config('REWRITE');
  await Promise.all([first.kill(), second.kill()]);
  await expect.poll(async () => (await slotsOf(cluster, 'n1')) + (await slotsOf(cluster, 'n2'))).toBe('');
  await fill(await cluster.connect(), 1500, { value: () => 'x'.repeat(10_000) });

  await second.start();
  await expect.poll(async () => (await finding(cluster, 'recovery-waiting'))?.evidence).toMatch(/bound to fail/);
  await first.start();
  await expect.poll(() => slotsOf(cluster, 'n1'), { timeout: 40_000 }).toBe(own);
});

test.concurrent('a failback that was aborted is not tried again after a restart', async ({ bed, expect }) => {
  const cluster = await relayedCluster(bed, 2, { purpose: 'cache' });
  const [n1, n2] = cluster.servers;
  await n1.kill();
  await expect.poll(() => slotsOf(cluster, 'n1')).toBe('');
  const hold = holdAt(n2, /-worker-/, 'reply');
  await n1.start();
  await hold.caught;
  const migrations = async () => (await bed.api.listMigrations({ name: cluster.name })).items;
  await bed.api.abortMigration({ name: cluster.name, id: (await migrations())[0].id });

  await bed.coordinator.restart();
  hold.release();
  await expect.poll(async () => (await nodeView(cluster, 'n1')).lentSlots).toBeUndefined();
  expect((await migrations()).map(({ state }) => state)).toEqual(['aborted']);
  expect(await slotsOf(cluster, 'n1')).toBe('');
});

test.concurrent('a spare that is added while the coordinator catches up is kept', async ({ bed, expect }) => {
  const cluster = await relayedCluster(bed, 1);
  const { name } = cluster;
  const [n1, spare] = [cluster.server('n1'), await bed.server('spare')];
  const map = await n1.admin.get('slotwise:map');
  await n1.admin.set('slotwise:map', map.replace(/"version":\d+/, '"version":50'));
  await expect.poll(async () => (await bed.api.getCluster({ name })).outdated).toBe(true);

  // The node's map is read after the record, and before the commit.
  const hold = holdAt(n1, /\r\nGET\r\n/i, 'reply');
  const catchingUp = bed.api.catchUp({ name, body: {} });
  await hold.caught;
  await bed.api.addSpare({ name, body: spare.node });
  hold.release();
  expect((await catchingUp).spares).toMatchObject([{ id: 'spare' }]);
});

test.concurrent('a node update does not make a migration wait as if for a Sentinel', async ({ bed, expect }) => {
  const cluster = await bed.cluster({ nodes: 2 });
  await bed.api.updateNode({ name: cluster.name, id: 'n1', body: { url: cluster.server('n1').url } });
  const plan = await cluster.plan({ weights: { n1: 2 } });
  await cluster.server('n2').kill();
  const migration = await bed.api.startMigration({ name: cluster.name, body: { planId: plan.id } });
  expect((await cluster.waitFor(migration)).state).toBe('failed');
  // The waits between attempts double from 250 ms to 4 s, and end once they add up to 20 s.
  expect(bed.coordinator.output.match(/An attempt failed/g)).toHaveLength(10);
});

test.skipIf(!findProgram('prlimit'))(
  'a coordinator that cannot thaw as it starts still serves',
  async ({ bed, expect }) => {
    const cluster = await relayedCluster(bed, 2);
    const [key] = await namesOn(cluster, 'n2', 1);
    const hold = holdAt(cluster.server('n1'), /-data-\S+\r\n\$5\r\nreset\r/, 'request');
    await cluster.start({ weights: { n1: 0 } }, { maxFreezeMs: 60_000 });
    await hold.caught;
    await bed.coordinator.kill();
    hold.release();

    // It waits for the nodes' maps before its first write, which leaves time to take its disk away.
    const survey = holdAt(cluster.server('n2'), /GETRANGE/, 'reply');
    const starting = bed.coordinator.start();
    await survey.caught;
    const limit = (size) => execFileSync('prlimit', ['--pid', String(bed.coordinator.pid), `--fsize=${size}:`]);
    limit(0);
    survey.release();
    await starting;
    expect((await cluster.map()).frozen).not.toBe('');
    expect((await cluster.locate(key)).node).toBe('n2');
    limit('unlimited');
    await expect.poll(() => slotsOf(cluster, 'n1')).toBe('');
  },
);
