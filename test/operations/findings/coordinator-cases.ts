// The findings on the coordinator and its migrations.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import Sqlite from 'better-sqlite3';
import { expect } from 'vitest';
import { Bed, TestCluster } from '../../harness/bed.ts';
import { fill } from '../../harness/keyspace.ts';
import { diskOf, fillerOf, freeDisk } from '../../harness/small-disk.ts';
import { clusterOf, replicatedServer } from '../../replicas/setup.ts';
import { finding, startBed } from '../setup.ts';

async function ownBed(bed, starting) {
  const own = await starting;
  bed.onStop(() => own.stop());
  return own;
}

export const CASES = {
  async 'file-outdated'(bed) {
    const first = await ownBed(bed, startBed());
    const { name, servers } = await first.cluster({ nodes: 2 });
    const backup = await first.api.getBackup({});
    await new TestCluster(first, name, servers).migrate({ moves: [{ slots: '0', to: 'n2' }] });
    await first.coordinator.kill();
    const second = await ownBed(bed, startBed());
    await second.api.restoreBackup({ body: backup });
    return { cluster: new TestCluster(second, name, servers), remedy: () => second.api.catchUp({ name, body: {} }) };
  },
  async 'config-rewritten'(bed) {
    const own = await ownBed(bed, startBed());
    const [n1, n2] = await Promise.all([replicatedServer(own, 'n1'), own.server('n2')]);
    const cluster = await clusterOf(own, [n1, n2]);
    await own.coordinator.restart();
    expect(await finding(cluster, 'config-rewritten')).toBeUndefined();
    await own.coordinator.kill();
    // This makes it a record of release 0.2.0.
    const sqlite = new Sqlite(join(own.coordinator.dir, 'slotwise.db'));
    sqlite.exec(`UPDATE clusters SET doc = json_remove(doc, '$.rewrittenServers')`).close();
    await own.coordinator.start();
    const files = [n1, ...n1.replicas].map(({ dir, port }) => `${dir}/redis.conf of redis://127.0.0.1:${port}`);
    const shows = { evidence: expect.stringContaining(`: ${files.join(', ')}.`) };
    return { cluster, shows, remedy: ({ id }) => own.api.acknowledgeFinding({ name: cluster.name, id }) };
  },
  async 'disk-low'(bed) {
    const small = await ownBed(bed, Bed.start(diskOf(130)));
    const cluster = await small.cluster({ nodes: 1 });
    writeFileSync(fillerOf(small.coordinator), Buffer.alloc(40 * 2 ** 20));
    return { cluster, remedy: () => freeDisk(small.coordinator) };
  },
  async 'no-standby'(bed) {
    const shared = await ownBed(bed, Bed.start({ coordinators: 1 }));
    const cluster = await clusterOf(shared, [await replicatedServer(shared, 'n1')]);
    return { cluster, remedy: () => shared.standbys.add(), shows: { severity: 'info' } };
  },
  async 'recovery-waiting'(bed) {
    const hasty = await ownBed(bed, startBed({ SLOTWISE_FAILOVER_AFTER_MS: '500' }));
    const cluster = await hasty.cluster({ nodes: 2, purpose: 'cache', minLiveNodes: 2 });
    await cluster.server('n2').kill();
    const remedy = () => hasty.api.updateCluster({ name: cluster.name, body: { minLiveNodes: 1 } });
    return { cluster, remedy };
  },
  async 'migration-paused'(bed) {
    const cluster = await bed.cluster({ nodes: 2 });
    const { name } = cluster;
    const window = { from: new Date(Date.now() + 3600_000).toISOString() };
    const { id } = await cluster.start({ weights: { n1: 2 } }, { window });
    await bed.api.pauseMigration({ name, id });
    return { cluster, remedy: () => bed.api.resumeMigration({ name, id }) };
  },
  async 'migration-unfinished'(bed) {
    const cluster = await bed.cluster({ nodes: 1, spares: 1 });
    const target = cluster.server('n2');
    await fill(await cluster.connect(), 3000);
    const { id } = await cluster.start({ addNodes: [target.node] }, { maxBytesPerSecond: 100 });
    await cluster.waitFor({ id }, ({ keysCopied }) => keysCopied > 0);
    await target.admin.config('SET', 'maxmemory', 1);
    await bed.api.throttleMigration({ name: cluster.name, id, body: { maxBytesPerSecond: null } });
    expect(await cluster.waitFor({ id })).toMatchObject({ state: 'failed' });
    async function remedy({ plan }) {
      await target.admin.config('SET', 'maxmemory', 0);
      expect(await cluster.migrate(plan)).toMatchObject({ slotsMoved: 8192 });
      expect(await bed.api.checkCluster({ name: cluster.name })).toMatchObject({ keysScanned: 3000, strays: 0 });
    }
    const shows = { severity: 'warning', evidence: expect.stringMatching(/^0 of its 8,192 .*OOM/) };
    return { cluster, remedy, shows };
  },
};
