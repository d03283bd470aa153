import { setTimeout as sleep } from 'node:timers/promises';
import {
  balanceLoad,
  buildTable,
  changeTable,
  compareStrategies,
  createBalancer,
  createKeyMapper,
  createPicker,
  createRendezvous,
  createRing,
  formatSlots,
  hashKey,
  inheritSlots,
  parseSlots,
  resolveKeyMapping,
} from '@slotwise/placement';
import calculateSlot from 'cluster-key-slot';
import HashRing from 'hashring';
import { Bed, TestCluster } from '../harness/bed.ts';
import { median, printTable, ratio, whole } from './figures.ts';

const ROUNDS = 5;
const SIZES = [3, 100, 1000];
const named = (count) => Array.from({ length: count }, (_, i) => `10.0.${i >> 8}.${i & 255}:6379`);

/** Keys that were never used before, so that no cache helps. JSON leaves them flat, as keys from a socket are. */
let serial = 1_000_000;
const freshKeys = (count, shape) => JSON.parse(JSON.stringify(Array.from({ length: count }, () => shape(serial++))));
const customer = (id) => `customer:${id}`;

function elapsed(work) {
  const started = performance.now();
  work();
  return performance.now() - started;
}

/** Median nanoseconds a key. The contenders take turns, so that a slow moment costs them alike. */
function race(contenders, count = 100_000, shape = customer, rounds = ROUNDS, convert = (key) => key) {
  const times = contenders.map(() => []);
  for (let round = 0; round <= rounds; round++) {
    contenders.forEach((pick, i) => {
      const keys = freshKeys(count, shape).map(convert);
      const time = elapsed(() => {
        for (const key of keys) if (pick(key) === undefined) throw new Error(`No answer for ${key}`);
      });
      if (round > 0) times[i].push((time * 1e6) / count);
    });
  }
  return times.map(median);
}

const milliseconds = (work) => median(Array.from({ length: 3 }, () => elapsed(work))).toFixed(1);

function againstPeers() {
  const row = (work, peer, [ours, theirs]) => ({
    Work: work,
    'Slotwise, ns': whole(ours),
    Peer: peer,
    'Peer, ns': whole(theirs),
    Ratio: ratio(theirs / ours),
  });
  const table = buildTable({ strategy: { type: 'slots' }, nodes: named(3) });
  const { slotOf } = createKeyMapper();
  const shapes = {
    '16-byte key': customer,
    '60-byte key': (id) => `session:7c9e6679-7425-40de-944b-e07fc1f90ae7:${id}:profile`,
    'hash tag': (id) => `cart:{${id}}:items`,
    'non-ASCII key': (id) => `münchen:顧客:${id}`,
  };
  const throughTable = [(key) => table[slotOf(key)], (key) => table[calculateSlot(key)]];
  printTable([
    ...Object.entries(shapes).map(([name, shape]) =>
      row(`Key to node through the table, ${name}`, 'cluster-key-slot', race(throughTable, 100_000, shape)),
    ),
    ...SIZES.map((size) => {
      const [ours, theirs] = [createRing(named(size)), new HashRing(named(size))];
      return row(
        `Ring lookup, ${size} nodes`,
        'hashring',
        race([(key) => ours.pick(key), (key) => theirs.get(key)], 20_000),
      );
    }),
  ]);
}

function keyGroups() {
  const patterns = {
    'Prefixes, `queue7:*`': (i) => `queue${i}:*`,
    "Prefixes close to the key's, `customer7:*`": (i) => `customer${i}:*`,
    'Suffixes, `*:lock7`': (i) => `*:lock${i}`,
    'Text in the middle, `*:lock7:*`': (i) => `*:lock${i}:*`,
  };
  printTable(
    Object.entries(patterns).map(([name, patternOf]) => {
      const groups = Object.fromEntries(Array.from({ length: 20 }, (_, i) => [`group${i}`, [patternOf(i)]]));
      const mappers = [createKeyMapper(), createKeyMapper(resolveKeyMapping({ type: 'crc16', groups }))];
      const [plain, grouped] = race(
        mappers.map(({ slotOf }) => slotOf),
        10_000,
        customer,
        101,
      );
      return {
        '20 groups of': name,
        'No groups, ns': whole(plain),
        'With them, ns': whole(grouped),
        Ratio: ratio(grouped / plain),
      };
    }),
  );
}

function spreadPatterns() {
  const twenty = (patternOf, last) => [...Array.from({ length: 19 }, (_, i) => patternOf(i)), last];
  const cases = {
    'Prefixes, one of which matches': twenty((i) => `customer${i}:*`, 'customer:*'),
    'Prefixes, none of which matches': twenty((i) => `customer${i}:*`, 'session:*'),
    'Text anywhere, one of which matches': twenty((i) => `*:lock${i}:*`, '*mer:*'),
  };
  const rows = Object.entries(cases).flatMap(([name, patterns]) => {
    const mappers = [undefined, resolveKeyMapping({ type: 'crc16', spread: { 0: patterns } })].map((mapping) =>
      createKeyMapper(mapping),
    );
    const slotOfs = mappers.map(({ slotOf }) => slotOf);
    return Object.entries({ text: undefined, bytes: (key) => Buffer.from(key) }).map(([form, convert]) => {
      const [plain, spread] = race(slotOfs, 10_000, customer, 101, convert);
      return {
        '20 spread patterns': name,
        'Key as': form,
        'All spread, ns': whole(plain),
        'With them, ns': whole(spread),
        Ratio: ratio(spread / plain),
      };
    });
  });
  printTable(rows);
}

function everyMethod() {
  const strategies = compareStrategies({ nodes: named(3) }).results;
  console.log(`Each method alone, at ${SIZES.join(' / ')} nodes:\n`);
  printTable(
    strategies.map(({ name, strategy }) => {
      const requests = SIZES.map((size) => ({ strategy, nodes: named(size) }));
      const pickers = requests.map(createPicker);
      const lookups = race(
        pickers.map((picker) => (key) => picker.pick(key)),
        10_000,
      );
      return {
        Method: name,
        'Lookup, ns': lookups.map(whole).join(' / '),
        'Build, ms': requests.map((request) => milliseconds(() => createPicker(request))).join(' / '),
        'Fill the table, ms': requests.map((request) => milliseconds(() => buildTable(request))).join(' / '),
        'Memory, KB': pickers.map((picker) => whole(picker.bytes / 1024)).join(' / '),
      };
    }),
  );
}

function otherWork() {
  const load = Array.from({ length: 16_384 }, (_, slot) => ((hashKey(`${slot}`) + 1) / 2 ** 32) ** -0.7);
  const columns = SIZES.map((size) => {
    const nodes = named(size).map((id, i) => ({ id, zone: `zone-${i % 3}` }));
    const strategy = { type: 'slots' };
    const current = buildTable({ strategy, nodes });
    const [ring, rendezvous, balancer] = [createRing(nodes), createRendezvous(nodes), createBalancer(nodes)];
    const lookup = (pick) => whole(race([pick], 2000)[0]);
    return {
      'Ring preference list of 3, ns': lookup((key) => ring.preferenceList(key, 3)),
      'Rendezvous preference list of 3, ns': lookup((key) => rendezvous.preferenceList(key, 3)),
      'Balancer acquire, ns': lookup((key) => balancer.acquire(key)),
      'Balance by a skewed load, ms': milliseconds(() => balanceLoad({ nodes, current, load })),
      'Add a node by load, ms': milliseconds(() =>
        changeTable({ strategy, current, load, before: nodes, after: [...nodes, 'new'] }),
      ),
      'Heirs of a dead ring node, ms': milliseconds(() =>
        inheritSlots({ strategy: { type: 'ring' }, nodes, current, dead: [nodes[0].id] }),
      ),
    };
  });
  printTable(
    Object.keys(columns[0]).map((work) => ({
      Work: work,
      ...Object.fromEntries(SIZES.map((size, i) => [`${size} nodes`, columns[i][work]])),
    })),
  );
  const scattered = formatSlots(Array.from({ length: 8192 }, (_, i) => i * 2));
  console.log(
    `Reading a slot list of ${whole(scattered.length)} bytes: ${milliseconds(() => parseSlots(scattered))} ms\n`,
  );
}

function balanceAndMovement() {
  const comparisons = [3, 10, 100].map((size) => compareStrategies({ nodes: named(size) }));
  const across = (i, cell) => comparisons.map((c) => cell(c.results[i].figures, c)).join(' / ');
  console.log('One node joins 3 / 10 / 100:\n');
  printTable(
    comparisons[0].results.map(({ name }, i) => ({
      Strategy: name,
      'Fullest node, % above even': across(i, ({ peakAfter }) => ((peakAfter - 1) * 100).toFixed(1)),
      'Moved over the minimum': across(i, ({ moved }, { minimumMoved }) => (moved / minimumMoved).toFixed(2)),
      'Runs of slots': across(i, ({ fragments }) => whole(fragments)),
    })),
  );
}

/** How long each plan takes on real servers, and the longest that the coordinator meanwhile takes to give a map. */
async function planning(count = 100) {
  const bed = await Bed.start();
  try {
    const servers = [];
    for (let i = 0; i < count; i++) servers.push(await bed.server(`n${i}`, { config: ['hz 1'] }));
    const [spare, ...nodes] = servers.map((server) => server.node);
    // Bodies are read but not parsed, so that the benchmark's own thread holds up no answer.
    const call = async (path, body) => {
      const headers = { authorization: `Bearer ${bed.coordinator.token}`, 'content-type': 'application/json' };
      const request = { headers, ...(body && { method: 'POST', body: JSON.stringify(body) }) };
      const response = await fetch(`${bed.coordinator.url}/v1/${path}`, request);
      if (!response.ok) throw new Error(await response.text());
      await response.arrayBuffer();
    };
    const rows = [];
    const measure = async (name, request, mapOf) => {
      const started = performance.now();
      let [took, longest] = [0, 0];
      const answered = call(...request).finally(() => (took = performance.now() - started));
      answered.catch(() => {});
      while (!took) {
        const asked = performance.now();
        await call(`clusters/${mapOf}/map`);
        longest = Math.max(longest, performance.now() - asked);
        await sleep(5);
      }
      await answered;
      rows.push({
        [`At ${whole(count)} nodes`]: name,
        'Takes, ms': whole(took),
        'Slowest map meanwhile, ms': whole(longest),
      });
    };

    const other = await bed.cluster({ nodes: 1 });
    await measure('Create the cluster', ['clusters', { name: 'big', nodes }], other.name);
    const client = await new TestCluster(bed, 'big', servers).connect();
    for (let i = 0; i < 20; i++) await Promise.all(freshKeys(5000, customer).map((key) => client.set(key, key)));
    await client.quit();

    const requests = {
      'Add a node': ['clusters/big/plans', { addNodes: [spare] }],
      'Balance by memory': ['clusters/big/plans', { balanceBy: 'memory' }],
      'Switch to a ring of 10,000 points a node': [
        'clusters/big/plans',
        { strategy: { type: 'ring', virtualNodes: 10_000 } },
      ],
      'Compare every strategy': ['compare', { nodes: named(count) }],
    };
    for (const [name, request] of Object.entries(requests)) await measure(name, request, 'big');
    printTable(rows);
  } finally {
    await bed.stop();
  }
}

// `npm run bench -- placement planning 1000` runs one part, here on that many Redis processes.
const PARTS = {
  peers: againstPeers,
  groups: keyGroups,
  spread: spreadPatterns,
  methods: everyMethod,
  other: otherWork,
  quality: balanceAndMovement,
  planning,
};
const [chosen, size] = process.argv.slice(2);
if (chosen && !PARTS[chosen]) throw new Error(`Choose a part from: ${Object.keys(PARTS).join(', ')}.`);
for (const part of chosen ? [PARTS[chosen]] : Object.values(PARTS)) await part(size && Number(size));
