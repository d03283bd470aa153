import { diceOf } from './dice.ts';
import { STEP_NAMES } from './steps.ts';
import { slotOf, TAGS } from './traffic/keys.ts';

/** Several migrations share a history, so that what one leaves behind can show in the next. */
const FAULTS_PER_AUDIT = 4;

/** A change that takes `tag` to another node: mostly a few slots, sometimes a node that leaves or joins. */
async function chooseChange(rig, dice, tag) {
  const { nodes, spares } = await rig.api.getCluster({ name: rig.cluster.name });
  const owner = rig.nodeOf(tag).id;
  const others = nodes.map(({ id }) => id).filter((id) => id !== owner);
  const move = (each, to) => ({ slots: String(slotOf(each)), to });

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

/**
 * Runs migration after migration, each with a fault, until `faults` have struck, `signal` fires or something is found
 * wrong. The rig's seed fixes the faults and their steps, but not how the processes interleave. `fixed` overrides what
 * the seed would choose, `onFault` hears of each, and `matters` picks the violations to stop at.
 */
export async function campaign(rig, { faults, fixed, signal, onFault, matters = () => true }) {
  const struck = [];
  const pairs = Object.keys(rig.faults).flatMap((fault) => STEP_NAMES.map((step) => ({ fault, step })));
  const deck = [];
  for (let round = 1; ; round++) {
    const dice = diceOf(`${rig.seed} ${round}`);
    // Every fault meets every step before any pair comes again.
    if (deck.length === 0) deck.push(...pairs);
    const fault = {
      ...deck.splice(dice.below(deck.length), 1)[0],
      side: dice.pick(['request', 'reply']),
      tag: dice.pick(TAGS),
      client: dice.below(rig.clients.length),
      ms: 20 + dice.below(200),
      // Short enough that the fault can outlast it.
      ...(dice.below(5) === 0 && { maxFreezeMs: 150 }),
      mover: dice.pick(['stream', 'scan']),
      ...fixed,
    };
    const change = await chooseChange(rig, dice, fault.tag);
    const migration = await rig.strike(change, fault);
    if (migration.struck) struck.push(fault);
    onFault?.(fault, change, migration);

    const isLast = struck.length >= faults || signal?.aborted;
    if (!isLast && round % FAULTS_PER_AUDIT !== 0 && rig.violations.length === 0) continue;
    const violations = (await rig.audit()).filter(matters);
    if (isLast || violations.length > 0) return { struck, violations };
  }
}
