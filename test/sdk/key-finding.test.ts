import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { isKnown, keyPlaces } from '@slotwise/resp';
import fc from 'fast-check';
import { beforeAll, describe, expect, test } from 'vitest';
import { ALL_SERVERS } from '../harness/newer-servers.ts';
import { until } from '../harness/until.ts';
import { failureOf, keyOn, PATIENT, useBed } from './support.ts';

const shared = useBed();

describe('on a cluster of two nodes', () => {
  let cluster, redis, here, there;

  beforeAll(async () => {
    const folder = mkdtempSync(join(tmpdir(), 'slotwise-module-'));
    shared.bed.onStop(() => rmSync(folder, { recursive: true }));
    const module = join(folder, 'module.so');
    execFileSync('cc', ['-shared', '-fPIC', '-o', module, join(import.meta.dirname, 'first-key-module.c')]);
    cluster = await shared.bed.cluster({ nodes: 2, redis: { config: [`loadmodule ${module}`] } });
    redis = await cluster.connect(PATIENT);
    [here, there] = [keyOn(redis, 'n1'), keyOn(redis, 'n2')];
  });

  test.each([
    'JSON.MGET k1 k2 k3 $',
    'JSON.MSET k1 $ 1 k2 $ 2',
    'CMS.MERGE k1 2 k2 k3 WEIGHTS 1 2',
    'TDIGEST.MERGE k1 1 k2 COMPRESSION 10',
    'TS.CREATERULE k1 k2 AGGREGATION avg 10',
    'TS.DELETERULE k1 k2',
  ])('%s gets keyPrefix on each key and needs one slot, though its module declares one key', async (line) => {
    const [name, ...args] = line.split(' ');
    const prefixed = await cluster.connect({ ...PATIENT, keyPrefix: '{p}' });
    await prefixed.mset(args.flatMap((arg) => [arg, arg]));
    expect(await prefixed.call(name, args)).toEqual(args.map((arg) => (arg.startsWith('k') ? arg : null)));
    const scattered = args.map((arg) => (arg === 'k2' ? there : arg.replace(/^k/, `{${here}}`)));
    expect((await failureOf(redis.call(name, scattered))).code).toBe('cross-slot');
    await prefixed.quit();
  });

  test('GEORADIUS is routed by its last STORE, which is the one that Redis writes', async () => {
    const [places, near] = [`{${here}}places`, `{${here}}near`];
    await redis.geoadd(places, 0, 0, 'origin');
    const search = (...stores) => redis.georadius(places, 0, 0, 1, 'km', ...stores);
    expect((await failureOf(search('STORE', near, 'STORE', there))).code).toBe('cross-slot');
    expect(await search('STORE', there, 'STOREDIST', near)).toBe(1);
    expect(await cluster.server('n1').admin.exists(there)).toBe(0);
  });
});

const recordOf = (pairs) => Object.fromEntries(pairs.flatMap((name, i) => (i % 2 ? [] : [[name, pairs[i + 1]]])));

/** Names of keys and members include the words at which a careless search for an option would stop. */
const NAMES = fc.oneof(fc.constant('a'), fc.constantFrom('b', 'STORE', 'storedist', 'STREAMS', 'count', 'group', 'BY'));
const NUMBERS = fc.constantFrom('1', '2');

/** The words of one argument as COMMAND DOCS describes it. */
function wordsOf(description) {
  const { type, token, flags = [], arguments: inner = [] } = recordOf(description);
  const one = {
    'pure-token': () => fc.constant([]),
    oneof: () => fc.oneof(...inner.map(wordsOf)),
    block: () => fc.tuple(...inner.map(wordsOf)),
    key: () => NAMES,
    string: () => fc.oneof(NAMES, NUMBERS),
  }[type]?.();
  const some = fc.array(one ?? NUMBERS, { minLength: 1, maxLength: flags.includes('multiple') ? 2 : 1 });
  const given = some.map((words) => [token ?? [], words].flat(Infinity));
  // Redis takes most options more than once, whatever its documentation says.
  return flags.includes('optional') ? fc.array(given, { maxLength: 2 }).map((words) => words.flat()) : given;
}

/** Generated commands, for each command or subcommand that has keys. */
async function generateCommands(admin) {
  const withSubcommands = (docs) =>
    Object.entries(recordOf(docs)).flatMap(([name, doc]) => {
      const { subcommands = [], arguments: args = [] } = recordOf(doc);
      return [{ name, args }, ...withSubcommands(subcommands)];
    });
  return (
    withSubcommands(await admin.command('DOCS'))
      .filter(({ name, args }) => isKnown(name.split('|')[0]) && JSON.stringify(args).includes('"type","key"'))
      // These are refused, but for MSETEX, of whose keys Valkey's cluster mode itself misses some.
      .filter(({ name }) => !/^(migrate|move|watch|pfdebug|restore-asking|cluster|command|client|msetex)/.test(name))
      .flatMap(({ name, args }) => {
        const numRuns = /^(georadius|xread|sort)/.test(name) ? 300 : 12;
        return fc
          .sample(fc.tuple(...args.map(wordsOf)), { seed: 11, numRuns })
          .map((words) => [name.split('|'), words].flat(2));
      })
  );
}

test.for(ALL_SERVERS)('keys are found as $name finds them in cluster mode', async (server, { skip }) => {
  skip(server.missing);
  const config = ({ port }) => ['cluster-enabled yes', `cluster-port ${port - 5000}`];
  const lone = await shared.bed.server('lone', server);
  const { admin } = await shared.bed.server('clustered', { ...server, config });
  await admin.cluster('ADDSLOTSRANGE', 0, 16_383);
  await until('the cluster to be up', async () => (await admin.cluster('INFO')).includes('cluster_state:ok'));

  // In a transaction nothing blocks, and a key that differs from the first one that we found shows as CROSSSLOT.
  const attempt = (client, key, [name, ...args]) =>
    client
      .multi()
      .del(key)
      .call(name.toUpperCase(), args)
      .exec()
      .then(
        ([, [error]]) => error?.message ?? 'OK',
        (error) => (error.previousErrors[0] ?? error).message,
      );
  const verdicts = { sameSlot: 0, crossSlot: 0, wrong: [] };
  const compare = async (words) => {
    const [name, ...args] = words;
    const keys = keyPlaces(name, args).map((place) => args[place]);
    const [alone, clustered] = await Promise.all(
      [lone.admin, admin].map((each) => attempt(each, keys[0] ?? 'none', words)),
    );
    if (/^ERR/.test(alone) && !/no such key|NOSCRIPT|not found|compiling/.test(alone)) return;
    const isCrossSlot = new Set(keys).size > 1;
    verdicts[isCrossSlot ? 'crossSlot' : 'sameSlot']++;
    if (isCrossSlot !== clustered.startsWith('CROSSSLOT')) verdicts.wrong.push(`${words.join(' ')}: ${clustered}`);
  };
  await Promise.all((await generateCommands(admin)).map(compare));
  expect(verdicts.wrong).toEqual([]);
  expect(Math.min(verdicts.sameSlot, verdicts.crossSlot)).toBeGreaterThan(200);
});
