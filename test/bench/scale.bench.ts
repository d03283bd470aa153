import { get } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { HEARTBEAT_MS, mapEvents, request } from '@slotwise/protocol';
import { createParser } from 'eventsource-parser';
import { Bed } from '../harness/bed.ts';
import { until } from '../harness/until.ts';
import { median, printTable, whole } from './figures.ts';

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
const MIGRATIONS = 12;
const WARM_UP_MIGRATIONS = 2;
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

async function figuresOf({ coordinator }) {
  const text = await (await request(coordinator, '/metrics')).text();
  const read = (name) =>
    Array.from(text.matchAll(new RegExp(`^${name}\\S* (.*)$`, 'gm'))).reduce(
      (sum, [, value]) => sum + Number(value),
      0,
    );
  return {
    cpuMs: read('process_cpu_seconds_total') * 1000,
    memoryMiB: read('process_resident_memory_bytes') / 2 ** 20,
    watchers: read('slotwise_watchers'),
  };
}

/** A bare watcher, which reads the stream as the SDK does. It resolves on its first map. */
function openWatcher({ coordinator }, name, onMap) {
  const url = `${coordinator.url}/v1/clusters/${name}/events?only=maps&maps=changes`;
  return new Promise((resolve, reject) => {
    get(url, { agent: false, headers: { authorization: `Bearer ${coordinator.token}` } }, (stream) => {
      const parser = createParser({ onEvent: mapEvents((map) => (onMap(map), resolve(stream))) });
      stream
        .setEncoding('utf8')
        .on('data', (text) => parser.feed(text))
        .on('error', reject);
    }).on('error', reject);
  });
}

/** Real one-slot migrations. Each map is timed from just before its commit in SQLite until the last watcher has it. */
async function timeMaps(bed, cluster, count) {
  const arrivals = new Map();
  const note = ({ version }) =>
    arrivals.set(version, { heard: (arrivals.get(version)?.heard ?? 0) + 1, at: Date.now() });
  const rushAt = performance.now();
  const streams = await Promise.all(Array.from({ length: count }, () => openWatcher(bed, cluster.name, note)));
  const rushMs = performance.now() - rushAt;
  let before, first;
  for (let round = 0; round < WARM_UP_MIGRATIONS + MIGRATIONS; round++) {
    if (round === WARM_UP_MIGRATIONS) [before, first] = [await figuresOf(bed), (await cluster.map()).version];
    await cluster.migrate({ moves: [{ slots: String(round), to: 'n2' }] });
    const { version } = await cluster.map();
    await until('every watcher to have the map', () => arrivals.get(version)?.heard === count);
  }
  const after = await figuresOf(bed);
  for (const stream of streams) stream.destroy();
  const { items } = await bed.api.listMapVersions({ name: cluster.name });
  const times = items
    .filter(({ version }) => version > first)
    .map(({ version, createdAt }) => arrivals.get(version).at - Date.parse(createdAt));
  return {
    'Map to all, median ms': whole(median(times)),
    'Slowest ms': whole(Math.max(...times)),
    'All connect at once, ms': whole(rushMs),
    'CPU ms a migration': whole((after.cpuMs - before.cpuMs) / MIGRATIONS),
  };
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
  let slowestMs = 0;
  await until(
    'every client to be back',
    async () => {
      const askedAt = performance.now();
      const { watchers } = await figuresOf(bed);
      slowestMs = Math.max(slowestMs, performance.now() - askedAt);
      return watchers === count;
    },
    { everyMs: 100 },
  );
  return {
    'Steady CPU': `${((100 * (after.cpuMs - before.cpuMs)) / QUIET_MS).toFixed(1)}%`,
    'Memory MiB': whole(after.memoryMiB),
    'Restart: all back in ms': whole(performance.now() - listeningAt),
    'Slowest answer meanwhile, ms': whole(slowestMs),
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
