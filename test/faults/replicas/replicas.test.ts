import { afterAll, beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import { coordinatorWith } from '../plants.ts';
import { describeRound } from './campaign.ts';
import { ReplicaRig } from './rig.ts';

const TICK_MS = 40;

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
  { faults: [n1('restart-primary-slowly'), n2('switchover')] },
  {
    faults: [
      n1('power-loss', ['older-snapshot', 'newer-snapshot']),
      n2('power-loss', ['nothing', 'aof', 'aof'], { order: [0, 2, 1], gapMs: 300 }),
    ],
  },
  { faults: [n1('restart-primary-while-replicas-hang', ['older-snapshot']), n2('only-one-replica-survives')] },
  { faults: [n1('restart-saved-primary-unwatched')] },
];

describe('no acknowledged write is lost while a server has it', { timeout: 300_000 }, () => {
  let rig;
  beforeAll(async () => (rig = await ReplicaRig.start({ tickMs: TICK_MS })));
  afterAll(() => rig?.stop());

  for (const round of ROUNDS)
    it(describeRound(round).join(', '), async () =>
      expect(await rig.strike(round)).toMatchObject({ violations: [], struck: round.faults }),
    );
});

it('catches the planted bug no-wait', { timeout: 300_000 }, async () => {
  const rig = await ReplicaRig.start({ ...coordinatorWith('no-wait'), coordinators: 0, tickMs: TICK_MS });
  onTestFinished(() => rig.stop());
  const { violations } = await rig.strike({ faults: [n1('mute-primary')] });
  expect(violations.map(({ rule }) => rule)).toContain('lost-write');
});
