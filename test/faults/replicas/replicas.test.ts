import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import { coordinatorWith } from '../../planted/coordinator-bugs.ts';
import { describeRound } from './campaign.ts';
import { partPrimary } from './faults.ts';
import { ReplicaRig } from './rig.ts';

const LIGHT = { tickMs: 80, defaultTimings: true };

// The first, third and fifth rounds have their traffic in a second database.
// n1 has one replica, and n2 has two. The first of the disks is the primary's.
const on = (node) => (fault, disks, details) => ({ fault, node, disks, ...details });
const [n1, n2] = [on('n1'), on('n2')];

const ROUNDS = [
  { faults: [n1('kill-primary'), n2('kill-replica')], killsLeader: true },
  {
    faults: [n1('mute-primary'), n2('stop-primary')],
    migration: { from: 'n1', to: 'n2', step: 'drain', mover: 'scan' },
  },
  { faults: [n2('restart-primary')], migration: { from: 'n2', to: 'n1', step: 'copy', mover: 'stream' } },
  {
    faults: [
      n1('power-loss', ['older-snapshot', 'newer-snapshot']),
      n2('power-loss', ['nothing', 'aof', 'aof'], { order: [0, 2, 1], gapMs: 300 }),
    ],
  },
  { faults: [n1('switchover'), n2('restart-primary-while-replicas-hang', ['older-snapshot'])] },
];

describe('no acknowledged write is lost while a server has it', { timeout: 300_000 }, () => {
  let rig;
  beforeAll(async () => (rig = await ReplicaRig.start(LIGHT)));
  afterAll(() => rig?.stop());

  for (const round of ROUNDS)
    it(describeRound(round).join(', '), async () =>
      expect(await rig.strike(round)).toMatchObject({ violations: [], struck: round.faults }),
    );
});

/** The primary dies, and the end of its stream never reaches the replica. */
const killAhead = {
  losesPrimary: true,
  async strike(scene) {
    const { primary } = scene;
    await partPrimary(
      ['reply'],
      () =>
        sleep(1000)
          .then(() => scene.kill(primary))
          .then(() => primary.data.cut()),
      ['replicas'],
    )(scene);
    await scene.untilReplaced();
    await primary.start();
  },
};

it('catches the planted bug no-wait', { timeout: 300_000 }, async () => {
  const rig = await ReplicaRig.start({
    ...coordinatorWith('no-wait'),
    coordinators: 0,
    replicas: [1],
    faults: { killAhead },
    tickMs: 30,
  });
  onTestFinished(() => rig.stop());
  const { violations } = await rig.strike({ faults: [n1('killAhead')] });
  expect(violations.map(({ rule }) => rule)).toContain('lost-write');
});
