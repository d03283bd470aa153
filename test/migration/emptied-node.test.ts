import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { Bed } from '../harness/bed.ts';
import { fill, keysOn } from '../harness/keyspace.ts';
import { namesOn } from '../operations/setup.ts';
import { inDatabase } from './values.ts';

let bed;
beforeAll(async () => (bed = await Bed.start()));
afterAll(() => bed.stop());

const LEAVING = { removeNodes: ['n1'], accept: ['outside-clients'] };
const wasFlushed = async ({ admin }) => /cmdstat_flushdb:calls=[1-9]/.test(await admin.info('commandstats'));

describe('a node that gives up all its slots', () => {
  async function filled(settings) {
    const cluster = await bed.cluster({ nodes: 2, keyMapping: { type: 'crc16', spread: { 2: ['*'] } }, ...settings });
    await fill(await cluster.connect(), 500, { value: () => 'x'.repeat(300) });
    const [source, target] = cluster.servers;
    return { cluster, source, target };
  }

  test.for([
    ['at one stroke', [], true],
    ['by name if it has no FLUSHDB', ['rename-command FLUSHDB ""'], false],
  ])('is emptied %s, and keeps its map and its unlisted databases', async ([, config, flushes]) => {
    const { cluster, source, target } = await filled({ redis: { config } });
    const [own] = await namesOn(cluster, 'n1', 1);
    await inDatabase(source, 2, (admin) => admin.set(own, 'listed'));
    const moving = (await keysOn(source)).length + 1;
    await source.admin.multi().select(1).set('job', 'kept').select(0).exec();
    const { id } = await cluster.migrate(LEAVING);

    expect(await wasFlushed(source)).toBe(flushes);
    expect(await keysOn(source)).toEqual([]);
    expect(await source.admin.exists('slotwise:map', 'slotwise:released')).toBe(2);
    expect(await inDatabase(source, 2, (admin) => keysOn({ admin }))).toEqual([]);
    expect(await source.admin.info('keyspace')).toContain('db1:keys=1');
    expect(await keysOn(target)).toHaveLength(500);
    expect((await bed.api.getMigration({ name: cluster.name, id })).report.actual.keys).toBe(moving);
  });

  test.for([
    ['is not flushed if its snapshot has a key of another slot', 'before'],
    ['is not flushed if such a key is written later, in any listed database', 'after'],
    ['is flushed without such a key', 'never'],
  ])('%s', async ([, when]) => {
    const { cluster, source } = await filled({ purpose: 'cache' });
    const [stray] = await namesOn(cluster, 'n2', 1);
    if (when === 'before') await source.admin.set(stray, 'only copy');
    const migration = await cluster.start(LEAVING, { maxBytesPerSecond: 100 });
    await cluster.waitFor(migration, ({ keysCopied }) => keysCopied > 0);
    if (when === 'after') await inDatabase(source, 2, (admin) => admin.set(stray, 'only copy'));
    await bed.api.throttleMigration({ name: cluster.name, id: migration.id, body: { maxBytesPerSecond: null } });

    expect(await cluster.waitFor(migration)).toMatchObject({ state: 'completed' });
    expect(await wasFlushed(source)).toBe(when === 'never');
  });
});
