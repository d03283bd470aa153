// On a node whose writes wait, only the managed replicas may use PSYNC.
import { execFile } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { findProgram } from '@slotwise/cli/sandbox';
import { afterAll, beforeAll, describe, test } from 'vitest';
import { ALL_SERVERS } from '../harness/newer-servers.ts';
import { until } from '../harness/until.ts';
import { checks, startBed, untilArmed } from '../operations/setup.ts';
import { clusterOf, QUICK_SYNC, replicatedServer, untilInSync, untilPrimary } from './setup.ts';

let bed;
beforeAll(async () => (bed = await startBed({ SLOTWISE_HEALTH_INTERVAL_MS: '100', SLOTWISE_DOWN_AFTER_MS: '3000' })));
afterAll(() => bed.stop());

const USERS = ['user copier on >pw +replconf +ping +psync', 'user chooser on >pw +ping (~a* +@admin)'];
const NAMES = ['default', 'tester', 'copier', 'chooser'];

/** Those of the operator's users that may run PSYNC. */
async function mayPsync({ admin }) {
  const answers = await Promise.all(NAMES.map((user) => admin.acl('DRYRUN', user, 'PSYNC', '?', -1)));
  return NAMES.filter((_, index) => answers[index] === 'OK');
}
const usersOf = async ({ admin }) =>
  (await admin.acl('LIST')).filter((line) => !/^user (chooser|slotwise-[0-9a-f]{12})/.test(line));
const statistic = async ({ admin }, name) => Number(new RegExp(`${name}:(\\d+)`).exec(await admin.info('stats'))[1]);

async function follow(replica, { port }, user) {
  await replica.admin.config('SET', 'masteruser', user, 'masterauth', 'pw');
  await replica.admin.replicaof('127.0.0.1', port);
  await until('the link', async () => /master_link_status:up/.test(await replica.admin.info('replication')));
}

describe.concurrent.for(ALL_SERVERS)('on $name', (redis) => {
  // After a very short diskless SYNC, Redis may send no writes until the link has timed out.
  const options = { ...redis, password: 'pw', config: ['repl-diskless-sync no', ...USERS] };

  test.skipIf(redis.missing)(
    'another replica goes on by SYNC and confirms no write until it is managed, and PSYNC returns when writes no longer wait',
    async ({ expect }) => {
      const [n1, other] = await Promise.all([replicatedServer(bed, 'n1', 1, options), bed.server('other', options)]);
      const [managed] = n1.replicas;
      const before = await usersOf(n1);
      await Promise.all([follow(other, n1, 'copier'), follow(managed, n1, 'default')]);
      const cluster = await clusterOf(bed, [n1]);
      expect(await mayPsync(n1)).toEqual([]);
      await n1.admin.set('key', 1);
      await expect.poll(() => other.admin.get('key').catch(String)).toBe('1');
      await n1.admin.set('key', 2);
      expect(await n1.admin.wait(2, 300)).toBe(1);
      // Each replica has made its first copy, and only the other one a second.
      expect(await statistic(n1, 'sync_full')).toBe(3);

      const file = join(n1.dir, 'backup.rdb');
      const words = ['-p', String(n1.port), '-a', 'pw', '--rdb', file];
      await promisify(execFile)(findProgram('redis-cli', 'valkey-cli'), words);
      expect(readFileSync(file, 'latin1')).toMatch(/^(REDIS|VALKEY).*key/s);

      const resumed = await statistic(n1, 'sync_partial_ok');
      const replicas = [managed, other].map(({ url }) => ({ url }));
      await bed.api.updateNode({ name: cluster.name, id: 'n1', body: { replicas } });
      await untilInSync(cluster, 'n1');
      await n1.admin.set('key', 3);
      expect(await n1.admin.wait(2, 0)).toBe(2);
      // Its offset was wrong, so it must not have resumed the stream there.
      expect(await statistic(n1, 'sync_partial_ok')).toBe(resumed);

      await bed.api.updateCluster({ name: cluster.name, body: { acknowledge: 'primary' } });
      await expect.poll(() => mayPsync(n1)).toEqual(NAMES);
      await expect.poll(() => usersOf(n1)).toEqual(before);
    },
  );

  test.skipIf(redis.missing)(
    'on a sealed node it follows a switchover, and ends with the cluster, in a saved file too',
    async ({ expect }) => {
      const [n1, n2] = await Promise.all([replicatedServer(bed, 'n1', 1, options), bed.server('n2', options)]);
      const [replica] = n1.replicas;
      const before = await usersOf(replica);
      const cluster = await clusterOf(bed, [n1, n2]);
      const { name } = cluster;
      expect([await mayPsync(n1), await mayPsync(replica), await mayPsync(n2)]).toEqual([[], NAMES, NAMES]);
      await bed.api.switchover({ name, id: 'n1', body: {} });
      await untilPrimary(cluster, 'n1', replica);
      await untilInSync(cluster, 'n1');
      expect(await mayPsync(replica)).toEqual([]);
      await expect.poll(() => mayPsync(n1)).toEqual(NAMES);

      await replica.admin.config('REWRITE');
      expect(await bed.api.deleteCluster({ name, query: {} })).toEqual({ skipped: [] });
      expect(await usersOf(replica)).toEqual(before);
      await replica.restart();
      expect(await mayPsync(replica)).toEqual(NAMES);
    },
  );
});

test.concurrent('it comes back after ACL LOAD, a failover and a restart, and ends with the last replica', async ({
  expect,
}) => {
  const config = ({ dir }) => {
    writeFileSync(join(dir, 'users.acl'), ['user default on >pw ~* &* +@all', ...USERS].join('\n'));
    return ['aclfile users.acl', ...QUICK_SYNC.config];
  };
  const n1 = await replicatedServer(bed, 'n1', 1, { password: 'pw', config });
  const [replica] = n1.replicas;
  const cluster = await clusterOf(bed, [n1]);
  await n1.admin.acl('LOAD');
  await expect.poll(() => mayPsync(n1)).toEqual([]);
  await checks(cluster, 'n1', 3);
  await untilInSync(cluster, 'n1');

  await n1.restart();
  await untilPrimary(cluster, 'n1', replica);
  await untilInSync(cluster, 'n1');
  expect(await mayPsync(replica)).toEqual([]);

  await replica.admin.acl('SAVE');
  await bed.api.updateNode({ name: cluster.name, id: 'n1', body: { replicas: [] } });
  await expect.poll(() => mayPsync(replica)).toEqual(NAMES);
  await replica.restart();
  await untilArmed(cluster, 'n1', replica);
  await expect.poll(() => mayPsync(replica)).toEqual(NAMES);
});
