import { diceOf } from './dice.ts';
import { PASSING_FAULTS } from './faults.ts';
import { groupUnused, regroup } from './remaps.ts';
import { isBefore, STEP_NAMES } from './steps.ts';
import { GROUPED_TAG, MIXED_TAGS as TAGS } from './traffic/keys.ts';

/** Several migrations share a history, so that what one leaves behind can show in the next. */
const MIGRATIONS_PER_AUDIT = 4;

/** A change that takes `tag` to another node: mostly a few slots, sometimes a node that leaves or joins. */
async function chooseChange(rig, dice, tag) {
  const { nodes, spares } = await rig.api.getCluster({ name: rig.cluster.name });
  const owner = rig.nodeOf(tag).id;
  const others = nodes.map(({ id }) => id).filter((id) => id !== owner);
  const move = (each, to) => ({ slots: String(rig.slotOf(each)), to });

  const outsider = rig.nodes.find(({ id }) => id !== owner && !others.includes(id));
  if (outsider) {
    const isSpare = spares.some(({ id }) => id === outsider.id);
    const joining = isSpare ? { addSpares: [outsider.id] } : { addNodes: [outsider.node] };
    return { ...joining, moves: [move(tag, outsider.id)] };
  }
  if (dice.below(10) === 0) return { removeNodes: [owner] };
  const companions = TAGS.filter((each) => each !== tag && dice.below(3) === 0);
  return { moves: [move(tag, dice.pick(others)), ...companions.map((each) => move(each, dice.pick(nodes).id))] };
}

/** The steps that a change of the mapping has even where no key moves. */
const STEPS_IN_PLACE = ['track', 'freeze', 'drain', 'commit', 'publish'];

/** A change of the key mapping that comes to the fault's step, if the table allows one, and the fault as it must then be. */
function chooseRemap(rig, dice, fault) {
  const isInPlace = STEPS_IN_PLACE.includes(fault.step) && dice.below(3) === 0;
  const change = regroup(rig);
  // The watch on the names takes the steps of a scan.
  if (change && isInPlace) return [groupUnused(rig), { ...fault, mover: 'scan' }];
  return change && [change, { ...fault, tag: GROUPED_TAG }];
}

const chooseDetails = (rig, dice) => ({
  side: dice.pick(['request', 'reply']),
  client: dice.below(rig.clients.length),
  ms: 20 + dice.below(200),
});

/**
 * Up to `most` passing faults, each at another of the steps before `last`. At most one of them cuts the coordinator
 * off, since a migration waits longer each time before it begins again.
 */
function chooseEarlier(rig, dice, last, most) {
  const steps = STEP_NAMES.filter((step) => isBefore(step, last));
  while (steps.length > most) steps.splice(dice.below(steps.length), 1);
  const [anyAt, gentle] = [dice.pick(STEP_NAMES), PASSING_FAULTS.filter((name) => !/^cut-(co|link|change)/.test(name))];
  return steps.map((step) => ({
    fault: dice.pick(step === anyAt ? PASSING_FAULTS : gentle),
    step,
    ...chooseDetails(rig, dice),
  }));
}

/**
 * Runs migration after migration, each with up to `perMigration` faults, until `faults` have struck, `signal` fires or something is found
 * wrong. The rig's seed fixes the faults and their steps, but not how the processes interleave. `fixed` overrides what
 * the seed would choose, `onFault` hears of each, and `matters` picks the violations to stop at.
 */
export async function campaign(
  rig,
  { faults, perMigration = 1, fixed, signal, onFault, matters = () => true, perAudit = MIGRATIONS_PER_AUDIT },
) {
  const struck = [];
  const pairs = Object.keys(rig.faults).flatMap((fault) => STEP_NAMES.map((step) => ({ fault, step })));
  const deck = [];
  for (let round = 1; ; round++) {
    const dice = diceOf(`${rig.seed} ${round}`);
    // Every fault meets every step before any pair comes again.
    if (deck.length === 0) deck.push(...pairs);
    const { kind = dice.pick(['slots', 'slots', 'mapping']), ...drawn } = {
      ...dice.draw(deck),
      ...chooseDetails(rig, dice),
      tag: dice.pick(TAGS),
      // Short enough that the fault can outlast it.
      ...(dice.below(5) === 0 && { maxFreezeMs: 150 }),
      mover: dice.pick(['stream', 'scan']),
      ...fixed,
    };
    const remap = kind === 'mapping' && chooseRemap(rig, dice, drawn);
    const [change, fault] = remap || [await chooseChange(rig, dice, drawn.tag), drawn];
    const before = chooseEarlier(rig, dice, fault.step, perMigration - 1);
    const migration = await rig.strike(change, { ...fault, before });
    struck.push(...migration.inflicted);
    onFault?.(fault, change, migration);

    const isLast = struck.length >= faults || signal?.aborted;
    if (!isLast && round % perAudit !== 0 && rig.violations.length === 0) continue;
    const violations = (await rig.audit()).filter(matters);
    if (isLast || violations.length > 0) return { struck, violations };
  }
}
