import { afterAll, beforeAll, expect, test } from 'vitest';
import { TestCluster } from '../harness/bed.ts';
import { countUp, fill, keysOn } from '../harness/keyspace.ts';
import { OWN_USERS, TESTER } from '../harness/users.ts';
import { enabledUsers, finding, namesOn, problem, startBed, untilArmed } from './setup.ts';

let bed;
beforeAll(async () => (bed = await startBed()));
afterAll(() => bed.stop());

const create = (name, ...nodes) => bed.api.createCluster({ body: { name, nodes } });

test('one populated Redis is adopted and split in three under writes, and nothing is lost', async () => {
  const servers = await Promise.all(['n1', 'n2', 'n3'].map((id) => bed.server(id)));
  const [n1, n2, n3] = servers;
  await fill(n1.admin, 5000);
  await n1.admin.multi().select(3).set('elsewhere', 1).select(0).exec();
  await expect(create('adopted', n1.node, n2.node)).rejects.toMatchObject(problem('node-not-empty', /2,\d\d\d on n1/));
  const keyMapping = { type: 'crc16', spread: { 0: ['*'] } };
  const { notes } = await bed.api.createCluster({ body: { name: 'adopted', nodes: [n1.node], keyMapping } });
  expect(notes).toEqual([expect.stringMatching(/1 in database 3/)]);

  const cluster = new TestCluster(bed, 'adopted', servers);
  const client = await cluster.connect();
  const counters = Array.from({ length: 100 }, (_, index) => `counter:${index}`);
  const counting = countUp(client, counters, 4);
  await expect.poll(() => counting.calls).toBeGreaterThan(110);
  await cluster.migrate({ addNodes: [n2.node, n3.node], accept: ['outside-clients'] });
  const { totals, errors } = await counting.stop();
  expect(errors).toEqual([]);
  expect((await client.mget(counters)).map(Number)).toEqual(totals);
  const indexes = Array.from({ length: 5000 }, (_, index) => index);
  expect(await client.mget(indexes.map((index) => `key:${index}`))).toEqual(indexes.map((index) => `value ${index}`));
  expect(await bed.api.checkCluster({ name: 'adopted' })).toMatchObject({ keysScanned: 5100, strays: 0 });
  for (const server of servers) expect((await keysOn(server)).length).toBeGreaterThan(1500);
  expect(await n1.admin.info('keyspace')).toContain('db3:keys=1');
});

test('a new cluster lists the databases in use that are at home, and refuses a server that lacks one or has keys there', async () => {
  const [n1, n2, small] = await Promise.all([
    bed.server('n1'),
    bed.server('n2'),
    bed.server('n3', { config: ['databases 2'] }),
  ]);
  const setIn = (db, { admin }) => admin.multi().select(db).set('job', 1).select(0).exec();
  const listing = (spread, ...nodes) =>
    bed.api.createCluster({ body: { name: 'listed', nodes, keyMapping: { type: 'crc16', spread } } });
  // Of two nodes, the first has the home of database 3 and the second that of database 1.
  await Promise.all([setIn(1, n1), setIn(3, n1), n1.tester.select(5)]);
  await expect(listing({ 1: [] }, n1.node, n2.node)).rejects.toMatchObject(
    problem('node-not-empty', /1 on n1 \(such as job in database 1\)/),
  );
  const lacks = problem('node-unsupported', new RegExp(`${small.port} of node n. has no database 3`));
  await expect(listing({ 3: [] }, n1.node, small.node)).rejects.toMatchObject(lacks);
  await expect(listing({ 3: [] }, { ...n1.node, replicas: [{ url: small.url }] })).rejects.toMatchObject(lacks);
  await expect(create('listed', { id: 'n1', url: `${n1.url}/3` })).rejects.toMatchObject(
    problem('invalid-request', /whole server/),
  );
  expect(await enabledUsers(n1)).toEqual([]);

  const both = await create('listed', n1.node, n2.node);
  expect(both.keyMapping.spread).toEqual({ 0: ['*'], 3: [], 5: [] });
  expect(both.notes).toEqual([
    expect.stringContaining('databases 3, 5'),
    expect.stringMatching(/1 is left out.* belongs on n2/),
  ]);
  await bed.api.deleteCluster({ name: 'listed' });

  const trusting = await bed.api.createCluster({ body: { name: 'listed', nodes: [n1.node], trustedUsers: [TESTER] } });
  expect(trusting.keyMapping.spread).toEqual({ 0: ['*'], 1: [], 3: [] });
  expect(trusting.notes[1]).toMatch(/5 is left out.*trusted users/);
  await bed.api.deleteCluster({ name: 'listed' });

  const { name, keyMapping } = await create('listed', n1.node);
  expect(keyMapping.spread).toEqual({ 0: ['*'], 1: [], 3: [], 5: [] });
  const addSpare = ({ node }) => bed.api.addSpare({ name, body: node });
  const update = (body) => bed.api.updateNode({ name, id: 'n1', body });
  await expect(addSpare(small)).rejects.toMatchObject(lacks);
  await expect(update({ url: small.url, acceptDataOf: 'n1' })).rejects.toMatchObject(lacks);
  await expect(update({ replicas: [{ url: small.url }] })).rejects.toMatchObject(lacks);
  await setIn(7, n2);
  await expect(update({ replicas: [{ url: n2.url }] })).rejects.toMatchObject(
    problem('node-not-empty', /of its own \(1 in database 7\)/),
  );
  await setIn(3, n2);
  await expect(addSpare(n2)).rejects.toMatchObject(problem('node-not-empty', /1 key \(1 in database 3\)/));
  // A request that fails for its replicas leaves the address as it was too.
  const { version } = await bed.api.getMap({ name });
  await expect(update({ advertise: 'localhost:' + n1.port, replicas: [{ url: small.url }] })).rejects.toMatchObject(
    lacks,
  );
  expect(await bed.api.getMap({ name })).toMatchObject({ version });
  await bed.api.deleteCluster({ name });
});

test('a server that holds keys, or is in the cluster under another name, is refused untouched', async () => {
  const cluster = await bed.cluster({ nodes: 1, spares: 1 });
  const [n1, n2] = cluster.servers;
  const alias = (server) => ({ id: 'alias', url: server.url.replace('127.0.0.1', 'localhost') });
  await expect(cluster.plan({ addNodes: [alias(n1)] })).rejects.toMatchObject(problem('node-duplicate', /run_id/));
  await expect(create('twice', n2.node, alias(n2))).rejects.toMatchObject(problem('node-duplicate', /run_id/));
  await n2.admin.set('theirs', 1);
  await expect(cluster.plan({ addNodes: [n2.node] })).rejects.toMatchObject(problem('node-not-empty'));
  expect(await n2.admin.keys('*')).toEqual(['theirs']);
  expect(await enabledUsers(n2)).toEqual([]);
});

test('deleting a cluster in mid-migration takes our users and keys off its nodes, and keeps the data', async () => {
  const cluster = await bed.cluster({ nodes: 2, spares: 1 });
  const { name, servers } = cluster;
  const client = await cluster.connect();
  await fill(client, 3000);
  await client.script('LOAD', 'return 1');
  await client.function('LOAD', "#!lua name=theirs\nredis.register_function('one', function() return 1 end)");
  const migration = await cluster.start({ addNodes: [servers[2].node] }, { maxBytesPerSecond: 1000 });
  await cluster.waitFor(migration, ({ keysCopied }) => keysCopied > 0);
  expect(await bed.api.deleteCluster({ name })).toEqual({ skipped: [] });

  await expect(cluster.map()).rejects.toMatchObject(problem('cluster-not-found'));
  for (const { admin } of servers) {
    expect([await admin.acl('USERS'), await admin.keys('slotwise:*')]).toEqual([OWN_USERS, []]);
    expect(JSON.stringify(await admin.function('LIST')).match(/theirs|slotwise/g)).toEqual(['theirs']);
  }
  await create(name, servers[0].node, servers[1].node);
  await expect(cluster.connect()).rejects.toThrow(/token/);
  expect(await bed.api.checkCluster({ name })).toMatchObject({ keysScanned: 3000, strays: 0 });

  await servers[1].kill();
  await expect(bed.api.deleteCluster({ name })).rejects.toMatchObject(
    problem('node-unreachable', /Nothing was changed/),
  );
  expect(await bed.api.deleteCluster({ name, query: { unreachable: 'skip' } })).toEqual({ skipped: ['n2'] });
});

test('check sorts strays, and repair neither destroys, overwrites nor resurrects without a word', async () => {
  const cluster = await bed.cluster({ nodes: 2 });
  const { name } = cluster;
  const [n1, n2] = cluster.servers;
  const client = await cluster.connect();
  const [same, differs, missing] = await namesOn(cluster, 'n1', 3);
  const binary = Buffer.concat([Buffer.from(`{${missing}}`), Buffer.of(0xff, 0)]);
  await fill(client, 500);
  await client.mset(same, 'equal', differs, 'the truth');
  await n2.admin.mset(same, 'equal', differs, 'outdated', binary, 'bytes');
  await n2.admin.hset(missing, 'only', 'copy');
  await n2.admin.pexpireat(missing, 4_102_444_800_123);
  const repair = (strays) => bed.api.repairCluster({ name, body: { strays } });

  expect(await finding(cluster, 'stray-keys')).toMatchObject({
    node: 'n2',
    evidence: expect.stringMatching(/found 4/),
  });
  expect(await bed.api.checkCluster({ name })).toMatchObject({
    keysScanned: 506,
    strays: 4,
    nodes: [{ strays: 0 }, { identical: 1, different: 1, missing: 2, held: 0 }],
  });
  expect(await repair()).toMatchObject({ deleted: 1, restored: 0, remaining: 3 });
  expect(await client.exists(missing)).toBe(0);

  // The sweep after a restart holds a new stray too.
  const [unheld] = await namesOn(cluster, 'n1', 1, 'unheld');
  await n2.admin.set(unheld, 1);
  await n2.admin.save();
  await n2.restart();
  await untilArmed(cluster, 'n2');
  await expect.poll(async () => (await bed.api.checkCluster({ name })).nodes[1]).toMatchObject({ strays: 4, held: 4 });

  expect(await repair(' Restore-Missing')).toMatchObject({
    deleted: 0,
    restored: 3,
    remaining: 1,
    examples: [differs],
  });
  expect([await client.hgetall(missing), await client.pexpiretime(missing)]).toEqual([
    { only: 'copy' },
    4_102_444_800_123,
  ]);
  expect(await repair('delete')).toMatchObject({ deleted: 1, remaining: 0 });
  expect(await client.mget(same, differs, binary)).toEqual(['equal', 'the truth', 'bytes']);
  expect(await finding(cluster, 'held-keys')).toBeUndefined();

  await n1.kill();
  expect((await bed.api.checkCluster({ name })).nodes[0].error).toMatch(/cannot be reached/);
  await expect(repair('delete')).rejects.toMatchObject(problem('node-unreachable'));
});
