// What 16 callers notice of a failover: calls that fail, and writes that are lost or applied twice.
import { execFile } from 'node:child_process';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { until } from '../harness/until.ts';
import { cutOffReplica, DETECTION_MS, KEY, redisCluster, sentinel, slotwise } from './failover-sides.ts';
import { printTable, whole } from './figures.ts';

const CALLERS = 16;
const PEER_STRIKES = 2;
const DOWN_MS = 300;

/** A signal from this process would always fall between two turns of the callers' event loop, so another sends it. */
const signalSoon = ({ pid }, signal) =>
  promisify(execFile)('sh', ['-c', `sleep ${(0.05 + Math.random() / 10).toFixed(4)}; kill -${signal} ${pid}`]);

const FAULTS = {
  'Cut off, then killed': { strikes: 20, begin: (primary) => cutOffReplica(primary).then(() => sleep(DOWN_MS)) },
  'Stopped, then killed': { strikes: 20, begin: (primary) => signalSoon(primary, 'STOP').then(() => sleep(DOWN_MS)) },
  'Killed at a random instant': { strikes: 50, begin: (primary) => signalSoon(primary, 'KILL') },
};

/** Each caller increments a counter of its own, one call after another, so each reply says what became of the last. */
async function suffer({ client, primary }, { begin }) {
  const outcome = { failed: 0, failedAtFirst: 0, lost: 0, doubled: 0 };
  const answeredAt = Array(CALLERS).fill(0);
  let isOver = false;
  async function caller(_, index) {
    const key = `{${KEY}}:${index}`;
    for (let [last, unknown] = [await client.incr(key), 0]; !isOver;) {
      const startedAt = performance.now();
      const value = await client.incr(key).catch(() => sleep(10));
      if (value === undefined) {
        outcome.failed++;
        if (unknown++ === 0) outcome.failedAtFirst++;
        continue;
      }
      outcome.lost += Math.max(0, last + 1 - value);
      outcome.doubled += Math.max(0, value - last - 1 - unknown);
      [last, unknown, answeredAt[index]] = [value, 0, startedAt];
    }
  }
  const allAnswered = (since) => until('every caller to be answered', () => answeredAt.every((at) => at > since));
  const callers = answeredAt.map(caller);
  await allAnswered(0);
  await begin(primary);
  await primary.kill();
  await allAnswered(performance.now());
  isOver = true;
  await Promise.all(callers);
  return outcome;
}

function rowOf(side, fault, outcomes) {
  const total = (field) => outcomes.reduce((sum, outcome) => sum + outcome[field], 0);
  return {
    Side: side,
    'The primary is': fault,
    Failovers: outcomes.length,
    'With no failed call': `${whole((100 * outcomes.filter(({ failed }) => failed === 0).length) / outcomes.length)}%`,
    'Failed calls': total('failed'),
    'Of those caught': `${((100 * total('failedAtFirst')) / (CALLERS * outcomes.length)).toFixed(1)}%`,
    Lost: whole(total('lost')),
    'Applied twice': total('doubled'),
  };
}

/** One node is struck over and over, and its former primary comes back as the replica each time. */
async function strikeSlotwise() {
  const side = await slotwise();
  const rows = [];
  for (const [name, fault] of Object.entries(FAULTS)) {
    const outcomes = [];
    while (outcomes.length < fault.strikes) {
      outcomes.push(await suffer(side, fault));
      await side.recover();
    }
    rows.push(rowOf('Slotwise', name, outcomes));
  }
  await side.stop();
  return rows;
}

async function strikePeer([peer, start]) {
  const rows = [];
  for (const [name, fault] of Object.entries(FAULTS)) {
    const outcomes = [];
    while (outcomes.length < PEER_STRIKES) {
      const side = await start(DETECTION_MS);
      outcomes.push(await suffer(side, fault).finally(side.stop));
    }
    rows.push(rowOf(peer, name, outcomes));
  }
  return rows;
}

export async function failedCalls() {
  const ours = await strikeSlotwise();
  const peers = await Promise.all(
    Object.entries({ Sentinel: sentinel, 'Redis Cluster': redisCluster }).map(strikePeer),
  );
  printTable([...ours, ...peers.flat()]);
}
