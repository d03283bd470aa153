import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { Bed, TestCluster } from '../harness/bed.ts';
import { fill } from '../harness/keyspace.ts';
import { slotwise } from './run.ts';

let bed;
const run = (line, options) => slotwise(bed.coordinator, line.split(' '), options);
const pathOf = (file) => join(bed.coordinator.dir, file);

function apply(text, flags = '--yes', options) {
  writeFileSync(pathOf('cluster.yaml'), text);
  return run(`apply cluster.yaml ${flags}`.trim(), options);
}

const done = (pattern) => ({ code: 0, out: expect.stringMatching(pattern) });

/** Applies the file, and then again, which must do nothing. */
async function converge(name, text, shown) {
  expect(await apply(text)).toMatchObject(done(shown));
  const state = async () => [
    (await bed.api.getMap({ name })).version,
    (await bed.api.listMigrations({ name })).items.length,
  ];
  const before = await state();
  expect(await apply(text, '')).toMatchObject(done(/Nothing to change/));
  expect(await state()).toEqual(before);
}

beforeAll(async () => (bed = await Bed.start({ env: { SLOTWISE_NODE_OPS: 'hunter2' } })));
afterAll(() => bed.stop());

test('a file makes a cluster and reshapes it, keeping every key, and a second run changes nothing', async () => {
  const servers = await Promise.all([bed.server('a', { password: 'p@ss:w/rd %' }), bed.server('b'), bed.server('c')]);
  const [a, b, c] = servers.map(({ id, url }) => `  - id: ${id}\n    url: ${url}\n`);
  const cluster = new TestCluster(bed, 'shop', servers);
  await converge(
    'shop',
    `name: shop\nnodes:\n${a}${b}    slots: 0 - 9, 512\n`,
    /\+ cluster shop[^]*with 11 pinned slots/,
  );
  const redis = await cluster.connect();
  const keys = Array.from({ length: 500 }, (_, i) => `key:${i}`);
  await redis.mset(keys.flatMap((key) => [key, key]));

  const reshaped = `name: shop\nstrategy: Ring\nnodes:\n${a}    weight: 2\n${c}`;
  const { version } = await cluster.map();
  expect(await apply(reshaped, '--dry-run')).toMatchObject({ code: 3, out: expect.stringContaining('It moves') });
  expect(await apply(reshaped, '', { input: 'n\n' })).toMatchObject({ code: 1 });
  expect((await cluster.map()).version).toBe(version);

  await converge('shop', reshaped, /\+ node c .*\n- node b .*\n~ node a: weight 1 → 2\n~ strategy slots → ring/);
  expect(await redis.mget(keys)).toEqual(keys);
});

test('an export holds no password, applies as no change, and takes edits', async () => {
  const settings = {
    strategy: {
      type: 'range',
      ranges: [
        { to: 640, node: 'n1' },
        { from: 640, node: 'n2' },
      ],
    },
  };
  const { name, servers } = await bed.cluster({ nodes: 2, keyMapping: { type: 'numeric', width: 64 }, ...settings });
  await run(`export ${name} out.json --slots`);
  expect(JSON.parse(readFileSync(pathOf('out.json'), 'utf8')).nodes[0]).toMatchObject({ id: 'n1', slots: '0-9' });
  expect(await run('apply out.json')).toMatchObject(done(/Nothing to change/));
  expect(await run(`export ${name} out.json`)).toMatchObject({ code: 2, err: expect.stringContaining('--force') });

  const { out } = await run(`export ${name}`);
  for (const { password } of servers) expect(out + readFileSync(pathOf('out.json'))).not.toContain(password);
  await converge(name, out.replace(/\b640\b/g, '1280'), /~ strategy[^]*Moved 10 slots/);
  expect(await apply(out.replace('width: 64', 'width: 32'))).toMatchObject({
    code: 2,
    err: expect.stringMatching(/cluster\.yaml, line \d+: keyMapping is fixed/),
  });
});

test('databases are made, located and changed by commands and by the file, before and after a split', async () => {
  const [a, b] = await Promise.all([bed.server('a'), bed.server('b')]);
  const cluster = new TestCluster(bed, 'app', [a, b]);
  const spread = async () => (await cluster.map()).keyMapping.spread;
  const refused = (pattern) => ({ code: 2, err: expect.stringMatching(pattern) });
  expect(await run(`cluster create app a=${a.url} --database 0=c:* --database db1 --no-trial`)).toMatchObject(
    done(/^ ?1 .* slot 8990 on a .* whole$/m),
  );
  expect(await run('database add app 2 x*')).toMatchObject(done(/spreads 'x\*'/));
  const answers = await Promise.all(
    ['locate app k --db 1', 'locate app k --db 3', 'database spread app 3 k', 'database set app 1 k['].map((line) =>
      run(line),
    ),
  );
  expect(answers).toMatchObject([
    done(/8990 +a +whole/),
    refused(/does not list database 3/),
    refused(/database add app 3/),
    refused(/"k\[" has a \[ with no/),
  ]);
  const redis = await cluster.connect({ db: 1 });
  await fill(redis, 100);

  const nodes = `name: app\nnodes:\n- {id: a, url: '${a.url}'}\n- {id: b, url: '${b.url}', slots: 8990}\n`;
  expect(await apply(`${nodes}keyMapping: {groups: {g: g*}}`)).toMatchObject(
    done(/moves database 1 from a to b: about 100 keys/),
  );
  expect(await spread()).toEqual({ 0: ['c:*'], 1: [], 2: ['x*'] });
  const { out } = await run('export app');
  expect(out).toMatch(/^ {4}1: \[\]$/m);
  expect(await apply(out)).toMatchObject(done(/Nothing to change/));

  expect(await run('database spread app 1 key:1* -y')).toMatchObject(done(/^Plan [^]*completed/));
  const changes = /~ database 1: spreads 'key:1\*' → spreads '\*'\n- database 2\n\+ database 3: whole[^]*completed/;
  expect(await apply(`${nodes}keyMapping:\n  spread:\n    0: c:*\n    1: '*'\n    3:\n`)).toMatchObject(done(changes));
  expect((await cluster.map()).keyMapping).toEqual({
    type: 'crc16',
    groups: { g: ['g*'] },
    spread: { 0: ['c:*'], 1: ['*'], 3: [] },
  });
  expect(await redis.mget('key:1', 'key:99')).toEqual(['value 1', 'value 99']);
  expect(await run('database remove app 3 -y')).toMatchObject({ code: 0 });
  expect(await spread()).toEqual({ 0: ['c:*'], 1: ['*'] });
});

test('servers that were resharded are adopted again from an export with their slots', async () => {
  const cluster = await bed.cluster({ nodes: 2, spares: 1, redis: { password: 'secret' } });
  await fill(await cluster.connect(), 1000);
  await cluster.migrate({ addNodes: [cluster.server('n3').node] });
  const exported = async (flags = '') =>
    (await run(`export ${cluster.name} ${flags}`.trim())).out.replaceAll('redis://', 'redis://:secret@');
  const [bare, pinned] = [await exported(), await exported('--slots')];
  await bed.api.deleteCluster({ name: cluster.name });

  expect(await apply(bare)).toMatchObject({ code: 1, err: expect.stringContaining('give each node its slots') });
  await converge(cluster.name, pinned, /is now as the file says/);
  const redis = await new TestCluster(bed, cluster.name, cluster.servers).connect();
  const indexes = Array.from({ length: 1000 }, (_, i) => i);
  expect(await redis.mget(indexes.map((i) => `key:${i}`))).toEqual(indexes.map((i) => `value ${i}`));
});

test('an export keeps the user name of a node whose password comes from elsewhere', async () => {
  const { admin, port } = await bed.server('n1');
  await admin.acl('SETUSER', 'ops', 'on', '>hunter2', '~*', '&*', '+@all');
  const nodes = [{ id: 'n1', url: `redis://ops:@127.0.0.1:${port}`, passwordFrom: 'env:SLOTWISE_NODE_OPS' }];
  await bed.api.createCluster({ body: { name: 'named', nodes } });
  const { out } = await run('export named');
  expect(await apply(out)).toMatchObject(done(/Nothing to change/));
  await bed.api.deleteCluster({ name: 'named' });
  await converge('named', out, /\+ cluster named/);
});

test('a new password or advertised address in the file reaches the coordinator', async () => {
  const cluster = await bed.cluster({ nodes: 1 });
  const { admin, port } = cluster.server('n1');
  await admin.acl('SETUSER', 'default', '>hunter2');
  const text = `name: ${cluster.name}\nnodes:\n- id: n1\n  url: redis://:hunter2@127.0.0.1:${port}\n  advertise: localhost:${port}`;
  await converge(cluster.name, text, /advertise none → redis:\/\/localhost.*\n~ node n1: new credentials/);
  expect((await cluster.map()).nodes[0].host).toBe('localhost');
});

test('Ctrl-C leaves a migration running, and watching it outlasts a restart of the coordinator', async () => {
  const { name } = await bed.cluster({ nodes: 2 });
  const text = (await run(`export ${name}`)).out.replace('weight: 1', 'weight: 3');
  const applying = apply(text, '--yes --from 2999-01-01T00:00Z');
  await expect.poll(() => applying.printed.err).toContain('queued');
  applying.child.kill('SIGINT');
  expect(await applying).toMatchObject({ code: 130, err: expect.stringContaining('The migration goes on') });
  expect(await apply(text)).toMatchObject({ code: 1, err: expect.stringContaining('is being migrated') });

  const watching = run(`migration watch ${name}`);
  await expect.poll(() => watching.printed.err).toContain('queued');
  await bed.coordinator.restart();
  await run(`migration abort ${name}`);
  expect(await watching).toMatchObject({ code: 1, out: expect.stringContaining('(aborted)') });
});
