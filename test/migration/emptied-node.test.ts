import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { Bed } from '../harness/bed.ts';
import { fill, keysOn } from '../harness/keyspace.ts';
import { namesOn } from '../operations/setup.ts';

let bed;
beforeAll(async () => (bed = await Bed.start()));
afterAll(() => bed.stop());

const LEAVING = { removeNodes: ['n1'], accept: ['outside-clients'] };
const wasFlushed = async ({ admin }) => /cmdstat_flushdb:calls=1/.test(await admin.info('commandstats'));

describe('a node that gives up all its slots', () => {
  async function filled(settings) {
    const cluster = await bed.cluster({ nodes: 2, ...settings });
    await fill(await cluster.connect(), 500, { value: () => 'x'.repeat(300) });
    const [source, target] = cluster.servers;
    return { cluster, source, target };
  }

  test.for([
    ['at one stroke', [], true],
    ['by name if it has no FLUSHDB', ['rename-command FLUSHDB ""'], false],
  ])('is emptied %s, and keeps its map and its other databases', async ([, config, flushes]) => {
    const { cluster, source, target } = await filled({ redis: { config } });
    const moving = (await keysOn(source)).length;
    await source.admin.multi().select(1).set('job', 'kept').select(0).exec();
    const { id } = await cluster.migrate(LEAVING);

    expect(await wasFlushed(source)).toBe(flushes);
    expect((await source.admin.keys('*')).sort()).toEqual(['slotwise:map', 'slotwise:released']);
    expect(await source.admin.info('keyspace')).toContain('db1:keys=1');
    expect(await keysOn(target)).toHaveLength(500);
    expect((await bed.api.getMigration({ name: cluster.name, id })).report.actual.keys).toBe(moving);
  });

  test.for([
    ['is not flushed if its snapshot has a key of another slot', 'before'],
    ['is not flushed if such a key is written later', 'after'],
    ['is flushed without such a key', 'never'],
  ])('%s', async ([, when]) => {
    const { cluster, source } = await filled({ purpose: 'cache' });
    const [stray] = await namesOn(cluster, 'n2', 1);
    if (when === 'before') await source.admin.set(stray, 'only copy');
    const migration = await cluster.start(LEAVING, { maxBytesPerSecond: 100 });
    await cluster.waitFor(migration, ({ keysCopied }) => keysCopied > 0);
    if (when === 'after') await source.admin.set(stray, 'only copy');
    await bed.api.throttleMigration({ name: cluster.name, id: migration.id, body: { maxBytesPerSecond: null } });

    expect(await cluster.waitFor(migration)).toMatchObject({ state: 'completed' });
    expect(await wasFlushed(source)).toBe(when === 'never');
  });
});
