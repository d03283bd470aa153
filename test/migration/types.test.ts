import { afterAll, beforeAll, expect, test } from 'vitest';
import { Bed } from '../harness/bed.ts';
import { BUILD, describeAll, describeDatabases, differences, inDatabase, MOVERS, SEVERAL, UNLISTED } from './values.ts';

let bed;
beforeAll(async () => (bed = await Bed.start()));
afterAll(() => bed.stop());

test.for(MOVERS)(
  'the $mover moves every type intact with its exact expiry, whole or in pieces, in each database',
  async ({ mover, asked }) => {
    const cluster = await bed.cluster({ nodes: 1, spares: 1, keyMapping: SEVERAL });
    const [source, target] = cluster.servers;
    for (const [size, tag] of [
      [12, 'small:'],
      [12, 'small-expiring:'],
      [12, 'small-distant:'],
      [12_000, 'big-expiring:'],
    ]) {
      await source.admin.eval(BUILD, 0, size, tag);
    }
    for (const key of await source.admin.keys('*-expiring:*')) await source.admin.pexpireat(key, 4_000_000_000_777);
    await inDatabase(source, 1, async (admin) => {
      await admin.eval(BUILD, 0, 12_000, 'big:');
      await admin.eval(BUILD, 0, 16, 'small:');
    });
    await inDatabase(source, 5, async (admin) => {
      await admin.eval(BUILD, 0, 20, 'small:');
      await admin.set('big:string', 'short', 'PXAT', 4_000_000_000_555);
    });
    await source.admin.set('round-expiry', 'value', 'PXAT', 4e12);
    for (const key of await source.admin.keys('*-distant:*')) await source.admin.pexpireat(key, '9223372036854775000');
    await source.admin.mset(
      '',
      'empty name',
      Buffer.from([0xff, 0, 0xfe, 10]),
      Buffer.from([0, 0x80]),
      'k'.repeat(70_000),
      '',
    );
    await source.admin.xgroup('CREATE', 'empty-stream', 'group', '$', 'MKSTREAM');
    const library = (answer) =>
      `#!lua name=library_code\nredis.register_function('answer', function() return ${answer} end)`;
    await source.admin.function('LOAD', library(42));
    // A node that was in the cluster before still has the libraries of that time.
    await target.admin.function('LOAD', library(41));
    for (const server of cluster.servers)
      await inDatabase(server, UNLISTED, (admin) => admin.set('small:string', server.id));
    const [before, foreign] = [await describeDatabases([source]), await describeDatabases(cluster.servers, [UNLISTED])];

    const { report, sources } = await cluster.migrate(
      { addNodes: [target.node], removeNodes: ['n1'], mover: asked, accept: ['outside-clients'] },
      { verify: 'full' },
    );

    expect(sources).toMatchObject([{ mover }]);
    expect(differences(before, await describeDatabases([target]))).toEqual([]);
    expect(await target.admin.info('commandstats')).toMatch(/cmdstat_zadd/);
    expect(await target.admin.fcall('answer', 0)).toBe(42);
    expect(await describeDatabases([source])).toEqual({});
    expect(await describeDatabases(cluster.servers, [UNLISTED])).toEqual(foreign);
    expect(report.actual.keys).toBe(Object.keys(before).length);
    expect(report.verified.keysStored).toBe(report.verified.keysRead);
    expect(report.verified.valuesCompared).toBeGreaterThanOrEqual(report.actual.keys);
  },
);

test.for(MOVERS)('the $mover moves stream entries of more fields than a script can pass on', async ({ asked }) => {
  const cluster = await bed.cluster({ nodes: 1, spares: 1 });
  const [source, target] = cluster.servers;
  for (const [index, count] of [3, 30_000, 4001, 2, 5000].entries()) {
    const fields = Array.from({ length: 2 * count }, (_, at) => `${index}:${at}:${'x'.repeat(10)}`);
    await source.admin.call('XADD', ['wide', `${index + 1}-0`, ...fields]);
  }
  const before = await describeAll(source);
  await cluster.migrate({ addNodes: [target.node], removeNodes: ['n1'], mover: asked, accept: ['outside-clients'] });
  expect(await describeAll(target)).toEqual(before);
});
