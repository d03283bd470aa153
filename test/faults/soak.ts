import { randomInt } from 'node:crypto';
import { Command, InvalidArgumentError, Option } from 'commander';
import { campaign } from './campaign.ts';
import { groupBy } from './checker/history.ts';
import { EXCUSES } from './checker/incidents.ts';
import { FAULTS } from './faults.ts';
import { PARTITIONS } from './partitions/faults.ts';
import { isInOwnNetwork, Network, rerunInOwnNetwork, whyNoNamespaces } from './partitions/network.ts';
import { coordinatorWith } from '../planted/coordinator-bugs.ts';
import { huntFor, PLANTS } from './plants.ts';
import { describeRound, replicaCampaign } from './replicas/campaign.ts';
import { REPLICA_FAULTS } from './replicas/faults.ts';
import { ReplicaRig } from './replicas/rig.ts';
import { Rig } from './rig.ts';
import { STANDBY_FAULTS } from './standby-faults.ts';
import { STEP_NAMES } from './steps.ts';
import { TICK_MS } from './traffic/workload.ts';

const LOG_LINES = 40;
/** How many replicas each node has. A round strikes all the nodes. */
const REPLICAS = [1, 2, 1];

function whole(text) {
  if (!/^[1-9]\d*$/.test(text.trim())) throw new InvalidArgumentError('It must be a whole number above 0.');
  return Number(text);
}

const { seed, faults, seconds, tick, perMigration, plant, standby, replicas, partitions, defaultTimings, ...chosen } =
  new Command('npm run soak --')
    .description('Moves slots under traffic and faults, and checks every call that the clients made.')
    .option('--seed <n>', 'fixes the faults and their steps', whole, randomInt(1, 1e6))
    .option('--faults <n>', 'stop after this many', whole, 500)
    .option('--seconds <n>', 'stop after this long', whole)
    .option('--per-migration <n>', 'add passing faults at earlier steps, up to this many in all', whole, 1)
    .option('--tick <ms>', 'the pause between two rounds of calls of a client', whole, TICK_MS)
    .option('--standby', 'run two coordinators on PostgreSQL, and strike those')
    .option('--replicas', 'give the nodes managed replicas, and strike primaries and replicas')
    .option('--partitions', 'put those servers and the clients in network namespaces, and strike the network')
    .option(
      '--default-timings',
      'with replicas or partitions, check servers at the default pace, not ten times as often',
    )
    .addOption(
      new Option('--fault <name>', 'only this fault').choices(
        Object.keys({ ...FAULTS, ...STANDBY_FAULTS, ...REPLICA_FAULTS, ...PARTITIONS }),
      ),
    )
    .addOption(new Option('--mover <name>', 'only with this mover').choices(['stream', 'scan']))
    .addOption(
      new Option('--kind <name>', 'only move slots, or only change the key mapping').choices(['slots', 'mapping']),
    )
    .addOption(new Option('--step <name>', 'only in this step').choices(STEP_NAMES))
    .addOption(
      new Option('--plant <name>', 'plant a bug, and succeed only if it is caught')
        .choices(Object.keys(PLANTS))
        .conflicts(['fault', 'step', 'mover', 'standby', 'replicas', 'partitions']),
    )
    .parse()
    .opts();

// Servers end with this process only if it exits in the ordinary way.
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(1));

const elapsed = () => (performance.now() / 1000).toFixed(1);

function onFault(
  { fault, step, side, mover },
  change,
  { struck, inflicted, state, slotsMoved, slotsTotal, keyMapping, keysCopied, reason = '' },
) {
  for (const earlier of inflicted.slice(0, struck ? -1 : undefined))
    console.log(`${' '.repeat(11)}${earlier.fault} at the ${earlier.side} of ${earlier.step}, then`);
  const what = `${fault} at the ${side} of ${step}, by ${mover}${struck ? '' : ' (not reached)'}`;
  const moved = keyMapping ? `${keysCopied} keys copied` : `${slotsMoved} of ${slotsTotal} slots`;
  const outcome = `${Object.keys(change)[0]} ${state}, ${moved}`;
  console.log(`${elapsed().padStart(7)} s  ${what.padEnd(70)} ${outcome}${state === 'failed' ? `: ${reason}` : ''}`);
}

function onRound(round) {
  console.log(`${elapsed().padStart(7)} s  ${describeRound(round).join(`\n${' '.repeat(11)}`)}`);
}

const isAmong = (its, flag) => (chosen.fault ? chosen.fault in its : flag);
const hasPartitions = isAmong(PARTITIONS, partitions);

const { rigType, run, report } =
  hasPartitions || isAmong(REPLICA_FAULTS, replicas)
    ? { rigType: ReplicaRig, run: replicaCampaign, report: onRound }
    : { rigType: Rig, run: campaign, report: onFault };

/** What the servers and the coordinators logged last, and what those make of the cluster. */
async function printState({ bed, cluster: { name, servers } }) {
  const lastLines = (output) => output.split('\n').slice(-LOG_LINES).join('\n');
  for (const { id, port, address = port, output } of servers)
    console.log(`\nThe server of ${id} at ${address}:\n${lastLines(output)}`);
  for (const { url, output } of bed.standbys?.coordinators ?? [bed.coordinator])
    console.log(`\nThe coordinator at ${url}:\n${lastLines(output)}`);
  for (const ask of [bed.api.getCluster, bed.api.diagnose])
    console.log(JSON.stringify(await ask({ name }).catch(String)));
}

async function soak(options) {
  console.log(`Seed ${seed}`);
  const signal = seconds && AbortSignal.timeout(1000 * seconds);
  const rig = await rigType.start({ seed, tickMs: tick, defaultTimings, ...options });
  try {
    const aim = plant ? huntFor(plant) : { fixed: chosen };
    const { struck, violations } = await run(rig, { faults, perMigration, signal, onFault: report, ...aim });
    for (const [rule, its] of groupBy(violations, (each) => each.rule)) {
      console.log(`\n${rule} (${its.length}), first: ${its[0].detail}`);
      for (const call of its[0].calls.slice(0, 3)) console.log(`  ${JSON.stringify(call).slice(0, 400)}`);
    }
    const { migrations, calls, unknown, excused } = rig.tally;
    console.log('\n| Seed | Faults | Migrations | Calls | Outcome unknown | Violations | Seconds |');
    console.log(`${'| --: '.repeat(7)}|`);
    console.log(`| ${[seed, struck.length, migrations, calls, unknown, violations.length, elapsed()].join(' | ')} |`);
    if (excused) console.log('\n| Excused | Count |\n| --- | --: |');
    for (const [reason, count] of Object.entries(excused ?? {})) console.log(`| ${EXCUSES[reason]} | ${count} |`);
    if (violations.length > 0 && !plant) await printState(rig);
    return violations;
  } catch (error) {
    await printState(rig);
    throw error;
  } finally {
    await rig.stop();
  }
}

/** Gives whether all went well. */
async function main() {
  if (plant) {
    const isCaught = (await soak(coordinatorWith(plant))).length > 0;
    console.log(`\nThe planted bug ${plant} was ${isCaught ? 'caught' : 'NOT caught'} in the history.`);
    return isCaught;
  }
  if (rigType === Rig) return (await soak({ coordinators: isAmong(STANDBY_FAULTS, standby) ? 2 : 0 })).length === 0;
  if (!hasPartitions) return (await soak({ replicas: REPLICAS })).length === 0;
  if (isInOwnNetwork) {
    return (await soak({ replicas: REPLICAS, network: await Network.start(), faults: PARTITIONS })).length === 0;
  }
  const reason = whyNoNamespaces();
  if (reason) console.log(`The partitions are skipped, since this system makes no network namespaces: ${reason}`);
  return reason !== undefined || (await rerunInOwnNetwork()) === 0;
}

process.exitCode = (await main()) ? 0 : 1;
