// Holds a migration's percent and time left against what then happens. `npm run bench -- progress limit` runs the
// cases whose name matches. With SLOTWISE_RECORD set to a file, it also writes there what each case showed.
import { randomBytes } from 'node:crypto';
import { appendFileSync } from 'node:fs';
import { hasEnded } from '@slotwise/protocol';
import { Bed } from '../harness/bed.ts';
import { countUp, fill } from '../harness/keyspace.ts';
import { until } from '../harness/until.ts';
import { printTable } from './figures.ts';

const CASES = [
  { name: '40,000 keys of 2 kB, limit of 1 MB/s', keys: 40_000, bytes: 2000, maxBytesPerSecond: 1_000_000 },
  { name: '2,000,000 keys of 100 B, idle', keys: 2_000_000, bytes: 100 },
  { name: '2,000,000 keys of 100 B, under traffic', keys: 2_000_000, bytes: 100, traffic: true },
  { name: '1,000,000 keys of 100 B, a trusted user', keys: 1_000_000, bytes: 100, trusted: true },
];
const MOVERS = { stream: 'auto', scan: 'scan' };

async function follow(bed, mover, { keys, bytes, maxBytesPerSecond, traffic, trusted }) {
  const cluster = await bed.cluster({ nodes: 1, spares: 1, redis: { config: ['enable-debug-command local'] } });
  const [source, target] = cluster.servers;
  if (maxBytesPerSecond) await fill(source.admin, keys, { value: () => randomBytes(bytes) });
  else await source.admin.debug('POPULATE', keys, 'key', bytes);
  if (trusted) await bed.api.updateCluster({ name: cluster.name, body: { trustedUsers: ['tester'] } });
  const counting = traffic && countUp(await cluster.connect(), ['a', 'b', 'c', 'd'], 8, 0);
  source.admin.disconnect();
  const { id } = await cluster.start({ addNodes: [target.node], mover: MOVERS[mover] }, { maxBytesPerSecond });
  const shown = [];
  const look = async () => {
    shown.push({ ...(await bed.api.getMigration({ name: cluster.name, id })), at: Date.now() });
    return hasEnded(shown.at(-1));
  };
  await until('the migration to end', look, { everyMs: 200, timeoutMs: 600_000 });
  await counting?.stop();
  await Promise.all(cluster.servers.map((server) => server.stop()));
  const { state, sources } = shown.at(-1);
  if (state !== 'completed' || sources[0].mover !== mover) throw new Error(`It ${state}. ${sources[0].moverReason}`);
  return shown;
}

function score(shown) {
  const end = shown.at(-1);
  const endedAt = Date.parse(end.finishedAt);
  const running = shown.filter(({ state }) => state === 'running');
  const guesses = running
    .filter(({ etaSeconds }) => etaSeconds !== undefined)
    .map(({ etaSeconds, at }) => ({ etaSeconds, left: (endedAt - at) / 1000 }))
    .map((guess) => ({ ...guess, miss: Math.abs(guess.etaSeconds - guess.left) / Math.max(3, guess.left / 4) }));
  const worst = guesses.toSorted((a, b) => b.miss - a.miss)[0];
  const points = running.map(({ progress, bytesCopied }) => 100 * Math.abs(progress - bytesCopied / end.bytesCopied));
  return {
    'Planned, s': end.report.planned.seconds,
    'Took, s': ((endedAt - Date.parse(end.startedAt)) / 1000).toFixed(1),
    'Percent: worst miss, points': Math.max(...points).toFixed(1),
    'Looks with a time left': `${guesses.length} of ${running.length}`,
    'Within 25% or 3 s': guesses.filter(({ miss }) => miss <= 1).length,
    Worst: worst && `${worst.etaSeconds} s for ${worst.left.toFixed(1)} s`,
  };
}

const rows = [];
const bed = await Bed.start();
try {
  for (const setting of CASES.filter(({ name }) => name.match(process.argv[2] ?? ''))) {
    // Limited migrations leave the processors free, so they run side by side.
    let turn;
    const runs = Object.keys(MOVERS).map(async (mover) => {
      const run = () => follow(bed, mover, setting);
      const shown = await (turn = setting.maxBytesPerSecond || !turn ? run() : turn.then(run));
      const { SLOTWISE_RECORD } = process.env;
      if (SLOTWISE_RECORD) appendFileSync(SLOTWISE_RECORD, `${JSON.stringify({ ...setting, mover, shown })}\n`);
      return { Case: setting.name, Mover: mover, ...score(shown) };
    });
    rows.push(...(await Promise.all(runs)));
  }
} finally {
  await bed.stop();
}
printTable(rows);
