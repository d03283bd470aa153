import { copyFileSync } from 'node:fs';
import { join } from 'node:path';
import { SLOTWISE_BIN } from '@slotwise/cli/sandbox';
import { POSITION_KEY } from '@slotwise/protocol';
import { expect, it, onTestFinished } from 'vitest';
import { provideRelease } from '../../harness/release.ts';
import { until } from '../../harness/until.ts';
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
