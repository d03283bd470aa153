import { afterAll, beforeAll, describe, test } from 'vitest';
import { Bed } from '../harness/bed.ts';
import { fill } from '../harness/keyspace.ts';
import { REDIS_8 } from '../harness/newer-servers.ts';
import { until } from '../harness/until.ts';
import { crawl } from './crawl.ts';

let bed;
beforeAll(async () => (bed = await Bed.start()));
afterAll(() => bed.stop());

const setVector = (redis, key, ...values) => redis.call('VADD', key, 'VALUES', 2, ...values, 'element', 'NOQUANT');

describe.concurrent('a vector set', { skip: REDIS_8.missing }, () => {
  async function pair() {
    const cluster = await bed.cluster({ nodes: 1, spares: 1, redis: REDIS_8 });
    const [source, target] = cluster.servers;
    return { cluster, source, target, change: { addNodes: [target.node], removeNodes: ['n1'] } };
  }

  // The plan sees only the biggest keys, and the last two ways bring the value only after the snapshot.
  test.for(['the plan', 'the snapshot', 'VADD', 'RESTORE'])(
    'that shows in %s keeps a change that Redis does not replicate',
    async (way, { expect }) => {
      const { cluster, source, target, change } = await pair();
      const { admin } = source;
      await setVector(admin, 'vectors', 1, 0);
      const payload = await admin.dumpBuffer('vectors');
      if (way === 'the snapshot') await fill(admin, 20, { value: () => 'x'.repeat(5000) });
      else if (way !== 'the plan') await admin.del('vectors');
      if (way === 'the plan') expect((await cluster.plan(change)).movers).toMatchObject([{ mover: 'scan' }]);

      const { finish } = await crawl(cluster, change);
      if (way === 'VADD') await setVector(admin, 'vectors', 1, 0);
      if (way === 'RESTORE') await admin.restore('vectors', 0, payload);
      await setVector(admin, 'vectors', 0, 1);
      const { state, sources } = await finish();
      expect([state, await target.admin.call('VEMB', 'vectors', 'element')]).toEqual(['completed', ['0', '1']]);
      expect(sources).toMatchObject([{ mover: 'scan', moverReason: expect.stringContaining('module') }]);
    },
  );

  test('is compared by its vectors', async ({ expect }) => {
    const { cluster, source, target, change } = await pair();
    await setVector(source.admin, 'vectors', 1, 0);
    // The big key goes last, and holds the migration up once the vector set has been copied.
    await source.admin.setrange('big', 2_000_000, 'x');
    const migration = await cluster.start(change, { verify: 'full', maxBytesPerSecond: 5000 });
    await until('the copy', () => target.admin.exists('vectors'));
    await setVector(target.admin, 'vectors', 0, 1);
    await bed.api.throttleMigration({ name: cluster.name, id: migration.id, body: { maxBytesPerSecond: null } });
    expect(await cluster.waitFor(migration)).toMatchObject({
      state: 'failed',
      reason: expect.stringContaining('copy of vectors '),
    });
  });

  test('that its owner has too is deleted as a stray, and one that differs is held', async ({ expect }) => {
    const cluster = await bed.cluster({ nodes: 2, redis: REDIS_8 });
    for (const [at, { admin }] of cluster.servers.entries()) {
      await setVector(admin, 'same', 1, 2);
      await setVector(admin, 'other', 1, at);
    }
    expect(await bed.api.repairCluster({ name: cluster.name, body: {} })).toMatchObject({
      deleted: 1,
      examples: ['other'],
    });
  });
});
