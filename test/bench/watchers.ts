import { get } from 'node:http';
import { mapEvents, request } from '@slotwise/protocol';
import { createParser } from 'eventsource-parser';
import { until } from '../harness/until.ts';
import { median, whole } from './figures.ts';

const MIGRATIONS = 12;
const WARM_UP_MIGRATIONS = 2;

const coordinatorsOf = (bed) => bed.standbys?.coordinators ?? [bed.coordinator];

/** Summed over the coordinators. */
export async function figuresOf(bed) {
  const scrape = async (coordinator) => (await request(coordinator, '/metrics')).text();
  const text = (await Promise.all(coordinatorsOf(bed).map(scrape))).join('\n');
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
function openWatcher(coordinator, name, onMap) {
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

/** Real one-slot migrations. Each map is timed from just before its commit until the last watcher has it. */
export async function timeMaps(bed, cluster, count) {
  const arrivals = new Map();
  const note = ({ version }) =>
    arrivals.set(version, { heard: (arrivals.get(version)?.heard ?? 0) + 1, at: Date.now() });
  const all = coordinatorsOf(bed);
  const rushAt = performance.now();
  const streams = await Promise.all(
    Array.from({ length: count }, (_, index) => openWatcher(all[index % all.length], cluster.name, note)),
  );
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
