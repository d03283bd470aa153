import { setTimeout as sleep } from 'node:timers/promises';
import { Bed } from '../harness/bed.ts';
import { until } from '../harness/until.ts';
import { median, printTable, whole } from './figures.ts';
import { timeMaps } from './watchers.ts';

// Standby coordinators on a PostgreSQL server of this machine, with default settings throughout.
// `npm run bench -- availability takeover` runs one part: takeover, freeze or watchers.
const TAKEOVERS = 4;
const MIGRATIONS = 10;
const WARM_UP_MIGRATIONS = 2;
const WATCHERS = 10_000;
const KEY = 'busy';

async function withCluster(coordinators, work) {
  const bed = await Bed.start({ coordinators, direct: true });
  try {
    return await work(bed, await bed.cluster({ nodes: 2 }));
  } finally {
    await bed.stop();
  }
}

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

/** One busy slot is scanned to and fro. Its client, which writes without a pause, watches the last coordinator: the standby, if any. */
async function freeze() {
  const rows = [];
  for (const [database, coordinators] of Object.entries({
    SQLite: 0,
    PostgreSQL: 1,
    'PostgreSQL, through a standby': 2,
  })) {
    await withCluster(coordinators, async (bed, cluster) => {
      const client = await cluster.connect({ coordinator: bed.url.split(',')[0] });
      let [longestCall, isDone] = [0, false];
      const writing = (async () => {
        for (let sentAt; !isDone; longestCall = Math.max(longestCall, performance.now() - sentAt)) {
          sentAt = performance.now();
          await client.incr(KEY);
        }
      })();
      const [freezes, calls] = [[], []];
      for (let round = 0; round < WARM_UP_MIGRATIONS + MIGRATIONS; round++) {
        const { slot, node } = await cluster.locate(KEY);
        longestCall = 0;
        const moves = [{ slots: String(slot), to: node === 'n1' ? 'n2' : 'n1' }];
        const { report } = await cluster.migrate({ moves, mover: 'scan' });
        if (round < WARM_UP_MIGRATIONS) continue;
        freezes.push(report.longestFreezeMs);
        calls.push(longestCall);
      }
      isDone = true;
      await writing;
      rows.push({
        Database: database,
        ...spread('Freeze', freezes),
        'Slowest call, median ms': median(calls).toFixed(1),
      });
    });
  }
  return rows;
}

async function watchers() {
  const measure = async (bed, cluster) => ({
    Watchers: whole(WATCHERS),
    Coordinators: 2,
    ...(await timeMaps(bed, cluster, WATCHERS)),
  });
  return [await withCluster(2, measure)];
}

const PARTS = { takeover, freeze, watchers };
for (const part of process.argv.length > 2 ? process.argv.slice(2) : Object.keys(PARTS))
  printTable(await PARTS[part]());
