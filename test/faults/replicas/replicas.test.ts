import { afterAll, beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import { coordinatorWith } from '../plants.ts';
import { describeFault } from './campaign.ts';
import { ReplicaRig } from './rig.ts';

// `{b}` stays on the node with one replica, and `{a}` begins on the node with two.
const FAULTS = [
  { fault: 'kill-primary', tag: '{b}', killsLeader: true },
  { fault: 'mute-primary', tag: '{b}' },
  { fault: 'isolate-primary', tag: '{a}' },
  { fault: 'restart-primary', tag: '{a}', migration: { end: 'source', step: 'copy', mover: 'stream' } },
  { fault: 'stop-primary', tag: '{a}', migration: { end: 'target', step: 'drain', mover: 'scan' } },
  { fault: 'kill-replica', tag: '{b}' },
  { fault: 'switchover', tag: '{a}' },
];

describe('no acknowledged write is lost', { timeout: 300_000 }, () => {
  let rig;
  beforeAll(async () => (rig = await ReplicaRig.start()));
  afterAll(() => rig?.stop());

  for (const fault of FAULTS) it(describeFault(fault), async () => expect(await rig.strike(fault)).toEqual([]));
});

it('catches the planted bug no-wait', { timeout: 300_000 }, async () => {
  const rig = await ReplicaRig.start(coordinatorWith('no-wait'));
  onTestFinished(() => rig.stop());
  const violations = await rig.strike({ fault: 'mute-primary', tag: '{b}' });
  expect(violations.map(({ rule }) => rule)).toContain('lost-write');
});
