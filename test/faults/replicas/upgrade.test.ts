import { copyFileSync } from 'node:fs';
import { join } from 'node:path';
import { SLOTWISE_BIN } from '@slotwise/cli/sandbox';
import { POSITION_KEY } from '@slotwise/protocol';
import { expect, it, onTestFinished } from 'vitest';
import { Bed } from '../../harness/bed.ts';
import { countUp } from '../../harness/keyspace.ts';
import { provideRelease } from '../../harness/release.ts';
import { until } from '../../harness/until.ts';
import { clusterOf, replicatedServer, untilInSync, untilPrimary } from '../../replicas/setup.ts';
import { CLIENT_PROGRAM } from '../traffic/client-process.ts';
import { REPLICA_FAULTS } from './faults.ts';
import { ReplicaRig } from './rig.ts';

/** It does not lose a primary, so the checker lets no call fail and excuses nothing. */
const upgrade = {
  async strike({ rig }) {
    const { coordinator } = rig.bed;
    await coordinator.kill('SIGTERM');
    coordinator.bin = SLOTWISE_BIN;
    await coordinator.start();
    for (const { admin } of rig.cluster.servers)
      await until('a server to have a position', () => admin.hexists(POSITION_KEY, 'reign'));
  },
};

it('upgrades a cluster with replicas from 0.2.0 under traffic, and then fails over', { timeout: 300_000 }, async () => {
  const { folder, bin } = provideRelease();
  const program = join(folder, 'fault-client.js');
  copyFileSync(CLIENT_PROGRAM, program);
  const faults = { ...REPLICA_FAULTS, upgrade };
  const rig = await ReplicaRig.start({ coordinators: 0, tickMs: 30, release: { bin, program }, faults });
  onTestFinished(() => rig.stop());
  const strike = async (fault, node) => (await rig.strike({ faults: [{ fault, node }] })).violations;
  const fullCopies = () =>
    Promise.all(rig.cluster.servers.map(async ({ admin }) => /sync_full:\d+/.exec(await admin.info('stats'))[0]));
  const [primary, replica] = rig.serversOf('n1');
  expect(await primary.admin.exists(POSITION_KEY)).toBe(0);
  const before = await fullCopies();

  expect(await strike('upgrade', 'n1')).toEqual([]);
  expect(rig.tally.unknown).toBe(0);
  expect(await fullCopies()).toEqual(before);

  expect(await strike('kill-primary', 'n1')).toEqual([]);
  expect(rig.serversOf('n1')).toEqual([replica, primary]);
  expect(await strike('restart-primary', 'n2')).toEqual([]);
});

it('upgrades two coordinators on PostgreSQL one at a time, the standby first', async () => {
  const bed = await Bed.start({ coordinators: 2, bin: provideRelease().bin });
  onTestFinished(() => bed.stop());
  const n1 = await replicatedServer(bed, 'n1');
  const cluster = await clusterOf(bed, [n1]);
  const counting = countUp(await cluster.connect(), ['a'], 1);
  for (const coordinator of bed.standbys.coordinators.toReversed()) {
    await coordinator.kill('SIGTERM');
    await Object.assign(coordinator, { bin: SLOTWISE_BIN }).start();
    // Whichever release leads now can still store a change.
    await bed.api.updateCluster({ name: cluster.name, body: { minLiveNodes: 1 } });
  }
  await until('the primary to have a position', () => n1.admin.hexists(POSITION_KEY, 'reign'));
  await untilInSync(cluster, 'n1');
  const { totals, errors } = await counting.stop();
  await n1.kill();
  await untilPrimary(cluster, 'n1', n1.replicas[0]);
  expect([errors, await n1.replicas[0].admin.get('a')]).toEqual([[], String(totals[0])]);
});
