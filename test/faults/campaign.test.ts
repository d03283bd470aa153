import { expect, it } from 'vitest';
import { campaign } from './campaign.ts';
import { coordinatorWith } from '../planted/coordinator-bugs.ts';
import { huntFor, PLANTS } from './plants.ts';
import { Rig } from './rig.ts';

async function violationsIn(options, coordinator) {
  const rig = await Rig.start({ seed: 1, ...coordinator });
  return (await campaign(rig, options).finally(() => rig.stop())).violations;
}

it('keeps its promises through a short soak', { timeout: 600_000 }, async () => {
  expect(await violationsIn({ faults: 12 }, { tickMs: 45 })).toEqual([]);
});

it.each(Object.keys(PLANTS))('catches the planted bug %s', { timeout: 600_000 }, async (name) => {
  const violations = await violationsIn({ faults: 60, ...huntFor(name) }, coordinatorWith(name));
  expect(violations.map(({ rule }) => rule)).toContain(PLANTS[name].breaks);
});
