import { resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { Bed } from '../harness/bed.ts';
import { until } from '../harness/until.ts';
import { median, printTable, whole } from './figures.ts';
import { figuresOf, timeMaps } from './watchers.ts';

// Standby coordinators on a PostgreSQL server of this machine, with default settings throughout.
// `npm run bench -- availability takeover` runs one part: takeover, freeze or watchers.
// With `--release DIR`, a built clone of 0.1.0 joins the part `freeze`.
const TAKEOVERS = 5;
const MIGRATIONS = 20;
const WARM_UP_MIGRATIONS = 2;
const WATCHERS = 10_000;
const KEY = 'busy';

const { values, positionals } = parseArgs({ options: { release: { type: 'string' } }, allowPositionals: true });

const spread = (name, values) => ({
  [`${name}, median ms`]: median(values).toFixed(1),
  'Longest ms': Math.max(...values).toFixed(1),
});

/** From the signal until a change that was sent to the standby at that moment has been made and answered. */
async function takeover() {
  const SIGNALS = {
    Killed: (leader) => (leader.signal('SIGKILL'), () => leader.restart()),
    Stopped: (leader) => (leader.signal('SIGSTOP'), () => leader.signal('SIGCONT')),
    'Cut off from the database': (leader) => leader.relay.partition(),
    'Shut down with SIGTERM': (leader) =>
      (
        (exited) => () =>
          exited.then(() => leader.start())
      )(leader.kill('SIGTERM')),
  };
  const bed = await Bed.start({ coordinators: 2 });
  const rows = [];
  try {
    const { name } = await bed.cluster({ nodes: 2 });
    for (const [fault, strike] of Object.entries(SIGNALS)) {
      const times = [];
      while (times.length < TAKEOVERS) {
        const leader = await bed.standbys.leader();
        const { api } = bed.standbys.coordinators.find((each) => each !== leader);
        await until('a standby', async () => (await api.listCoordinators({})).items.length === 2);
        // The fault falls anywhere between two renewals of the lease.
        await sleep(250 + Math.random() * 250);
        const struckAt = performance.now();
        const restore = strike(leader);
        await api.updateCluster({ name, body: { minLiveNodes: 1 } });
        await bed.standbys.leader(leader);
        times.push(performance.now() - struckAt);
        await restore();
      }
      rows.push({ 'The leader is': fault, ...spread('Takeover', times) });
    }
  } finally {
    await bed.stop();
  }
  return rows;
}

/** A cluster with one busy slot. Its client watches the last coordinator, which is the standby if there is one. */
async function busySide({ coordinators = 0, release }) {
  const bin = release && resolve(release, 'apps/coordinator/dist/slotwise.js');
  const { connect } = await import(release ? resolve(release, 'apps/client-sdk/dist/index.js') : '@slotwise/client');
  const bed = await Bed.start({ coordinators, bin, direct: true });
  // Release 0.1.0 has no seal, and always scans.
  const cluster = await bed.cluster({ nodes: 2 });
  const client = await connect({ ...(await cluster.access()), coordinator: bed.url.split(',')[0] });
  bed.onStop(() => client.disconnect());
  return { bed, cluster, client, mover: release ? undefined : 'scan', freezes: [], calls: [] };
}

/** Scans the busy slot to the other node, while its client writes without a pause. */
async function moveBusySlot({ cluster, client, mover, freezes, calls }) {
  const { slot, node } = await cluster.locate(KEY);
  let [longestCall, isDone] = [0, false];
  const moves = [{ slots: String(slot), to: node === 'n1' ? 'n2' : 'n1' }];
  const moving = cluster.migrate({ moves, mover }).finally(() => (isDone = true));
  while (!isDone) {
    const sentAt = performance.now();
    await client.incr(KEY);
    longestCall = Math.max(longestCall, performance.now() - sentAt);
  }
  freezes.push((await moving).report.longestFreezeMs);
  calls.push(longestCall);
}

/** The sides take turns, one migration each. */
async function freeze() {
  const kinds = {
    ...(values.release && { 'SQLite, release 0.1.0': { release: values.release } }),
    SQLite: {},
    PostgreSQL: { coordinators: 1 },
    'PostgreSQL, through a standby': { coordinators: 2 },
  };
  const sides = await Promise.all(Object.values(kinds).map(busySide));
  for (let round = 0; round < WARM_UP_MIGRATIONS + MIGRATIONS; round++)
    for (const side of sides) await moveBusySlot(side);
  await Promise.all(sides.map(({ bed }) => bed.stop()));
  return sides.map(({ freezes, calls }, index) => ({
    Database: Object.keys(kinds)[index],
    ...spread('Freeze', freezes.slice(WARM_UP_MIGRATIONS)),
    'Slowest call, median ms': median(calls.slice(WARM_UP_MIGRATIONS)).toFixed(1),
  }));
}

async function watchers() {
  const bed = await Bed.start({ coordinators: 2, direct: true });
  const figures = await timeMaps(bed, await bed.cluster({ nodes: 2 }), WATCHERS);
  const { memoryMiB } = await figuresOf(bed);
  await bed.stop();
  return [{ Watchers: whole(WATCHERS), ...figures, 'Memory of both, MiB': whole(memoryMiB) }];
}

const PARTS = { takeover, freeze, watchers };
for (const part of positionals.length > 0 ? positionals : Object.keys(PARTS)) printTable(await PARTS[part]());
