// What waiting for a replica costs, and what a failover does beside Sentinel and Redis Cluster.
// `npm run bench -- replicas throughput kill` runs only those parts. Together they take under eight minutes.
import { setTimeout as sleep } from 'node:timers/promises';
import { until } from '../harness/until.ts';
import { failedCalls } from './failed-calls.ts';
import { cutOffReplica, DETECTION_MS, KEY, redisCluster, sentinel, slotwise } from './failover-sides.ts';
import { median, printTable, whole } from './figures.ts';

const VALUE = 'x'.repeat(100);
const ROUNDS = 7;
const ROUND_MS = 250;
const SWITCHOVERS = 15;
const WRITE_EVERY_MS = 5;
const STRIKES = 3;
const MOST_OUTAGE_MS = 45_000;

async function callsPerSecond(inFlight, call) {
  const start = performance.now();
  let calls = 0;
  const caller = async () => {
    while (calls % 64 !== 0 || performance.now() - start < ROUND_MS) await call(`key:${calls++ % 10_000}`);
  };
  await Promise.all(Array.from({ length: inFlight }, caller));
  return (1000 * calls) / (performance.now() - start);
}

/** Both sides have a replica. A cache neither counts its writes nor waits, so the difference is all that a store adds. */
async function throughput() {
  const sides = await Promise.all(['cache', 'store'].map((purpose) => slotwise({ purpose })));
  const rows = [];
  for (const [work, inFlight] of [
    ['SET', 256],
    ['SET', 1],
    ['GET', 256],
  ]) {
    const rates = [[], []];
    for (let round = 0; round <= ROUNDS; round++) {
      for (const [index, { client }] of sides.entries()) {
        const rate = await callsPerSecond(inFlight, (key) =>
          work === 'SET' ? client.set(key, VALUE) : client.get(key),
        );
        if (round > 0) rates[index].push(rate);
      }
    }
    const [alone, waiting] = rates.map(median);
    rows.push({
      Work: work,
      'In flight': inFlight,
      '`cache`, a second': whole(alone),
      '`store`, a second': whole(waiting),
      Kept: `${whole((100 * waiting) / alone)}%`,
    });
  }
  await Promise.all(sides.map((side) => side.stop()));
  printTable(rows);
}

/** The longest call of 16 callers in each switchover, up to when the former primary is in sync again. */
async function pause() {
  const { client, switchOver, inSync, stop } = await slotwise();
  let [longest, failed, isOver] = [0, 0, false];
  const callers = Array.from({ length: 16 }, async (_, caller) => {
    for (; !isOver; await sleep(1)) {
      const start = performance.now();
      await client.incr(`count:${caller}`).catch(() => failed++);
      longest = Math.max(longest, performance.now() - start);
    }
  });
  const pauses = [];
  while (pauses.length < SWITCHOVERS) {
    await sleep(200);
    longest = 0;
    await switchOver();
    await inSync();
    pauses.push(longest);
  }
  isOver = true;
  await Promise.all(callers).finally(stop);
  const [usual, worst] = [median(pauses), Math.max(...pauses)].map(whole);
  printTable([{ Switchovers: SWITCHOVERS, 'Median pause (ms)': usual, 'Longest (ms)': worst, 'Failed calls': failed }]);
}

const FAULTS = {
  kill: ({ primary }) => primary.kill(),
  stop: ({ primary }) => primary.signal('SIGSTOP'),
  'empty-restart': ({ primary }) => primary.restart(),
  async 'cut-and-kill'({ primary }) {
    await cutOffReplica(primary);
    await sleep(500);
    await primary.kill();
  },
  switchover: (side) => side.switchOver(),
};

/** Adds numbers to a set at a steady pace, whatever the answers. The outage is the longest time with no acknowledgement. */
async function suffer(side, fault) {
  const { client } = side;
  await client.sadd(KEY, 0);
  const acknowledged = [];
  let [issued, lastAt, outage, newest] = [0, performance.now(), 0, 0];
  const writer = setInterval(() => {
    const number = ++issued;
    const note = () => {
      acknowledged.push(number);
      newest = Math.max(newest, number);
      outage = Math.max(outage, performance.now() - lastAt);
      lastAt = performance.now();
    };
    client.sadd(KEY, number).then(note, () => {});
  }, WRITE_EVERY_MS);
  // The fault falls at a random point between two of a side's checks.
  await sleep(2000 + 1000 * Math.random());
  await fault(side);
  const lastBefore = issued + 10;
  const isBack = await until('writes to resume', () => newest > lastBefore, { timeoutMs: MOST_OUTAGE_MS }).catch(
    () => {},
  );
  await sleep(2000);
  clearInterval(writer);
  if (!isBack) return { outage: Infinity, lost: NaN };
  const expected = [...acknowledged];
  const kept = new Set((await client.smembers(KEY)).map(Number));
  return { outage, lost: expected.filter((number) => !kept.has(number)).length };
}

/** At their defaults the peers take up to half a minute to notice a fault, so they are struck once. */
const SIDES = {
  Slotwise: { start: slotwise },
  'Sentinel, 1.5 s': { start: () => sentinel(DETECTION_MS) },
  'Sentinel, default 30 s': { start: sentinel, strikes: 1 },
  'Redis Cluster, 1.5 s': { start: () => redisCluster(DETECTION_MS) },
  'Redis Cluster, default 15 s': { start: redisCluster, strikes: 1 },
};

/** The median outage, and the most writes that one strike lost. Each strike gets new servers. */
async function strikeSide({ start, strikes = STRIKES }, fault) {
  const outcomes = [];
  while (outcomes.length < strikes) {
    const side = await start();
    outcomes.push(await suffer(side, fault).finally(side.stop));
  }
  const seconds = median(outcomes.map(({ outage }) => outage)) / 1000;
  return `${seconds.toFixed(2)} s, ${whole(Math.max(...outcomes.map(({ lost }) => lost)))} lost`;
}

/** The sides mostly wait for timers, so they are struck side by side. */
const strike = (fault) => Promise.all(Object.values(SIDES).map((side) => strikeSide(side, fault)));

const PARTS = { throughput, pause, 'failed-calls': failedCalls };
const names = Object.keys({ ...PARTS, ...FAULTS });
const chosen = process.argv.length > 2 ? process.argv.slice(2) : names;
if (!chosen.every((name) => names.includes(name))) {
  console.error(`Choose from: ${names.join(', ')}.`);
  process.exit(2);
}
// Servers end with this process only if it exits in the ordinary way.
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(1));

const rows = Object.keys(SIDES).map((name) => ({ 'Outage, and writes lost': name }));
for (const name of chosen) {
  if (name in PARTS) await PARTS[name]();
  else (await strike(FAULTS[name])).forEach((outcome, index) => (rows[index][name] = outcome));
}
if (chosen.some((name) => name in FAULTS)) printTable(rows);
// The peers' clients go on retrying the calls that they had queued.
process.exit(0);
