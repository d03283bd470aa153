import { execFile } from 'node:child_process';
import { parseArgs, promisify } from 'node:util';
import { Bed } from '../harness/bed.ts';
import { provideRedisBenchmark } from '../harness/client-programs.ts';
import { median, printTable, ratio, whole } from './figures.ts';
import { startTwemproxy } from './twemproxy.ts';

// npm run bench -- proxy [--work REGEX] [--rounds N] [--profile FOLDER]
// `--profile` writes a CPU profile of the Slotwise proxy.
const text = (usual) => ({ type: 'string', default: usual });
const { values: flags } = parseArgs({ options: { work: text('.'), rounds: text('5'), profile: text('') } });

const MGET = ['MGET', ...Array.from({ length: 100 }, () => 'key:__rand_int__')];

/** Each run takes about half a second. The GETs find what the SETs before them left. */
const WORKLOADS = [
  { connections: 1, depth: 1, requests: 8000 },
  { connections: 50, depth: 1, requests: 40_000 },
  { connections: 50, depth: 16, requests: 160_000 },
  { connections: 8, depth: 128, requests: 256_000 },
]
  .flatMap((load) => ['SET', 'GET'].map((name) => ({ ...load, name, words: ['-t', name] })))
  .concat(
    { name: 'MGET of 100 keys', words: MGET, connections: 16, depth: 1, requests: 4000 },
    ...['SET', 'GET'].flatMap((name) => [
      {
        name: `${name}, 16 KB`,
        words: ['-t', name],
        connections: 50,
        depth: 1,
        requests: 16_000,
        bytes: 16_384,
        keys: 1000,
      },
      { name: `${name}, 1 MB`, words: ['-t', name], connections: 4, depth: 1, requests: 400, bytes: 2 ** 20, keys: 30 },
    ]),
  );

async function run({ port, token }, { words, connections, depth, requests, bytes = 100, keys = 10_000 }) {
  const load = ['-c', connections, '-P', depth, '-n', requests, '-d', bytes, '-r', keys];
  const args = ['-h', '127.0.0.1', '-p', port, ...(token ? ['-a', token] : []), '--csv', ...load, ...words];
  // It exits with an error at the first error reply.
  const { stdout } = await promisify(execFile)(provideRedisBenchmark(), args.map(String), { timeout: 60_000 });
  const [heading, figures] = stdout
    .trim()
    .split('\n')
    .slice(-2)
    .map((line) => JSON.parse(`[${line}]`));
  const column = (name) => Number(figures[heading.indexOf(name)]);
  return { rate: column('rps'), p99: column('p99_latency_ms') };
}

async function measure(sides, workload) {
  const { name, connections, depth, keys = 10_000 } = workload;
  // Every key gets a value of this workload's size, but for about one in 20,000.
  const fill = {
    ...workload,
    words: ['-t', 'SET'],
    connections: 4,
    depth: workload.bytes ? 1 : 100,
    requests: 10 * keys,
  };
  for (const side of sides) await run(side, fill);
  const runs = sides.map(() => []);
  for (let round = 0; round < Number(flags.rounds); round++) {
    for (const index of round % 2 === 0 ? [0, 1] : [1, 0]) runs[index].push(await run(sides[index], workload));
  }
  const [ours, theirs] = runs.map((each) => ({
    rate: median(each.map(({ rate }) => rate)),
    p99: median(each.map(({ p99 }) => p99)).toFixed(2),
  }));
  return {
    Work: name,
    'Connections × depth': `${connections} × ${depth}`,
    'Slotwise, a second': whole(ours.rate),
    'twemproxy, a second': whole(theirs.rate),
    Ratio: ratio(ours.rate / theirs.rate),
    'Slotwise p99, ms': ours.p99,
    'twemproxy p99, ms': theirs.p99,
  };
}

const bed = await Bed.start();
try {
  const cluster = await bed.cluster();
  const nodeArgs = flags.profile ? ['--cpu-prof', `--cpu-prof-dir=${flags.profile}`] : [];
  const sides = [await cluster.proxy({ nodeArgs }), await startTwemproxy(bed)];
  const rows = [];
  for (const workload of WORKLOADS) {
    const title = `${workload.name} ${workload.connections}x${workload.depth}`;
    if (new RegExp(flags.work).test(title)) rows.push(await measure(sides, workload));
  }
  console.log(
    `redis-benchmark through one proxy process to three nodes. Medians of ${flags.rounds} alternating runs.\n`,
  );
  printTable(rows);
  await sides[0].kill('SIGTERM');
} finally {
  await bed.stop();
}
