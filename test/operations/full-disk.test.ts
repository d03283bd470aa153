import { expect, onTestFinished, test } from 'vitest';
import { Bed, TestCluster } from '../harness/bed.ts';
import { fill } from '../harness/keyspace.ts';
import { fillDisk, freeDisk, SMALL_DISK, smallDiskMissing } from '../harness/small-disk.ts';
import { finding, problem, relayedServer, viewOf } from './setup.ts';

test.skipIf(smallDiskMissing).each(['commit', 'thaw'])(
  'a disk that fills inside a freeze has room to %s',
  async (end) => {
    const bed = await Bed.start(SMALL_DISK);
    onTestFinished(() => bed.stop());
    const [n1, n2] = [await relayedServer(bed, 'n1'), await bed.server('n2')];
    await bed.api.createCluster({ body: { name: 'c', nodes: [n1.node] } });
    const cluster = new TestCluster(bed, 'c', [n1, n2]);
    const client = await cluster.connect();
    await fill(client, 200);
    const readiness = async () => (await fetch(`${bed.coordinator.url}/readyz`)).status;

    const link = await new Promise((resolve, reject) => {
      let isFrozen = false;
      n1.relay.inspect = (chunk, direction, link) => {
        isFrozen ||= /"frozen":"\d/.test(chunk);
        if (!isFrozen || direction !== 'request' || !/slotwise:barrier/.test(chunk)) return;
        n1.relay.inspect = undefined;
        link.hold('request', new Promise((release) => resolve({ ...link, release })));
      };
      cluster.start({ addNodes: [n2.node] }, { maxFreezeMs: 60_000 }).catch(reject);
    });
    expect((await cluster.map()).frozen).not.toBe('');
    fillDisk(bed.coordinator);
    if (end === 'commit') link.release();
    else link.cut();

    await expect.poll(async () => (await cluster.map()).frozen).toBe('');
    expect((await cluster.map()).nodes.some(({ id, slots }) => id === 'n2' && slots)).toBe(end === 'commit');
    fillDisk(bed.coordinator);
    await fill(client, 200, { value: () => 'written on a full disk' });
    await expect(bed.api.createToken({ body: { name: 'v', role: 'viewer' } })).rejects.toMatchObject(
      problem('storage-failed', /disk is full/),
    );
    expect(await readiness()).toBe(503);
    expect((await viewOf(cluster)).health).toBe('degraded');
    expect((await finding(cluster, 'disk-low')).title).toMatch(/is full/);

    freeDisk(bed.coordinator);
    expect(await readiness()).toBe(200);
    expect((await viewOf(cluster)).health).toBe('healthy');
    const [started] = (await bed.api.listMigrations({ name: 'c' })).items;
    const { id, state } = await cluster.waitFor(started);
    if (state !== 'completed') await cluster.migrate({ finish: id });
    const values = await client.mget(Array.from({ length: 200 }, (_, index) => `key:${index}`));
    expect(new Set(values)).toEqual(new Set(['written on a full disk']));
    expect(await client.dbsize()).toBe(200);
  },
);
