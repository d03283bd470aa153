// Slotwise leaves a server's files as the operator has them, and repeats only a save that the operator has made.
import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { findProgram } from '@slotwise/cli/sandbox';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { slotwise } from '../cli/run.ts';
import { ALL_SERVERS, REDIS_8 } from '../harness/newer-servers.ts';
import { clusterOf, QUICK_SYNC, untilInSync, untilPrimary } from '../replicas/setup.ts';
import { checks, startBed, untilArmed } from './setup.ts';

const compiler = findProgram('cc');
let bed, module;
beforeAll(async () => {
  bed = await startBed();
  module = join(bed.coordinator.dir, 'module.so');
  const source = join(import.meta.dirname, '../migration/blocking-module.c');
  if (compiler) execFileSync(compiler, ['-shared', '-fPIC', '-o', module, source]);
});
afterAll(() => bed.stop());

const fileOf = ({ dir }, name = 'redis.conf') => readFileSync(join(dir, name), 'utf8');
const plainRead = ({ admin }) => admin.acl('DRYRUN', 'default', 'GET', 'key');
const remove = ({ name }) => bed.api.deleteCluster({ name, query: {} });

function withFile(name, lines, directive) {
  return ({ dir }) => {
    writeFileSync(join(dir, name), lines.join('\n') + '\n');
    return [`${directive} ${join(dir, name)}`, ...QUICK_SYNC.config];
  };
}

/** After CONFIG REWRITE, neither of these servers would start. */
const withModuleArgument = (redis) => ({ ...redis, ...QUICK_SYNC, args: ['--loadmodule', module] });
const withInclude = (redis) => ({
  ...redis,
  config: withFile('more.conf', ['user app on >secret ~* +@all', `loadmodule ${module}`], 'include'),
});

describe.concurrent.for(ALL_SERVERS)('on $name', (redis) => {
  test.skipIf(redis.missing || !compiler)(
    'servers with modules and includes keep their files through a seal, an AOF, a failover and the deletion',
    async ({ expect }) => {
      const options = [withModuleArgument(redis), withInclude(redis), withInclude(redis)];
      const servers = await Promise.all(['n1', 'n1', 'n2'].map((id, index) => bed.server(id, options[index])));
      const [n1, replica, n2] = servers;
      const files = servers.map((server) => fileOf(server));
      await replica.admin.config('SET', 'masteruser', 'tester', 'masterauth', n1.password);
      await replica.admin.replicaof('127.0.0.1', n1.port);
      await expect.poll(() => replica.admin.info('replication')).toContain('master_link_status:up');
      n1.node.replicas = [{ url: replica.url }];
      const cluster = await clusterOf(bed, [n1, n2]);
      await expect.poll(() => plainRead(n2)).toMatch(/no permissions/i);
      await n2.admin.config('SET', 'appendonly', 'yes');
      await checks(cluster, 'n2', 3);
      await n1.restart();
      await untilPrimary(cluster, 'n1', replica);
      await untilInSync(cluster, 'n1');

      expect(await remove(cluster)).toEqual({ skipped: [] });
      expect(servers.map((server) => fileOf(server))).toEqual(files);
      await Promise.all(servers.map((server) => server.restart()));
      for (const server of servers) expect(await plainRead(server)).toBe('OK');
    },
  );
});

test.concurrent('a save from before the seal is not repeated, so a file that was mended stays so', async () => {
  const servers = await Promise.all(['n1', 'n2'].map((id) => bed.server(id, { password: '' })));
  const [n1] = servers;
  const mended = fileOf(n1);
  await n1.admin.config('REWRITE');
  expect(fileOf(n1)).toMatch(/user default on nopass/);
  writeFileSync(join(n1.dir, 'redis.conf'), mended);
  expect(await remove(await clusterOf(bed, servers))).toEqual({ skipped: [] });
  expect(fileOf(n1)).toBe(mended);
});

test.concurrent('with an ACL file, ACL SAVE is repeated where the operator ran it, and CONFIG REWRITE nowhere', async () => {
  const config = withFile('users.acl', ['user default on >pw ~* &* +@all'], 'aclfile');
  const cluster = await bed.cluster({ nodes: 2, name: 'acl-file', redis: { password: 'pw', config } });
  const [saved, rewritten] = cluster.servers;
  const users = fileOf(rewritten, 'users.acl');
  await saved.admin.acl('SAVE');
  await rewritten.admin.config('REWRITE');
  expect(await remove(cluster)).toEqual({ skipped: [] });
  expect(fileOf(saved, 'users.acl')).not.toMatch(/slotwise(?!-replica-inspector)/);
  expect(await saved.admin.info('commandstats')).not.toContain('config|rewrite');
  expect(fileOf(rewritten, 'users.acl')).toBe(users);
  expect(await rewritten.admin.info('commandstats')).toContain('config|rewrite:calls=1,');
});

test.concurrent.skipIf(REDIS_8.missing)(
  'the deletion names a server that has restarted from a saved seal',
  async () => {
    const cluster = await bed.cluster({ nodes: 2, name: 'restarted', redis: REDIS_8 });
    const [n1] = cluster.servers;
    await n1.admin.config('REWRITE');
    await n1.restart();
    await untilArmed(cluster, 'n1');
    const file = fileOf(n1);
    const { out } = await slotwise(bed.coordinator, ['cluster', 'delete', cluster.name, '--yes']);
    expect(out).toContain(`: redis://127.0.0.1:${n1.port}. Save them again`);
    expect(fileOf(n1)).toBe(file);
    await n1.admin.config('REWRITE');
    await n1.restart();
    expect(await plainRead(n1)).toBe('OK');
    expect(fileOf(n1)).not.toMatch(/user slotwise(?!-replica-inspector)/);
  },
);
