import { diceOf } from '../dice.ts';
import { STEP_NAMES } from '../steps.ts';
import { TAGS } from '../traffic/keys.ts';
import { REPLICA_FAULTS } from './faults.ts';

export const describeFault = ({ fault, migration, killsLeader }) =>
  [
    fault,
    migration && `on the ${migration.end} at ${migration.step} (${migration.mover})`,
    killsLeader && 'with the leader killed',
  ]
    .filter(Boolean)
    .join(' ');

/**
 * Strikes until `faults` have struck, `signal` fires or something is found wrong. Half of the faults meet a migration,
 * and a quarter a change of leader. The rig's seed fixes them, and `fixed` may name the one `fault`, `step` or `mover`.
 */
export async function replicaCampaign(rig, { faults, fixed = {}, signal, onFault }) {
  const struck = [];
  const deck = [];
  for (;;) {
    const dice = diceOf(`${rig.seed} ${struck.length}`);
    if (deck.length === 0) deck.push(...Object.keys(REPLICA_FAULTS));
    const fault = {
      fault: fixed.fault ?? deck.splice(dice.below(deck.length), 1)[0],
      tag: dice.pick(TAGS),
      killsLeader: dice.below(4) === 0,
      migration: (dice.below(2) === 0 || fixed.step) && {
        end: dice.pick(['source', 'target']),
        step: fixed.step ?? dice.pick(STEP_NAMES),
        mover: fixed.mover ?? dice.pick(['stream', 'scan']),
      },
    };
    onFault?.(fault);
    const violations = await rig.strike(fault);
    struck.push(fault);
    if (violations.length > 0 || struck.length >= faults || signal?.aborted) return { struck, violations };
  }
}
