import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { Rig } from './rig.ts';
import { STEP_NAMES } from './steps.ts';
import { MIXED_TAGS as TAGS } from './traffic/keys.ts';

let rig;
beforeAll(async () => void (rig = await Rig.start({ coordinators: 2, tickMs: 45, env: { SLOTWISE_LEASE_MS: '800' } })));
afterAll(() => rig?.stop());

/** Moves three busy slots between n1 and n2 under a fault, and has the checker judge every call made meanwhile. */
async function survive(fault, step) {
  const [tag] = TAGS;
  const to = rig.nodeOf(tag).id === 'n1' ? 'n2' : 'n1';
  const slots = TAGS.slice(0, 3)
    .map((each) => rig.slotOf(each))
    .join();
  const migration = await rig.strike({ moves: [{ slots, to }] }, { tag, fault, step });
  expect(await rig.audit()).toEqual([]);
  expect(migration).toMatchObject({ struck: true, state: 'completed' });
}

const FAULTS = ['kill-leader', 'stop-leader', 'cut-leader-from-database'];

// The faults take turns, and all strike the commit. `npm run soak -- --standby` tries every pair.
describe.each(STEP_NAMES)('in the step %s', (step) => {
  const faults = step === 'commit' ? FAULTS : [FAULTS[STEP_NAMES.indexOf(step) % FAULTS.length]];
  it.each(faults)('a standby finishes after %s', (fault) => survive(fault, step));
});

it.each(['copy', 'freeze', 'commit', 'clean-up'])('a migration outlasts a crash of PostgreSQL in %s', (step) =>
  survive('restart-database', step),
);
