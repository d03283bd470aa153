import { setTimeout as sleep } from 'node:timers/promises';
import { hasEnded } from '@slotwise/protocol';
import { until } from '../harness/until.ts';

/**
 * Puts the leader out of action until its successor has finished the migration. Only then does the held request
 * arrive, and the former leader come back to a table that has changed. `disable` gives the way back.
 */
const depose = (disable) => ({
  async strike({ rig, migration, release }) {
    const { standbys } = rig.bed;
    const leader = await standbys.leader();
    const restore = await disable(leader);
    const { api } = await standbys.leader(leader);
    const read = () => api.getMigration({ name: rig.cluster.name, id: migration.id });
    await until('the successor to finish', async () => hasEnded(await read()));
    release();
    await restore();
  },
});

/** What can happen to coordinators on PostgreSQL while a step is held up. See `FAULTS`. */
export const STANDBY_FAULTS = {
  'kill-leader': depose(async (leader) => (await leader.kill(), () => leader.start())),
  'stop-leader': depose((leader) => (leader.signal('SIGSTOP'), () => leader.signal('SIGCONT'))),
  'cut-leader-from-database': depose((leader) => leader.relay.partition()),
  'restart-database': {
    async strike({ rig, release, ms }) {
      const { postgres } = rig.bed.standbys;
      await postgres.kill();
      release();
      await sleep(ms);
      await postgres.start();
    },
  },
};
