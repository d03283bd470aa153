import { afterAll, beforeAll, describe, test } from 'vitest';
import { fill, keysOn } from '../harness/keyspace.ts';
import { TESTER } from '../harness/users.ts';
import { until } from '../harness/until.ts';
import { mapNode, namesOn, staleConnection, startBed } from '../operations/setup.ts';
import { crawl } from './crawl.ts';
import { MOVERS } from './values.ts';

let bed;
beforeAll(async () => (bed = await startBed({ SLOTWISE_DOWN_AFTER_MS: '2000', SLOTWISE_FAILOVER_AFTER_MS: '1000' })));
afterAll(() => bed.stop());

/** With this limit a server stays full, whatever is deleted. */
const makeFull = (...servers) => Promise.all(servers.map(({ admin }) => admin.config('SET', 'maxmemory', 1)));
const namesOf = async (server) => (await keysOn(server)).map(String).sort();

describe.concurrent.for([
  { who: 'nobody', trustedUsers: [] },
  { who: 'a user', trustedUsers: [TESTER] },
])('where $who is trusted', ({ trustedUsers }) => {
  async function growing(mover) {
    const cluster = await bed.cluster({ nodes: 1, spares: 1, trustedUsers });
    const [source, target] = cluster.servers;
    const move = await crawl(cluster, { addNodes: [target.node], mover });
    return { cluster, source, target, ...move };
  }

  test.for(MOVERS)('the $mover relieves a full source', async ({ mover, asked }, { expect }) => {
    const { cluster, source, target, finish } = await growing(asked);
    await makeFull(source);
    const { state, reason, sources, report } = await finish();
    expect([state, reason, sources[0].mover, report.notCleanedUp]).toEqual(['completed', undefined, mover, undefined]);
    expect(report.actual.keys).toBe((await keysOn(target)).length);
    expect(await bed.api.checkCluster({ name: cluster.name })).toMatchObject({ keysScanned: 300, strays: 0 });
  });

  test.for([
    ['an abort', undefined, 'aborted'],
    ['a failure of the stream', undefined, 'failed'],
    ['a failure of the scan', 'scan', 'failed'],
  ])('%s takes the copies off a full target', async ([, mover, state], { expect }) => {
    const { cluster, source, target, migration, which, finish } = await growing(mover);
    await makeFull(source, target);
    await (state === 'aborted' ? bed.api.abortMigration(which) : finish());
    expect(await cluster.waitFor(migration)).toMatchObject({
      state,
      report: { stopped: { copiesDiscardedOn: ['n2'] } },
    });
    expect([(await keysOn(source)).length, await keysOn(target)]).toEqual([300, []]);
  });

  test('a repair deletes, holds and restores the strays of a full node', async ({ expect }) => {
    const cluster = await bed.cluster({ nodes: 2, trustedUsers });
    const [n1, n2] = cluster.servers;
    const [same, other, missing, stream] = await namesOn(cluster, 'n1', 4);
    const client = await cluster.connect();
    await client.mset(same, 'value', other, 'newer');
    const holder = await staleConnection(cluster, 'n2');
    await holder.mset(same, 'value', other, 'older', missing, 'only copy');
    await holder.xadd(stream, '1-1', 'field', 'value');
    await makeFull(n1, n2);
    const repair = (strays) => bed.api.repairCluster({ name: cluster.name, body: { strays } });

    expect(await repair()).toMatchObject({ deleted: 1, remaining: 3 });
    await expect(repair('restore-missing')).rejects.toThrow(/Node n1 .*OOM/);
    expect(await namesOf(n2)).toEqual([other, missing, stream].sort());
    await n1.admin.config('SET', 'maxmemory', 0);
    expect(await repair('restore-missing')).toMatchObject({ restored: 2, remaining: 1 });
    expect(await client.mget(other, missing)).toEqual(['newer', 'only copy']);

    // Giving the slot to the holder sets the last key aside, and then fails for want of room.
    const moves = [{ slots: String((await cluster.locate(other)).slot), to: 'n2' }];
    const migration = await cluster.start({ moves, accept: ['memory', 'kept-keys'] });
    expect((await cluster.waitFor(migration)).report.kept).toMatchObject([{ keys: [other], setAside: true }]);
    expect(await repair('delete')).toMatchObject({ deleted: 1, remaining: 0 });
  });

  test("a full cache node inherits a dead one's slots, and gives them back", async ({ expect }) => {
    const cluster = await bed.cluster({ nodes: 2, purpose: 'cache', trustedUsers });
    const [n1, n2] = cluster.servers;
    const [key] = await namesOn(cluster, 'n1', 1);
    const client = await cluster.connect();
    await (await staleConnection(cluster, 'n2')).set(key, 'stale');
    await makeFull(n2);
    await n1.kill();
    await until('the slots to be lent', async () => (await mapNode(cluster, 'n1')).slots === '');
    expect(await client.get(key)).toBeNull();

    await n2.admin.config('SET', 'maxmemory', 0);
    await fill(client, 100);
    await makeFull(n2);
    await n1.start();
    const failback = await until(
      'a failback',
      async () => (await bed.api.listMigrations({ name: cluster.name })).items[0],
    );
    const { state, report } = await cluster.waitFor(failback);
    expect([state, report.notCleanedUp]).toEqual(['completed', undefined]);
    expect(await bed.api.checkCluster({ name: cluster.name })).toMatchObject({ keysScanned: 100, strays: 0 });
  });
});
