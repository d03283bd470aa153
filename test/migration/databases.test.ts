import { createKeyMapper, homeSlot } from '@slotwise/placement';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { Bed } from '../harness/bed.ts';
import { crawl } from './crawl.ts';
import { describeDatabases, differences, inDatabase, MOVERS, SEVERAL, UNLISTED } from './values.ts';

let bed;
beforeAll(async () => (bed = await Bed.start()));
afterAll(() => bed.stop());

const split = (settings = {}) => bed.cluster({ nodes: 1, spares: 1, keyMapping: SEVERAL, ...settings });
const moving = (slots, target, mover) => ({
  ...{ addNodes: [target.node], moves: [{ slots: `${slots}`, to: 'n2' }], mover },
  // The source has keys in an unlisted database, which the seal takes from whoever is not trusted.
  accept: ['outside-clients'],
});

/** Runs commands, SELECTs among them, as one transaction. */
async function run({ admin }, ...commands) {
  const multi = [...commands, 'SELECT 0'].reduce((all, command) => all.call(...command.split(' ')), admin.multi());
  for (const [error] of await multi.exec()) if (error) throw error;
}

/** The strings of one database, by name. */
const stringsIn = (server, db) =>
  inDatabase(server, db, async (admin) => {
    const names = (await admin.keys('*')).filter((name) => !/^(ballast:|slotwise:(?!held:))/.test(name));
    return Object.fromEntries(await Promise.all(names.map(async (name) => [name, await admin.get(name)])));
  });

const everywhere = (name) => [0, 1, 5, UNLISTED].flatMap((db) => [`SELECT ${db}`, `SET ${name} ${db}`]);

describe.concurrent.for(MOVERS)('the $mover', ({ mover, asked }) => {
  test('follows writes that span databases, and leaves an unlisted one alone', async ({ expect }) => {
    const cluster = await split();
    const [source, target] = cluster.servers;
    await run(source, ...['same', 'out', 'across', 'gone'].flatMap(everywhere), 'SELECT 3', 'SET in 3');
    const { finish } = await crawl(cluster, moving('0-16383', target, asked));

    await run(
      source,
      ...['INCR same', 'SELECT 1', 'INCRBY same 10', 'DEL gone', 'SELECT 5', 'PEXPIREAT same 4000000000000'],
      ...['DEL across', 'SELECT 1', 'MOVE across 5', 'COPY same copied DB 0', 'COPY same out DB 3 REPLACE'],
      ...['SELECT 3', 'DEL out', 'SET same theirs', 'MOVE in 1', 'COPY same borrowed DB 5', 'SELECT 5', 'MOVE out 3'],
      ...['XADD jobs 1-1 job 1', 'XGROUP CREATE jobs group 0', 'SELECT 0', 'RPUSH jobs 1', 'SELECT 4', 'FLUSHDB'],
    );
    await run(source, 'SELECT 5', 'XREADGROUP GROUP group worker STREAMS jobs >');
    const [expected, foreign] = [await describeDatabases([source]), await stringsIn(source, UNLISTED)];
    const { state, reason, sources, report } = await finish();

    expect([state, reason, sources[0].mover, report.kept]).toEqual(['completed', undefined, mover, []]);
    expect(differences(expected, await describeDatabases([target]))).toEqual([]);
    expect(await describeDatabases([source])).toEqual({});
    expect([await stringsIn(source, UNLISTED), await stringsIn(target, UNLISTED)]).toEqual([foreign, {}]);
  });

  test.for([
    ['FLUSHDB on the source', 'n1', ['SELECT 1', 'FLUSHDB'], undefined],
    ['FLUSHDB on the target', 'n2', ['SELECT 1', 'FLUSHDB'], '1'],
    ['SWAPDB with an unlisted database', 'n1', ['SWAPDB 1 3'], '3'],
  ])('begins again after %s', async ([, node, commands, expected], { expect }) => {
    const cluster = await split();
    const [source, target] = cluster.servers;
    await run(source, ...everywhere('same'));
    const { finish } = await crawl(cluster, moving('0-16383', target, asked));
    await run(cluster.server(node), ...commands);

    expect(await finish()).toMatchObject({ state: 'completed', reason: expect.stringContaining('flushed') });
    expect([(await stringsIn(target, 0)).same, (await stringsIn(target, 1)).same]).toEqual(['0', expected]);
  });

  test('moves a home alone, while the same name is written in the databases that stay', async ({ expect }) => {
    const cluster = await split();
    const [source, target] = cluster.servers;
    // A stream never counts as a duplicate, so one that seemed to be written after its move would be held.
    await run(source, ...everywhere('same'), 'SELECT 1', 'DEL same', 'XADD same 1-1 db 1');
    const home = await describeDatabases([source], [1]);
    const client = await cluster.connect();
    let [isMoving, writes] = [true, 0];
    const traffic = (async () => {
      while (isMoving) writes = await client.incr('same');
    })();
    const { report, reason } = await cluster
      .migrate(moving(homeSlot(1), target, asked))
      .finally(() => (isMoving = false));
    await traffic;

    expect([reason, report.actual.keys, report.kept]).toEqual([undefined, 1, []]);
    const both = async (db) => [await stringsIn(source, db), await stringsIn(target, db)];
    expect([await describeDatabases([source], [1]), await describeDatabases([target], [1])]).toEqual([{}, home]);
    expect(await both(0)).toEqual([{ same: `${writes}` }, {}]);
    expect(await both(5)).toEqual([{ same: '5' }, {}]);
  });
});

test.concurrent('where writes are tracked in clean-up, deleting a name does not hold its namesakes', async ({
  expect,
}) => {
  const cluster = await split({ trustedUsers: ['tester'] });
  const [source, target] = cluster.servers;
  await run(source, ...[0, 1, 5].flatMap((db) => [`SELECT ${db}`, `XADD jobs 1-1 db ${db}`]));
  const expected = await describeDatabases([source]);
  const { report } = await cluster.migrate(moving('0-16383', target, 'auto'));

  expect(report.kept).toEqual([]);
  expect([await describeDatabases([source]), await describeDatabases([target])]).toEqual([{}, expected]);
});

test.concurrent('an abort takes the copies out of every listed database, and no other', async ({ expect }) => {
  const cluster = await split();
  const [source, target] = cluster.servers;
  await run(source, ...everywhere('same'));
  const { migration, which } = await crawl(cluster, moving('0-16383', target, 'auto'));
  await run(target, ...everywhere('same'));
  await bed.api.abortMigration(which);

  expect(await cluster.waitFor(migration)).toMatchObject({ state: 'aborted' });
  expect(await describeDatabases([target])).toEqual({});
  expect([await stringsIn(source, 1), await stringsIn(target, UNLISTED)]).toEqual([{ same: '1' }, { same: '3' }]);
});

test('strays are found, set aside and repaired in their own database', async () => {
  const cluster = await split();
  const [n1, n2] = cluster.servers;
  await cluster.migrate(moving(createKeyMapper().slotOf('same'), n2, 'auto'));
  await run(n1, 'SELECT 1', 'SET same 1', 'SELECT 5', 'SET same other');
  await run(n2, ...everywhere('same'), 'SELECT 5', 'SET lost 5');
  const { name } = cluster;

  const { strays, nodes } = await bed.api.checkCluster({ name });
  expect([strays, nodes[1]]).toMatchObject([3, { identical: 1, different: 1, missing: 1 }]);
  expect(nodes[1].examples.sort()).toEqual(['lost in database 5', 'same in database 1', 'same in database 5']);
  expect(await bed.api.repairCluster({ name, body: { strays: 'restore-missing' } })).toEqual({
    ...{ deleted: 1, restored: 1, remaining: 1 },
    examples: ['same in database 5'],
  });
  expect(await stringsIn(n1, 5)).toEqual({ same: 'other', lost: '5' });

  await cluster.migrate({ moves: [{ slots: `${homeSlot(5)}`, to: 'n2' }], accept: ['kept-keys', 'outside-clients'] });
  expect(await stringsIn(n2, 5)).toEqual({ same: 'other', lost: '5', 'slotwise:held:same': '5' });
  expect(await bed.api.repairCluster({ name, body: { strays: 'delete' } })).toMatchObject({ deleted: 1, remaining: 0 });
  const left = await Promise.all([0, 1, 5, UNLISTED].map((db) => stringsIn(n2, db)));
  expect(left).toEqual([{ same: '0' }, {}, { same: 'other', lost: '5' }, { same: '3' }]);
});

test('a plan fails if its target lacks a listed database', async () => {
  const cluster = await bed.cluster({ nodes: 1, keyMapping: SEVERAL });
  const small = await bed.server('n2', { config: ['databases 4'] });
  await expect(cluster.start({ addNodes: [small.node] })).rejects.toThrow(/n2.*database 5/);
});
