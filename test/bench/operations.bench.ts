// What watching and sampling nodes costs, with default settings. `npm run bench -- operations 1000` watches that many.
import { setTimeout as sleep } from 'node:timers/promises';
import { RedisProcess } from '@slotwise/cli/sandbox';
import { Bed } from '../harness/bed.ts';
import { until } from '../harness/until.ts';
import { printTable, whole } from './figures.ts';

const WATCH_SECONDS = 5;

async function timed(work) {
  const start = performance.now();
  return [await work(), whole(performance.now() - start)];
}

async function withBed(work) {
  const bed = await Bed.start();
  return work(bed).finally(() => bed.stop());
}

async function watching(bed, count) {
  const servers = [];
  while (servers.length < count) {
    const server = await new RedisProcess({ config: ['hz 1'] }).start();
    bed.onStop(() => server.stop());
    servers.push(server);
  }
  const name = 'watched';
  await bed.api.createCluster({ body: { name, nodes: servers.map(({ url }, index) => ({ id: `n${index}`, url })) } });
  await until(
    'all to be up',
    async () => (await bed.api.getCluster({ name })).nodes.every(({ status }) => status === 'up'),
    { everyMs: 500 },
  );
  const metric = async (metricName) => {
    const headers = { authorization: `Bearer ${bed.coordinator.token}` };
    const text = await (await fetch(`${bed.coordinator.url}/metrics`, { headers })).text();
    return Number(new RegExp(`^${metricName} (.*)$`, 'm').exec(text)[1]);
  };
  const before = await metric('process_cpu_seconds_total');
  await sleep(WATCH_SECONDS * 1000);
  const cpu = ((await metric('process_cpu_seconds_total')) - before) / WATCH_SECONDS;
  const memory = await metric('process_resident_memory_bytes');
  const [, doctor] = await timed(() => bed.api.diagnose({ name }));

  const { runId } = (await bed.api.getMap({ name })).nodes[0];
  await servers[0].restart();
  const [, usableAfter] = await timed(() =>
    until('its users to be recreated', async () => (await bed.api.getMap({ name })).nodes[0].runId !== runId),
  );
  return {
    Nodes: whole(count),
    'Coordinator CPU, of one core': `${(cpu * 100).toFixed(1)}%`,
    'Memory (MB)': whole(memory / 2 ** 20),
    'Doctor (ms)': doctor,
    'Restarted node usable (ms)': usableAfter,
  };
}

async function sampling(bed) {
  const { name, servers } = await bed.cluster({ nodes: 1 });
  const { admin } = servers[0];
  const populate = async (command, count) => {
    for (let from = 0; from < count; from += 20_000) {
      await admin.eval(`for i = ${from + 1}, ${from + 20_000} do redis.call(${command}) end`, 0);
    }
  };
  const measure = async (data) => {
    await admin.config('SET', 'slowlog-log-slower-than', 200);
    await admin.config('SET', 'slowlog-max-len', 10_000);
    await admin.slowlog('RESET');
    const [load, ms] = await timed(() => bed.api.getSlotLoad({ name }));
    const longest = Math.max(0, ...(await admin.slowlog('GET', -1)).map(([, , microseconds]) => microseconds));
    await admin.config('SET', 'slowlog-log-slower-than', -1);
    return {
      'One node with': data,
      'Sample (ms)': ms,
      'Longest command (ms)': (longest / 1000).toFixed(1),
      'Biggest key found': load.biggestKeys[0].type,
    };
  };
  const set = "'SET', 'key:' .. i, string.rep('x', 100)";
  await populate(set, 20_000);
  const rows = [await measure('20,000 keys')];
  await populate(set, 2_000_000);
  rows.push(await measure('2,000,000 keys'));
  await populate("'ZADD', 'ranking', i, 'member:' .. i", 1_000_000);
  return [...rows, await measure('those and a million-member sorted set')];
}

const rows = [];
for (const count of process.argv.length > 2 ? process.argv.slice(2).map(Number) : [10, 100]) {
  rows.push(await withBed((bed) => watching(bed, count)));
}
printTable(rows);
printTable(await withBed(sampling));
