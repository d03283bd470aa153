import { existsSync, readFileSync } from 'node:fs';

export const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));

/** Through a Buffer, so that V8 holds it flat, like a string that a service has parsed or read. */
const flat = (text) => Buffer.from(text).toString();
const keysOf = (stem, count, length = 0) => times(count, (i) => flat(`${stem}:${i}`.padEnd(length, '_')));
const valueOf = (bytes) => flat('v'.repeat(bytes));

const KEYS = keysOf('customer', 20_000);
const VALUE = valueOf(100);
const pick = (keys, i) => keys[(i * 7919) % keys.length];
const fill = (keys, value) => (peer) => inBatches(keys, (key) => peer.set(key, value));
const fillKeys = fill(KEYS, VALUE);
const isLength = (length) => (reply) => reply.length === length;
const slices = (size) => times(KEYS.length / size, (i) => times(size, (j) => pick(KEYS, i * size + j)));

async function inBatches(items, act) {
  for (let at = 0; at < items.length; at += 200) await Promise.all(items.slice(at, at + 200).map(act));
}

/**
 * A workload has `step(peer, i)`, run by `inFlight` callers; `needs`, the operation that a peer must have; `load`,
 * which writes what it reads; and `check`, which the reply to step 0 must pass.
 */
function small(inFlight) {
  const counters = keysOf('counter', 20_000);
  const base = { inFlight, load: fillKeys, needs: 'get' };
  const isOk = (reply) => reply === 'OK';
  return {
    [`get-${inFlight}`]: { ...base, step: (peer, i) => peer.get(pick(KEYS, i)), check: isLength(100) },
    [`set-${inFlight}`]: { ...base, step: (peer, i) => peer.set(pick(KEYS, i), VALUE), check: isOk },
    ...(inFlight > 1 && {
      [`mix-${inFlight}`]: {
        ...base,
        step: (peer, i) => (i % 10 ? peer.get(pick(KEYS, i)) : peer.set(pick(KEYS, i), VALUE)),
        check: isOk,
      },
      [`hincrby-${inFlight}`]: {
        ...base,
        load: (peer) => inBatches(counters, peer.hincrby),
        step: (peer, i) => peer.hincrby(pick(counters, i)),
        check: (reply) => reply > 0,
      },
    }),
  };
}

function large(name, bytes, inFlight) {
  const keys = keysOf(name, 30);
  const value = valueOf(bytes);
  const base = { inFlight, load: fill(keys, value), needs: 'get' };
  return {
    [`get-${name}`]: { ...base, step: (peer, i) => peer.get(pick(keys, i)), check: isLength(bytes) },
    [`set-${name}`]: { ...base, step: (peer, i) => peer.set(pick(keys, i), value), check: (reply) => reply === 'OK' },
  };
}

function batches() {
  const [hundreds, thousands] = [slices(100), slices(1000)];
  const base = { load: fillKeys, inFlight: 1 };
  const mget = {
    ...base,
    needs: 'mget',
    step: (peer, i) => peer.mget(pick(hundreds, i)),
    check: (reply) => reply.length === 100 && reply.every(isLength(100)),
  };
  const step = (peer, i) => peer.pipeline(pick(thousands, i), VALUE);
  return {
    'mget100-1': mget,
    'mget100-16': { ...mget, inFlight: 16 },
    'pipeline1000-1': { ...base, needs: 'pipeline', step, check: isLength(1000) },
  };
}

function others() {
  const [limits, streams, hashes] = [keysOf('limit', 1000), keysOf('stream', 100), keysOf('hash', 30)];
  const fields = Object.fromEntries(times(1000, (i) => [`field${i}`, `value${i}`]));
  const on = (needs, keys, check, load) => ({
    ...{ inFlight: 16, needs, check, load },
    step: (peer, i) => peer[needs](pick(keys, i), VALUE),
  });
  const loadStreams = (peer) => inBatches(times(10, () => streams).flat(), (key) => peer.xadd(key, VALUE));
  const loadHashes = (peer) => inBatches(hashes, (key) => peer.hset(key, fields));
  return {
    'multi-16': on('multi', limits, isLength(2)),
    'script-16': on('script', limits, (reply) => reply > 0),
    'xadd-16': on('xadd', streams, (id) => /^\d+-\d+$/.test(id)),
    'xrange-16': on('xrange', streams, (reply) => Object.keys(reply).length === 10, loadStreams),
    'hgetall1000-16': on('hgetall', hashes, (reply) => Object.keys(reply).length === 1000, loadHashes),
    scan: { ...on('scan', KEYS, (count) => count >= KEYS.length, fillKeys), inFlight: 1 },
  };
}

const TWITTER_STATS = new URL('../../../shared/vectors/twitter-cache-stats.json', import.meta.url);
export const hasTwitterStats = existsSync(TWITTER_STATS);

/** Key and value sizes, Zipf skew and write ratio of a production cache (Yang, Yue and Rashmi, OSDI 2020). */
function twitter(name) {
  if (!hasTwitterStats) return {};
  const { clusters } = JSON.parse(readFileSync(TWITTER_STATS, 'utf8'));
  const { keyBytes, valueBytes, zipfAlpha, writeRatio } = clusters.find(({ cluster }) => cluster === name);
  const keys = keysOf(name, 20_000, keyBytes);
  const value = valueOf(valueBytes);
  let [total, seed] = [0, 1];
  const reach = keys.map((_, rank) => (total += (rank + 1) ** -zipfAlpha));
  const random = () => (seed = (seed * 48_271) % 2_147_483_647) / 2_147_483_647;
  const draw = (point) => keys[reach.findIndex((edge) => edge >= point)];
  const trace = times(50_000, (i) => ({ key: draw(random() * total), isWrite: i > 0 && random() < writeRatio }));
  const step = (peer, i) => {
    const { key, isWrite } = trace[i % trace.length];
    return isWrite ? peer.setex(key, value) : peer.get(key);
  };
  const workload = { inFlight: 256, needs: 'get', load: fill(keys, value), step, check: isLength(valueBytes) };
  return { [`twitter-${name}-256`]: workload };
}

export const WORKLOADS = {
  ...small(256),
  ...small(16),
  ...small(1),
  ...large('16KB-16', 16 << 10, 16),
  ...large('1MB-4', 1 << 20, 4),
  ...batches(),
  ...others(),
  ...twitter('cluster52'),
  ...twitter('cluster29'),
};
