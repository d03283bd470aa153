import { setTimeout as sleep } from 'node:timers/promises';
import { HEARTBEAT_MS } from '@slotwise/protocol';
import { Bed } from '../harness/bed.ts';
import { until } from '../harness/until.ts';
import { printTable, whole } from './figures.ts';
import { figuresOf, timeMaps } from './watchers.ts';

// One coordinator with real nodes and many watchers, at a tenth of the size and at full size. The watchers share this
// process and the machine with it, so the time to reach them includes their reading in turn.
// `npm run bench -- scale 5000 50` runs one size: watchers, then nodes.
const given = process.argv.slice(2).map(Number);
const SIZES =
  given.length > 0
    ? [given]
    : [
        [200, 10],
        [2000, 100],
      ];
/** Long enough for a heartbeat, which tells each client how many they are. */
const QUIET_MS = HEARTBEAT_MS + 500;
const AT_ONCE = 100;

async function inBatches(count, make) {
  const made = [];
  while (made.length < count) {
    made.push(...(await Promise.all(Array.from({ length: Math.min(AT_ONCE, count - made.length) }, make))));
  }
  return made;
}

/**
 * Real SDK clients, which report every few seconds and come back by their own back-off after a SIGKILL. Each connects
 * to every node of its cluster, which is too many sockets for one machine, so theirs is a one-node cluster beside the big one.
 */
async function timeRestart(bed, count) {
  const cluster = await bed.cluster({ nodes: 1 });
  await cluster.connect();
  await inBatches(count - 1, () => cluster.connect());
  await until('every client to watch', async () => (await figuresOf(bed)).watchers === count);
  const before = await figuresOf(bed);
  await sleep(QUIET_MS);
  const after = await figuresOf(bed);

  await bed.coordinator.restart();
  const listeningAt = performance.now();
  let areBack = false;
  /** Asks again and again until every client is back, and gives how long the slowest answer took. */
  const slowestOf = async (ask) => {
    let slowestMs = 0;
    const timeOne = async () => {
      const askedAt = performance.now();
      await ask();
      slowestMs = Math.max(slowestMs, performance.now() - askedAt);
      return areBack;
    };
    await until('every client to be back', timeOne, { everyMs: 100 });
    return slowestMs;
  };
  let backAt;
  const [scrapeMs, mapMs] = await Promise.all([
    slowestOf(async () => {
      areBack = (await figuresOf(bed)).watchers === count;
      backAt = performance.now();
    }),
    slowestOf(() => cluster.map()),
  ]);
  return {
    'Steady CPU': `${((100 * (after.cpuMs - before.cpuMs)) / QUIET_MS).toFixed(1)}%`,
    'Memory MiB': whole(after.memoryMiB),
    'Restart: all back in ms': whole(backAt - listeningAt),
    'Slowest scrape meanwhile, ms': whole(scrapeMs),
    'Slowest map meanwhile, ms': whole(mapMs),
  };
}

const rows = [];
for (const [watchers, nodes] of SIZES) {
  const bed = await Bed.start();
  try {
    const cluster = await bed.cluster({ nodes });
    const maps = await timeMaps(bed, cluster, watchers);
    rows.push({ Watchers: whole(watchers), Nodes: nodes, ...maps, ...(await timeRestart(bed, watchers)) });
  } finally {
    await bed.stop();
  }
}
printTable(rows);
