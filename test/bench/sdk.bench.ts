import { fork } from 'node:child_process';
import { once } from 'node:events';
import { pathToFileURL } from 'node:url';
import { parseArgs } from 'node:util';
import { Bed } from '../harness/bed.ts';
import { median, printTable, ratio, whole } from './figures.ts';
import { startRedisCluster } from './redis-cluster.ts';
import { PEERS } from './sdk-peers.ts';
import { hasTwitterStats, WORKLOADS } from './sdk-workloads.ts';
import { startTwemproxy } from './twemproxy.ts';

// npm run bench -- sdk [--work REGEX] [--peers REGEX] [--rounds N] [--ms N] [--profile FOLDER] [--cpu] [--against FILE]
// `--work memory` runs the memory checks alone. `--profile` writes a CPU profile of the Slotwise client.
// `--cpu` adds the CPU time that an operation costs the Slotwise client and its servers.
// `--against` races another build of the SDK too, given by its index.js.
const text = (usual) => ({ type: 'string', default: usual });
const { values: flags } = parseArgs({
  options: {
    work: text('.'),
    peers: text('.'),
    rounds: text('9'),
    ms: text('250'),
    profile: text(''),
    against: text(''),
    cpu: { type: 'boolean' },
  },
});
const isWanted = (name) => new RegExp(flags.work).test(name);
/** How many of the fastest peers of the heat go on to the alternating rounds. */
const FINALISTS = 2;
/** These are no peers, and run in every round. */
const YARDSTICKS = ['bare', 'other build'];

async function startWorker(bed, name, servers) {
  const profiling = name === 'slotwise' && flags.profile ? ['--cpu-prof', `--cpu-prof-dir=${flags.profile}`] : [];
  const child = fork(new URL('sdk-worker.ts', import.meta.url), {
    execArgv: [...process.execArgv, '--expose-gc', ...profiling],
  });
  const exit = once(child, 'exit');
  bed.onStop(() => (child.connected && child.disconnect(), exit));
  const answer = () =>
    Promise.race([once(child, 'message'), exit.then(() => Promise.reject(new Error(`${name} failed`)))]);
  const order = async (...words) => (child.send(words), (await answer())[0].answer);
  await answer();
  await order('open', name, servers);
  return { name, order };
}

/** The client and its servers share the cores, so the sum of these two bounds the rate. */
async function measureCpu(name, slotwise, cluster) {
  const serverMicros = async () => {
    const reports = await Promise.all(cluster.servers.map(({ admin }) => admin.info('cpu')));
    const figures = [...reports.join().matchAll(/used_cpu_(?:sys|user):([\d.]+)/g)];
    return figures.reduce((sum, [, seconds]) => sum + 1e6 * seconds, 0);
  };
  const before = await serverMicros();
  const { steps, micros } = await slotwise.order('cpu', name, 4 * flags.ms);
  const each = (total) => (total / steps).toFixed(1);
  return { 'µs of CPU: Slotwise': each(micros), 'its servers': each((await serverMicros()) - before) };
}

async function measure(name, workers) {
  const able = [];
  for (const worker of workers) if (await worker.order('prepare', name)) able.push(worker);
  const run = ({ order }, ms = Number(flags.ms)) => order('run', name, ms);
  const rates = new Map();
  for (const worker of able) {
    await run(worker, flags.ms / 2);
    rates.set(worker, await run(worker));
  }
  const [slotwise, ...others] = able;
  const yardsticks = others.filter((worker) => YARDSTICKS.includes(worker.name));
  const peers = others.filter((worker) => !yardsticks.includes(worker));
  const [bare, otherBuild] = YARDSTICKS.map((each) => able.find((worker) => worker.name === each));
  const byRate = () => peers.sort((a, b) => rates.get(b) - rates.get(a));
  const finalists = [slotwise, ...yardsticks, ...byRate().slice(0, FINALISTS)];
  const runs = new Map(finalists.map((worker) => [worker, []]));
  for (let round = 0; round < flags.rounds; round++) {
    for (const worker of round % 2 ? finalists.toReversed() : finalists) runs.get(worker).push(await run(worker));
  }
  for (const worker of finalists) rates.set(worker, median(runs.get(worker)));
  const target = WORKLOADS[name].inFlight === 256 ? 6 : 2;
  const lead = peers.length > 0 && rates.get(slotwise) / rates.get(byRate()[0]);
  const cell = (worker) => (rates.has(worker) ? whole(rates.get(worker)) + (runs.has(worker) ? '' : '†') : '');
  return {
    work: name,
    ...Object.fromEntries(workers.map((worker) => [worker.name, cell(worker)])),
    ...(lead && {
      'to the fastest': ratio(lead),
      target: `${target}x${lead < target ? ', missed' : ''}`,
      'bare to the fastest': ratio(rates.get(bare) / rates.get(byRate()[0])),
    }),
    ...(otherBuild && { 'to the other build': ratio(rates.get(slotwise) / rates.get(otherBuild)) }),
  };
}

async function measureMemory(slotwise, cluster) {
  const row = (what, readings) => ({ what, 'MB of heap and buffers, after a full collection': readings.join(', ') });
  await slotwise.order('prepare', 'mix-256');
  const steady = await slotwise.order('memoryOverCalls', 5, 2_000_000);
  await cluster.server('n1').kill();
  const { readings, calls, failures } = await slotwise.order('memoryOverTime', 6, 4000);
  printTable([
    row('every 2,000,000 of 10,000,000 calls', steady),
    row(`every 4 s with one node of three down (${whole(calls)} calls, ${whole(failures)} failed)`, readings),
  ]);
}

const bed = await Bed.start();
try {
  const [cluster, redisCluster, proxyPort, ...bareServers] = await Promise.all([
    bed.cluster(),
    startRedisCluster(),
    startTwemproxy(bed).then(({ port }) => port),
    ...[1, 2, 3].map((number) => bed.server(`bare${number}`, { password: '' })),
  ]);
  bed.onStop(redisCluster.stop);
  const slotwise = { coordinator: bed.coordinator.url, cluster: cluster.name, token: bed.coordinator.token };
  const otherBuild = flags.against && pathToFileURL(flags.against).href;
  const barePorts = bareServers.map(({ port }) => port);
  const servers = { slotwise, addresses: redisCluster.addresses, proxyPort, barePorts, otherBuild };
  const chosen = Object.keys(WORKLOADS).filter(isWanted);
  const isRacing = (name) =>
    name === 'other build' ? otherBuild : name === 'bare' || new RegExp(flags.peers).test(name);
  const names = Object.keys(PEERS).filter((name) => name === 'slotwise' || (chosen.length > 0 && isRacing(name)));
  const workers = await Promise.all(names.map((name) => startWorker(bed, name, servers)));
  if (!hasTwitterStats) console.log('../shared/vectors is absent, so the Twitter-shaped workloads are left out.\n');

  const rows = [];
  for (const name of chosen) {
    rows.push({ ...(await measure(name, workers)), ...(flags.cpu && (await measureCpu(name, workers[0], cluster))) });
    console.error(
      `${rows.length} of ${chosen.length}: ${name} ${rows.at(-1)['to the fastest'] ?? rows.at(-1).slotwise}`,
    );
  }
  if (rows.length > 0) {
    console.log(
      `Operations a second on three nodes; a name ends with the number in flight. Every client runs one heat,`,
    );
    console.log(
      `then Slotwise, the bare client and the ${FINALISTS} fastest peers alternate ${flags.rounds} runs of ${flags.ms} ms, and their medians are shown.`,
    );
    console.log('† marks a figure from the heat alone.\n');
    printTable(rows);
  }
  if (isWanted('memory')) await measureMemory(workers[0], cluster);
} finally {
  await bed.stop();
}
