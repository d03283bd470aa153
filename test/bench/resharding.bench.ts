import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { createHistogram } from 'node:perf_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { provideNewerServers, VALKEY_9 } from '../harness/newer-servers.ts';
import { median, printTable, ratio, whole } from './figures.ts';
import { SETUPS, slotOf, startAtomicMigration, startRedisCli, startSlotwise } from './resharding-sides.ts';

// npm run bench -- resharding [WORKLOAD…] [--runs 3] [--alone] [--mover scan] [--config LINE] [--small].
// `--small` gives `databases` a fiftieth of its keys, to try it out.
// `growth` takes 5 GB, so it runs only when named.
const { values: options, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    runs: { type: 'string', default: '3' },
    alone: { type: 'boolean' },
    small: { type: 'boolean' },
    mover: { type: 'string' },
    config: { type: 'string', multiple: true },
  },
});
const CALLS_PER_SECOND = 10_000;
provideNewerServers();
const REDIS_CLI = { name: 'redis-cli', start: startRedisCli, redis: { config: options.config } };
const ATOMIC = { name: 'Valkey 9', start: startAtomicMigration, redis: { ...VALKEY_9, config: options.config } };

const NOISE = createHash('shake256', { outputLength: 1 << 20 })
  .update('slotwise')
  .digest('base64');
const textOf = (index, length) => NOISE.slice((index * 7919) % 1_000_000).slice(0, length);
const keyOf = (index) => `customer:${index}`;

// The server cuts the values out of the noise, as `textOf` does, which loads them several times as fast as sending each.
const SET_EACH = `#!lua flags=allow-cross-slot-keys
local noise, length, repeats = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])
for index in string.gmatch(ARGV[4], '%d+') do
  local from = index * 7919 % 1000000 + 1
  redis.call('SET', 'customer:' .. index, string.rep(string.sub(noise, from, from + length - 1), repeats))
end`;

const strings =
  (length, repeats = 1) =>
  (admin, indexes) =>
    admin.eval(SET_EACH, 0, NOISE, length / repeats, repeats, indexes.join(' '));

const counters = (admin, indexes) =>
  admin.eval(
    `#!lua flags=allow-cross-slot-keys\nfor index in ARGV[1]:gmatch('%d+') do redis.call('SET', 'customer:' .. index, index) end`,
    0,
    indexes.join(' '),
  );

function hashes(admin, indexes) {
  const pipeline = admin.pipeline();
  for (const index of indexes) {
    pipeline.hset(
      keyOf(index),
      'name',
      textOf(index, 20),
      'plan',
      textOf(index + 1, 8),
      'visits',
      index,
      'note',
      textOf(index + 2, 40),
    );
    pipeline.expire(keyOf(index), 86_400 + (index % 1000));
  }
  return pipeline.exec();
}

/** Each key gets 20,000 elements from this command, with `i` and `text` in scope. */
const collections = (command) => async (admin, indexes) => {
  const script = `for i = 1, 20000 do local text = redis.sha1hex(i) redis.call(${command}) end`;
  for (const index of indexes) await admin.eval(script, 1, keyOf(index));
};

async function load(side, count, write) {
  for (let from = 0; from < count; from += 60_000) {
    const shares = new Map(side.servers.map((server) => [server, []]));
    for (let index = from; index < Math.min(count, from + 60_000); index++)
      shares.get(side.ownerOf(keyOf(index))).push(index);
    await Promise.all(Array.from(shares, ([{ admin }, indexes]) => indexes.length > 0 && write(admin, indexes)));
  }
}

const COUNT_KEYS = `local count = 0
for db in redis.call('INFO', 'keyspace'):gmatch('db(%d+):') do
  if db ~= '0' then redis.call('SELECT', db) end
  count = count + redis.call('DBSIZE') - #redis.call('KEYS', 'slotwise:*')
end
return count`;

const keysOn = ({ admin }) => admin.eval(COUNT_KEYS, 0);

/**
 * Seconds that a change takes and the keys that it moves, after making sure that none went missing. Counting the keys
 * stalls a server, so it is left out of what `around` is given to run.
 */
async function timed(side, change, around = (run) => run()) {
  await side.settle();
  const before = await Promise.all(side.servers.map(keysOn));
  const figures = await around(async () => {
    const started = performance.now();
    await side[change]();
    return { seconds: (performance.now() - started) / 1000 };
  });
  const after = await Promise.all(side.servers.map(keysOn));
  const sum = (counts) => counts.reduce((a, b) => a + b);
  if (sum(before) !== sum(after)) throw new Error(`There were ${sum(before)} keys, and now there are ${sum(after)}.`);
  return { ...figures, keys: Math.abs(after[3] - before[3]) };
}

/** 80% GET and 20% SET on the loaded keys, but for those of one slot. */
const mixedCalls = (count, spared) => (client, sent) => {
  const index = (sent * 7919) % count;
  if (slotOf(keyOf(index)) === spared) return undefined;
  return sent % 5 ? client.get(keyOf(index)) : client.set(keyOf(index), textOf(sent, 100));
};

const growUnderTraffic = (side, call, perSecond = CALLS_PER_SECOND) =>
  timed(side, 'grow', (grow) => underTraffic(side, call, perSecond, grow));

/** Makes calls at a fixed rate, whatever the answers do, while `work` runs. */
async function underTraffic(side, call, perSecond, work) {
  const client = await side.connect();
  const nanoseconds = createHistogram();
  let failed = 0;
  let [sent, open, running] = [0, 0, true];
  const began = performance.now();
  const traffic = (async () => {
    while (running || open > 0) {
      while (running && sent < ((performance.now() - began) * perSecond) / 1000) {
        const started = performance.now();
        const answer = call(client, sent++);
        if (!answer) continue;
        open++;
        answer
          .then(
            (reply) => reply ?? failed++,
            () => failed++,
          )
          .then(() => (open--, nanoseconds.record(Math.ceil(1e6 * (performance.now() - started)))));
      }
      await sleep(1);
    }
  })();
  await sleep(1000);
  nanoseconds.reset();
  const result = await work();
  running = false;
  await traffic;
  client.disconnect();
  return { ...result, failed, worstMs: nanoseconds.max / 1e6, tailMs: nanoseconds.percentile(99.9) / 1e6 };
}

/** Runs `round` on both sides in turn, and gives each side's results. */
async function alternate(peer, prepare, round) {
  const sides = await Promise.all([
    startSlotwise(peer.redis, options.mover),
    ...(options.alone ? [] : [peer.start(peer.redis)]),
  ]);
  const results = sides.map(() => []);
  await Promise.all(sides.map(prepare));
  for (let run = 0; run < Number(options.runs); run++) {
    for (const [index, side] of sides.entries()) results[index].push(await round(side));
  }
  await Promise.all(sides.map((side) => side.stop()));
  return results;
}

const speeds = [];
const stalls = [];

function addSpeed(work, peer, results, pick) {
  const [ours, theirs = NaN] = results.map((runs) => median(runs.map(pick).map(({ keys, seconds }) => keys / seconds)));
  speeds.push({
    Work: work,
    Peer: peer.name,
    'Slotwise, keys/s': whole(ours),
    'Peer, keys/s': whole(theirs),
    Ratio: ratio(ours / theirs),
  });
}

function addStall(work, peer, results) {
  const [ours, theirs = NaN] = results.map((runs) => median(runs.map(({ worstMs }) => worstMs)));
  const all = (pick) => results.map((runs) => runs.map(pick).join(' ')).join(' vs ');
  stalls.push({
    Work: work,
    Peer: peer.name,
    'Slotwise, worst call': `${ours.toFixed(1)} ms`,
    'Peer, worst call': `${theirs.toFixed(1)} ms`,
    Ratio: ratio(ours / theirs),
    'Each run, ms': all(({ worstMs }) => Math.round(worstMs)),
    '99.9th percentile, ms': results.map((runs) => median(runs.map(({ tailMs }) => tailMs)).toFixed(1)).join(' vs '),
    'Failed calls': all(({ failed }) => failed),
  });
}

const idle =
  (work, count, write, peer = REDIS_CLI) =>
  async () => {
    const changes = peer === ATOMIC ? ['grow', 'shrink', 'replace', 'replace'] : ['grow', 'shrink'];
    const results = await alternate(
      peer,
      (side) => load(side, count, write),
      async (side) => {
        const round = [];
        for (const change of changes) round.push(await timed(side, change));
        return round;
      },
    );
    addSpeed(`${work}, 3 → 4`, peer, results, ([grown]) => grown);
    addSpeed(`${work}, 4 → 3`, peer, results, ([, shrunk]) => shrunk);
    if (peer === ATOMIC) addSpeed(`${work}, one node replaced`, peer, results, ([, , replaced]) => replaced);
  };

const traffic = (peer) => async () => {
  const work = `2,000,000 keys under ${whole(CALLS_PER_SECOND)} calls/s, 3 → 4`;
  const results = await alternate(
    peer,
    (side) => load(side, 2_000_000, strings(100)),
    (side) => growUnderTraffic(side, mixedCalls(2_000_000)).finally(() => timed(side, 'shrink')),
  );
  addSpeed(work, peer, results, (run) => run);
  addStall(work, peer, results);
};

const BUILD_ZSET = "for i = ARGV[1] + 1, ARGV[1] + 100000 do redis.call('ZADD', KEYS[1], i, 'member:' .. i) end";

/** Moves a sorted set while `callsFor` its key and slot are made. */
const sortedSet = (work, peer, members, callsFor, perSecond) => async () => {
  const prepare = (side) => load(side, 20_000, strings(100));
  const results = await alternate(peer, prepare, async (side) => {
    const slot = await side.slotThatMoves();
    let index = 0;
    while (slotOf(`board:${index}`) !== slot) index++;
    const [key, client] = [`board:${index}`, await side.connect()];
    for (let from = 0; from < members; from += 100_000) await client.eval(BUILD_ZSET, 1, key, from);
    const result = await growUnderTraffic(side, callsFor(key, slot), perSecond);
    const hasMoved = (await side.servers[3].admin.info('memory')).match(/used_memory:(\d+)/)[1] > 50 * members;
    if (!hasMoved || (await client.zcard(key)) !== members) throw new Error('The sorted set did not move.');
    await client.del(key);
    client.disconnect();
    await timed(side, 'shrink');
    return result;
  });
  addStall(work, peer, results);
};

const WORKLOADS = {
  strings: idle('2,000,000 keys of 100 bytes', 2_000_000, strings(100)),
  large: idle('60,000 keys of 16 KB', 60_000, strings(16_384)),
  compressible: idle('200,000 compressible keys of 2 KB', 200_000, strings(2048, 64)),
  counters: idle('2,000,000 counters', 2_000_000, counters),
  hashes: idle('500,000 small hashes with expiries', 500_000, hashes),
  lists: idle('100 lists of 20,000 elements', 100, collections("'RPUSH', KEYS[1], text")),
  streams: idle('100 streams of 20,000 entries', 100, collections("'XADD', KEYS[1], i .. '-1', 'text', text")),
  few: idle('20,000 keys of 100 bytes', 20_000, strings(100)),
  traffic: traffic(REDIS_CLI),
  zset: sortedSet('Other slots, while a million-member sorted set moves', REDIS_CLI, 1_000_000, (_, slot) =>
    mixedCalls(20_000, slot),
  ),
  atomic: idle('2,000,000 keys of 100 bytes', 2_000_000, strings(100), ATOMIC),
  'atomic-traffic': traffic(ATOMIC),
  'atomic-busy': sortedSet(
    'A sorted set of 1,500,000 members under 20,000 writes/s',
    ATOMIC,
    1_500_000,
    (key) => (client, sent) => client.zincrby(key, 1, `member:${1 + ((sent * 7919) % 1_500_000)}`),
    20_000,
  ),

  /** The same keys in the same slots, all in database 0 or dealt out to four databases. */
  async databases() {
    const count = options.small ? 40_000 : 2_000_000;
    const start = async (databases) => {
      const spread = Object.fromEntries(databases.map((db) => [db, ['*']]));
      const side = await startSlotwise(REDIS_CLI.redis, options.mover, { keyMapping: { type: 'crc16', spread } });
      await load(side, count, async (admin, indexes) => {
        for (const db of databases.toReversed()) {
          await admin.select(db);
          await strings(100)(
            admin,
            indexes.filter((index) => index % databases.length === db),
          );
        }
      });
      return side;
    };
    const sides = await Promise.all([start([0]), start([0, 1, 2, 3])]);
    const seconds = { grow: [[], []], shrink: [[], []] };
    for (let run = 0; run < Number(options.runs); run++) {
      for (const [index, side] of sides.entries())
        for (const change of ['grow', 'shrink']) seconds[change][index].push((await timed(side, change)).seconds);
    }
    await Promise.all(sides.map((side) => side.stop()));
    const rowOf = (change, runs) => {
      const [one, four] = runs.map((each) => median(each));
      return {
        Work: `${whole(count)} keys of 100 bytes, ${change}`,
        'One database, s': one.toFixed(2),
        'Four databases, s': four.toFixed(2),
        Ratio: (four / one).toFixed(2),
      };
    };
    printTable([rowOf('3 → 4', seconds.grow), rowOf('4 → 3', seconds.shrink)]);
  },

  async setups() {
    const rows = [];
    for (const [name, setup] of Object.entries(SETUPS)) {
      const side = await startSlotwise(REDIS_CLI.redis, options.mover, setup());
      await load(side, 1_000_000, strings(100));
      const seconds = async (change) => (await timed(side, change)).seconds.toFixed(1);
      rows.push({ '1,000,000 keys on': name, '3 → 4, s': await seconds('grow'), '4 → 3, s': await seconds('shrink') });
      await side.stop();
    }
    printTable(rows);
  },

  async growth() {
    const rows = [];
    for (const count of [2_000_000, 20_000_000]) {
      const side = await startSlotwise(REDIS_CLI.redis, options.mover);
      await load(side, count, strings(100));
      let [slowestMs, moving] = [0, true];
      const asking = (async () => {
        for (; moving; await sleep(100)) {
          const started = performance.now();
          await side.map();
          slowestMs = Math.max(slowestMs, performance.now() - started);
        }
      })();
      const { seconds, keys } = await timed(side, 'grow').finally(() => (moving = false));
      await asking;
      const peakKb = Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${side.pid}/status`, 'utf8'))[1]);
      rows.push({
        Keys: whole(count),
        Seconds: seconds.toFixed(1),
        'Keys moved/s': whole(keys / seconds),
        "Coordinator's peak memory": `${whole(peakKb / 1024)} MB`,
        'Slowest GET …/map': `${whole(slowestMs)} ms`,
      });
      await side.stop();
    }
    printTable(rows);
  },
};

const chosen = positionals.length > 0 ? positionals : Object.keys(WORKLOADS).filter((name) => name !== 'growth');
for (const name of chosen) {
  if (!WORKLOADS[name]) throw new Error(`Choose workloads from: ${Object.keys(WORKLOADS).join(', ')}.`);
  if (name.startsWith('atomic') && VALKEY_9.missing) console.log(`${name} is left out, since it needs Valkey 9.\n`);
  else await WORKLOADS[name]();
}
for (const rows of [speeds, stalls]) if (rows.length > 0) printTable(rows);
