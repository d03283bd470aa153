import { readdirSync } from 'node:fs';
import { RedisProcess } from '@slotwise/cli/sandbox';
import { Redis } from 'ioredis';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { Bed } from '../harness/bed.ts';
import { fill, keysOn } from '../harness/keyspace.ts';
import { ALL_SERVERS } from '../harness/newer-servers.ts';
import { crawl } from './crawl.ts';
import { relayed } from './relayed.ts';

let bed;
beforeAll(async () => (bed = await Bed.start()));
afterAll(() => bed.stop());

const SYNC = '*1\r\n$4\r\nSYNC\r\n';
const replacing = (target) => ({ addNodes: [target.node], removeNodes: ['n1'] });
const field = async ({ admin }, name) => new RegExp(`^${name}:(.*)$`, 'm').exec(await admin.info())?.[1];

test.for([
  ['stream', 'memory to fork', []],
  ['scan', 'no command SYNC', ['rename-command SYNC ""']],
  ['scan', 'no command CONFIG', ['rename-command CONFIG ""']],
  ['scan', 'may not run SYNC', [], '-sync'],
  ['scan', 'too full to fork', ['maxmemory 26mb']],
])('the plan gives a source the %s, and says "%s"', async ([mover, reason, config, rule = '+sync']) => {
  const cluster = await bed.cluster({ nodes: 1, redis: { config }, purpose: 'cache' });
  const [source, target] = [cluster.servers[0], await bed.server('n2')];
  await source.admin.acl('SETUSER', 'default', rule);
  await fill(source.admin, 200, { value: () => 'x'.repeat(90_000) });
  expect((await cluster.plan(replacing(target))).movers).toEqual([
    { node: 'n1', mover, reason: expect.stringContaining(reason) },
  ]);

  expect((await cluster.migrate(replacing(target))).sources).toMatchObject([{ mover }]);
  expect(await field(source, 'total_forks')).toBe(mover === 'stream' ? '1' : '0');
  expect(await keysOn(target)).toHaveLength(200);
});

test('a source is scanned if it counts its replicas, also where that began after the plan was made', async () => {
  const cluster = await bed.cluster({
    nodes: 1,
    spares: 1,
    purpose: 'cache',
    redis: { config: ['repl-diskless-sync-delay 0'] },
  });
  const [source, target] = cluster.servers;
  await bed.server('replica', { config: [`replicaof 127.0.0.1 ${source.port}`, `masterauth ${source.password}`] });
  await expect.poll(() => field(source, 'slave0')).toContain('online');
  const plan = await cluster.plan(replacing(target));
  await source.admin.config('SET', 'min-replicas-to-write', 1);

  const migration = await bed.api.startMigration({ name: cluster.name, body: { planId: plan.id } });
  expect(plan.movers).toMatchObject([{ mover: 'stream' }]);
  expect(await cluster.waitFor(migration)).toMatchObject({
    state: 'completed',
    sources: [{ mover: 'scan', moverReason: expect.stringContaining('min-replicas-to-write') }],
  });
});

test('a source that fills up while its fork lives loses the fork, and is scanned', async () => {
  const cluster = await bed.cluster({ nodes: 1, spares: 1, redis: { config: ['rdb-key-save-delay 100000'] } });
  const [source, target] = cluster.servers;
  await source.admin.config('SET', 'maxmemory', '20mb');
  await fill(source.admin, 1000, { value: () => 'x'.repeat(6000) });
  const migration = await cluster.start(replacing(target));
  await expect.poll(() => field(source, 'rdb_bgsave_in_progress')).toBe('1');
  await source.admin.setrange('filler', 20 * 2 ** 20, 'x');

  const { reason } = await cluster.waitFor(migration, ({ reason }) => reason);
  expect(reason).toContain('about to outgrow');
  await expect.poll(() => field(source, 'rdb_bgsave_in_progress')).toBe('0');
  await source.admin.del('filler');
  expect(await cluster.waitFor(migration)).toMatchObject({ state: 'completed', sources: [{ mover: 'scan' }] });
  expect((await keysOn(target)).filter((key) => String(key).startsWith('key:'))).toHaveLength(1000);
});

test("a source's own replica goes on without a new copy, and is emptied with it", async () => {
  const config = ['repl-diskless-sync-delay 0', 'appendonly yes', 'appendfsync no'];
  const cluster = await bed.cluster({ nodes: 1, spares: 1, purpose: 'cache', redis: { config } });
  const [source, target] = cluster.servers;
  await fill(source.admin, 1000);
  const replica = await bed.server('replica', {
    config: [`replicaof 127.0.0.1 ${source.port}`, `masterauth ${source.password}`],
  });
  await expect.poll(() => keysOn(replica)).toHaveLength(1000);
  expect((await cluster.migrate(replacing(target))).sources).toMatchObject([{ mover: 'stream' }]);

  await expect.poll(() => keysOn(replica)).toEqual([]);
  expect(await keysOn(target)).toHaveLength(1000);
  // One full copy is the replica's first, and the other is the stream's.
  expect([await field(source, 'sync_full'), await field(source, 'sync_partial_ok')]).toEqual(['2', '0']);
});

test("a target's refusal does not quote the value that it refused", async () => {
  const cluster = await bed.cluster({ nodes: 1 });
  const target = await bed.server('n2', { config: ['rename-command ZADD ""'] });
  const members = Array.from({ length: 20_000 }, (_, index) => [index, `private ${index}`]);
  await cluster.servers[0].admin.zadd('board', members.flat());
  const { state, reason } = await cluster.waitFor(await cluster.start({ ...replacing(target), accept: ['commands'] }));
  expect([state, reason]).toEqual(['failed', expect.stringContaining('cannot hold the key board')]);
  expect(reason).not.toContain('private');
});

describe.for(ALL_SERVERS)('on $name', (server) => {
  test.skipIf(server.missing)("the source's settings, files, WAIT and Sentinel see nothing of the stream", async () => {
    const config = ['repl-diskless-sync no', 'repl-diskless-sync-delay 600'];
    const cluster = await bed.cluster({ nodes: 1, spares: 1, redis: { ...server, config } });
    const [source, target] = cluster.servers;
    const settings = () =>
      source.admin.config('GET', 'repl-diskless-sync', 'repl-diskless-sync-delay', 'rdbcompression');
    const [before, files] = [await settings(), readdirSync(source.dir)];
    const { finish } = await crawl(cluster, replacing(target));

    expect(await settings()).toEqual(before);
    // However slowly the move goes, the fork ends and the source holds no writes for it.
    await fill(source.admin, 30, { value: () => 'x'.repeat(1_000_000) });
    await expect.poll(() => field(source, 'rdb_bgsave_in_progress')).toBe('0');
    const buffered = async () => Number(/ omem=(\d+)/.exec(await source.admin.client('LIST', 'TYPE', 'replica'))[1]);
    await expect.poll(buffered).toBeLessThan(3_000_000);
    expect(await source.admin.wait(1, 50)).toBe(0);

    const watching = [`sentinel monitor one 127.0.0.1 ${source.port} 1`, `sentinel auth-pass one ${source.password}`];
    const sentinel = await new RedisProcess({
      ...server,
      password: '',
      config: watching,
      args: ['--sentinel'],
    }).start();
    const asking = new Redis(sentinel.url);
    bed.onStop(() => (asking.disconnect(), sentinel.stop()));
    await expect
      .poll(() => asking.sentinel('MASTER', 'one').then(JSON.stringify))
      .toContain(await field(source, 'run_id'));
    expect(await asking.sentinel('REPLICAS', 'one')).toEqual([]);

    expect(await finish()).toMatchObject({ state: 'completed', sources: [{ mover: 'stream' }] });
    expect(await keysOn(target)).toHaveLength(330);
    await expect.poll(() => field(source, 'connected_slaves')).toBe('0');
    expect(readdirSync(source.dir)).toEqual(files);
    expect(readdirSync(bed.coordinator.dir).filter((name) => name.startsWith('spool'))).toEqual([]);
  });
});

describe('a fault of the stream loses nothing', () => {
  /** Moves 1,000 keys off a source that the coordinator reaches through a relay with this `inspect`. */
  async function moveThrough(inspect) {
    const cluster = await bed.cluster({ nodes: 1, spares: 1 });
    const [source, target] = cluster.servers;
    const { relay, node } = await relayed(bed, source);
    await bed.api.updateNode({ name: cluster.name, id: 'n1', body: { url: node.url, advertise: node.advertise } });
    await fill(source.admin, 1000);
    relay.inspect = inspect;
    const { reason, sources } = await cluster.migrate(replacing(target));
    const keys = Array.from({ length: 1000 }, (_, index) => `key:${index}`);
    expect(await target.admin.mget(keys)).toEqual(keys.map((_, index) => `value ${index}`));
    expect(await source.admin.config('GET', 'rdbcompression').then(JSON.stringify)).toContain('yes');
    return { reason, ...sources[0] };
  }

  /** Damages the first few snapshots, at the first key in a chunk that is whole there. */
  const damaging = (times, damage) => {
    const links = new Set();
    return (chunk, direction, link) => {
      if (direction === 'request' && chunk.includes(SYNC) && times-- > 0) links.add(link);
      const found = direction === 'reply' && links.has(link) && /\0.key:\d+.value /s.exec(chunk.toString('latin1'));
      if (found && links.delete(link))
        damage({ chunk, link, type: found.index, value: found.index + found[0].length - 2 });
    };
  };

  test('a snapshot with one wrong byte is taken again', async () => {
    const outcome = await moveThrough(damaging(1, ({ chunk, value }) => (chunk[value] ^= 1)));
    expect(outcome).toMatchObject({ mover: 'stream', reason: expect.stringContaining('checksum is wrong') });
  });

  test('a link that is cut once is opened again, and one that is always cut gives way to the scan', async () => {
    const cut = ({ link }) => link.cut();
    expect(await moveThrough(damaging(1, cut))).toMatchObject({
      mover: 'stream',
      reason: expect.stringContaining('link'),
    });
    expect(await moveThrough(damaging(Infinity, cut))).toMatchObject({ mover: 'scan' });
  });

  test('a type from a later server begins the move again by scanning', async () => {
    const outcome = await moveThrough(damaging(Infinity, ({ chunk, type }) => (chunk[type] = 99)));
    expect(outcome).toMatchObject({ mover: 'scan', moverReason: expect.stringContaining('type 99') });
  });
});

test('writes wait on disk through a pause, and arrive in order', async () => {
  const cluster = await bed.cluster({ nodes: 1, spares: 1 });
  const [source, target] = cluster.servers;
  const { which, finish } = await crawl(cluster, replacing(target));
  await bed.api.pauseMigration(which);
  const elements = Array.from({ length: 500 }, (_, index) => String(index).padEnd(100_000));
  for (const element of elements) await source.admin.rpush('log', element);
  await bed.api.resumeMigration(which);

  const { state, reason, sources } = await finish();
  expect([state, reason, sources[0].mover]).toEqual(['completed', undefined, 'stream']);
  expect((await target.admin.lrange('log', 0, -1)).map(Number)).toEqual(elements.map(Number));
});
