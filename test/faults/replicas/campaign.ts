import { diceOf } from '../dice.ts';
import { STEP_NAMES } from '../steps.ts';
import { DISKS } from './disks.ts';
import { DECISION_MS } from './restarts.ts';

/** The pauses between the returns of a node's servers: none, a few checks, or long enough for a decision. */
const GAPS_MS = [0, 0, 300, 300, DECISION_MS];

const describeFault = ({ fault, node, disks, order, gapMs }) =>
  `${fault} on ${node}${disks ? ` (${disks.join(', ')}${order ? `; back as ${order}, ${gapMs} ms apart` : ''})` : ''}`;

/** A line for each fault of a round, and for what else happens in it. */
export const describeRound = ({ faults, migration, killsLeader }) =>
  [
    ...faults.map(describeFault),
    migration &&
      `with a move from ${migration.from} to ${migration.to} at ${migration.step ?? 'its start'} (${migration.mover})`,
    killsLeader && 'with the leader killed',
  ].filter(Boolean);

/** A slot moves from the node with the most busy ones, so that every node keeps some traffic. */
function chooseMigration(rig, dice, fixed) {
  const ids = dice.shuffle(rig.nodes.map(({ id }) => id)).sort((a, b) => rig.tagsOf(b).length - rig.tagsOf(a).length);
  const hasRelays = rig.cluster.servers[0].control !== undefined;
  const step = hasRelays ? (fixed.step ?? dice.pick(STEP_NAMES)) : undefined;
  return { from: ids[0], to: ids.at(-1), step, mover: fixed.mover ?? dice.pick(['stream', 'scan']) };
}

/** Draws a fault for every node. Each comes up once before any comes again. */
function chooseRound(rig, dice, deck, fixed) {
  const isSiteWide = (name) => rig.faults[name].stopsCoordinators;
  const draw = (isFit = () => true) => {
    if (!deck.some(isFit)) deck.push(...dice.shuffle(Object.keys(rig.faults)));
    return fixed.fault ?? deck.splice(deck.findIndex(isFit), 1)[0];
  };
  const first = draw();
  const migration = (dice.below(2) === 0 || fixed.step) && chooseMigration(rig, dice, fixed);
  const isEnd = (node) => migration && [migration.from, migration.to].includes(node);
  const faults = dice.shuffle(rig.nodes).map(({ id: node }, index) => {
    const fault = index === 0 || isSiteWide(first) ? first : draw((name) => !isSiteWide(name));
    const { crashes, disks: needed } = rig.faults[fault];
    const servers = rig.serversOf(node);
    // Which server has a key's last copy is open while it moves, so the ends of a move lose nothing in a crash.
    const isDurable = crashes && isEnd(node);
    const disks = needed ?? servers.map(() => (isDurable ? 'aof' : dice.pick(DISKS)));
    return { fault, node, disks, ...(crashes && { order: dice.shuffle(servers.keys()), gapMs: dice.pick(GAPS_MS) }) };
  });
  const losesMovingKeys = faults.some(({ fault, node }) => rig.faults[fault].givesUp && isEnd(node));
  return { faults, migration: !losesMovingKeys && migration, killsLeader: !isSiteWide(first) && dice.below(4) === 0 };
}

/**
 * Strikes round after round until `faults` have struck, `signal` fires or something is found wrong. Half of the rounds
 * meet a migration, and a quarter a change of leader. The rig's seed fixes them, and `fixed` may name the one `fault`,
 * `step` or `mover`.
 */
export async function replicaCampaign(rig, { faults, fixed = {}, signal, onFault }) {
  const struck = [];
  const deck = [];
  for (let number = 1; ; number++) {
    const round = chooseRound(rig, diceOf(`${rig.seed} ${number}`), deck, fixed);
    onFault?.(round);
    const { violations, struck: its } = await rig.strike(round);
    struck.push(...its);
    if (violations.length > 0 || struck.length >= faults || signal?.aborted) return { struck, violations };
  }
}
