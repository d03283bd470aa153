// How long a client's write waits while keys move into its node, whose replica has a 40 Mbit/s link, and what the pacing
// costs a move whose replica keeps up. `npm run bench -- slow-replica 100` moves that many megabytes instead of 30.
import { setTimeout as sleep } from 'node:timers/promises';
import { Bed } from '../harness/bed.ts';
import { fill } from '../harness/keyspace.ts';
import { namesOn } from '../operations/setup.ts';
import { clusterOf, replicatedServer } from '../replicas/setup.ts';
import { serverWithSlowReplica } from '../replicas/slow-link.ts';
import { median, printTable, whole } from './figures.ts';

const MEGABYTES = Number(process.argv[2] ?? 30);
const VALUE = 'x'.repeat(1000);
const WRITERS = 4;
const WRITE_EVERY_MS = 5;

const TARGETS = [
  ['40 Mbit/s', 'replicated', (bed) => serverWithSlowReplica(bed, 'n2', 5e6)],
  ['Loopback', 'replicated', (bed) => replicatedServer(bed, 'n2')],
  ['Loopback', 'primary', (bed) => replicatedServer(bed, 'n2')],
];

async function measure(bed, target, acknowledge, mover) {
  const cluster = await clusterOf(bed, [await bed.server('n1'), target], { acknowledge });
  const client = await cluster.connect({ commandTimeout: 120_000 });
  await fill(client, 1000 * MEGABYTES, { prefix: '{b}', value: () => VALUE });
  const [key] = await namesOn(cluster, 'n2', 1);
  const { slot } = await cluster.locate('b');
  const plan = await cluster.plan({ moves: [{ slots: String(slot), to: 'n2' }], mover });
  const calls = [];
  let isMoving = true;
  const writing = Array.from({ length: WRITERS }, async (_, writer) => {
    for (; isMoving; await sleep(WRITE_EVERY_MS + writer)) {
      const start = performance.now();
      await client.incr(key);
      calls.push(performance.now() - start);
    }
  });
  const start = performance.now();
  const started = await bed.api.startMigration({ name: cluster.name, body: { planId: plan.id } });
  const { state, reason, sources } = await cluster.waitFor(started);
  const moveMs = performance.now() - start;
  isMoving = false;
  await Promise.all(writing);
  if (state !== 'completed') throw new Error(`The migration ${state}: ${reason}`);
  return {
    Mover: sources[0].mover,
    'Move, ms': whole(moveMs),
    'Median write, ms': whole(median(calls)),
    'Longest write, ms': whole(Math.max(...calls)),
  };
}

const bed = await Bed.start();
const rows = [];
try {
  for (const [link, acknowledge, startTarget] of TARGETS) {
    for (const mover of ['auto', 'scan']) {
      const figures = await measure(bed, await startTarget(bed), acknowledge, mover);
      rows.push({ "The replica's link": link, '`acknowledge`': `\`${acknowledge}\``, ...figures });
      await bed.clear();
    }
  }
} finally {
  await bed.stop();
}
printTable(rows);
