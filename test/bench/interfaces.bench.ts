// Times each feature through every interface that offers it, on a small and a large cluster.
// `npm run bench -- interfaces 50000` runs one size.
import { copyFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { connector } from '@slotwise/client';
import { Redis } from 'ioredis';
import { Console, launchBrowser } from '../browser/console.ts';
import { slotwise } from '../cli/run.ts';
import { Bed, TestCluster } from '../harness/bed.ts';
import { until } from '../harness/until.ts';
import { median, printTable, whole } from './figures.ts';

const SIZES = process.argv[2] ? [Number(process.argv[2])] : [2000, 1_000_000];
const SERVER = { config: ['enable-debug-command local'] };
const name = 'app';
const at = `/clusters/${name}`;

/** Milliseconds for each size, by feature and then by interface. */
const tables = { operating: {}, data: {} };

/** Times each way to do one thing. `before` is not timed, and `runs` above 1 gives the median. */
async function time(table, feature, ways, { runs = 1, before = () => {} } = {}) {
  for (const [way, work] of Object.entries(ways)) {
    const times = [];
    while (times.length < (way === 'CLI' ? Math.min(runs, 3) : runs)) {
      await before(way);
      const start = performance.now();
      await work();
      times.push(performance.now() - start);
    }
    ((table[feature] ??= {})[way] ??= []).push(median(times));
  }
}

const operate = (...args) => time(tables.operating, ...args);

async function openInterfaces(bed, browser) {
  const tab = await Console.open(browser, bed);
  // Playwright's own waits look ever more seldom, so the page looks at each frame instead.
  const shows = (text) => tab.page.waitForFunction((text) => document.body.innerText.includes(text), text);
  const go = (path) => tab.page.evaluate((path) => history.pushState(null, '', path), path);
  const cli = async (...args) => {
    const { code, out, err } = await slotwise(bed.coordinator, args);
    if (code !== 0 && code !== 3) throw new Error(`slotwise ${args.join(' ')}: ${out}${err}`);
  };
  /** Loads the console afresh, so that it shows nothing from memory. */
  const load = (path, text) => (way) => way === 'Console' && tab.page.goto(path).then(() => shows(text));
  await tab.settled();
  return { bed, api: bed.api, tab, shows, go, cli, load };
}

async function timeTakeovers({ bed, api, cli }, server) {
  const file = join(bed.coordinator.dir, 'nutcracker.yml');
  const pool = { redis: true, redis_auth: server.password, servers: [`127.0.0.1:${server.port}:1 n1`] };
  writeFileSync(file, JSON.stringify({ pool: { listen: '127.0.0.1:22121', ...pool } }));
  const keyMapping = { type: 'twemproxy', hash: 'fnv1a_64', distribution: 'ketama', servers: [{ name: 'n1' }] };
  await operate('Sample a twemproxy pool', {
    REST: () => api.sampleTwemproxy({ body: { nodes: [{ ...server.node, slots: '0-16383' }], keyMapping } }),
    CLI: () => cli('import', 'twemproxy', file, '--dry-run'),
  });
}

async function timeTrial({ api, tab, shows, go, cli, load }, doors) {
  const crossing = (redis) => () => redis.sinter('user:1:friends', 'user:2:friends');
  await timeDoors('SINTER over two slots, in a trial', doors, crossing, 200);
  await until('a client to report', async () => (await api.getTrial({ name })).commands.length, { everyMs: 100 });
  await operate(
    "Read a trial's report",
    {
      REST: () => api.getTrial({ name }),
      CLI: () => cli('trial', name),
      Console: () => go(`${at}/groups`).then(() => shows('user:*:friends')),
    },
    { runs: 3, before: load('/access', 'Create token') },
  );
  const typeGroup = async (way) => {
    if (way !== 'Console') return;
    await load(`${at}/groups`, 'inbox:*')(way);
    await tab.field('Group name').fill('locks');
    await tab.field('Patterns').fill('lock:*');
  };
  await operate(
    'Set a key group',
    {
      REST: () =>
        api.updateCluster({ name, body: { keyMapping: { type: 'crc16', groups: { friends: ['user:*:friends'] } } } }),
      CLI: () => cli('group', 'set', name, 'inbox', 'inbox:*'),
      Console: () =>
        tab
          .button('Save group')
          .click()
          .then(() => shows('lock:*')),
    },
    { before: typeGroup },
  );
}

async function timeMoves({ api, tab, shows, go, cli, load }, cluster) {
  const [, second] = cluster.servers;
  await operate('First split, with the seal', { REST: () => cluster.migrate({ addNodes: [second.node] }) });
  // The same half of the slots goes back and forth.
  let to = 'n2';
  const slots = '8192-16383';
  const turn = () => void (to = to === 'n1' ? 'n2' : 'n1');
  const select = async (way) => {
    await load(`${at}/slots?select=${slots}`, 'Move to')(way);
    if (way === 'Console') await tab.field('Move to').selectOption(to);
  };
  turn();
  await operate(
    'Preview a move of half the keys',
    {
      REST: () => cluster.plan({ moves: [{ slots, to }] }),
      CLI: () => cli('plan', name, '--move', `${slots}=${to}`),
      Console: () =>
        tab.page
          .getByRole('button', { name: /^Preview/ })
          .click()
          .then(() => shows('Start migration')),
    },
    { runs: 3, before: select },
  );
  turn();
  for (const [feature, mover] of [
    ['Run it by the stream', 'auto'],
    ['Run it by a scan', 'scan'],
  ]) {
    let plan;
    const preview = async (way) => {
      turn();
      plan = await cluster.plan({ moves: [{ slots, to }], mover });
      await load(`${at}/plans/${plan.id}`, 'Start migration')(way);
    };
    const ways = {
      REST: async () => cluster.waitFor(await api.startMigration({ name, body: { planId: plan.id } })),
      CLI: () => cli('migrate', name, plan.id, '--yes'),
      Console: async () => {
        await tab.button('Start migration').click();
        if (to === 'n1') await tab.page.getByRole('alertdialog').getByRole('button', { name: 'Start' }).click();
        await shows('Longest freeze');
      },
    };
    await operate(feature, ways, { before: preview });
  }
  const trust = (trustedUsers) => api.updateCluster({ name, body: { trustedUsers } });
  const typeUser = async (way) => {
    await load(at, 'Trusted users')(way);
    if (way === 'Console') await tab.field('Trusted users').fill('a,b');
  };
  await operate(
    'Trust a user',
    {
      REST: () => trust(['a']),
      CLI: () => cli('cluster', 'update', name, '--trusted-users', 'b'),
      Console: async () => {
        await tab.button('Save trusted users').click();
        await tab.page.waitForFunction(() =>
          [...document.querySelectorAll('input')].some(({ value }) => value === 'a, b'),
        );
      },
    },
    { before: typeUser },
  );
  await go('/access');
  const move = () => (turn(), cluster.migrate({ moves: [{ slots, to }] }));
  await move();
  await operate('Preview and run it, with a trusted user', { REST: move });
  await trust([]);
}

async function timeRepairs({ bed, api, tab, go, cli, load }, cluster, keys) {
  await operate(
    'Doctor',
    {
      REST: () => api.diagnose({ name }),
      CLI: () => cli('doctor', name),
      Console: () => go(at).then(() => tab.settled()),
    },
    { runs: 3, before: load('/access', 'Create token') },
  );
  await operate('Check every key', { REST: () => api.checkCluster({ name }), CLI: () => cli('check', name) });
  // Half of these belong to the other node, which lacks them.
  const hold = async (way) => {
    await cluster.server('n1').admin.debug('POPULATE', keys / 10, way, 100);
    await api.repairCluster({ name, body: {} });
    await load(at, 'Restore keys')(way);
    if (way === 'Console') await tab.button('Restore keys…').click();
  };
  await operate(
    'Restore held keys, 5% of all',
    {
      REST: () => api.repairCluster({ name, body: { strays: 'restore-missing' } }),
      CLI: () => cli('check', name, '--repair', '--strays', 'restore-missing', '--yes'),
      Console: async () => {
        await tab.button('Restore keys').click();
        await tab.page.waitForFunction(() => !/Node n1 holds/.test(document.body.innerText));
      },
    },
    { before: hold },
  );
  await go('/access');

  let backup;
  await operate('Back up the coordinator', {
    REST: async () => (backup = await api.getBackup({})),
    CLI: () => cli('backup', 'backup.json'),
  });
  await operate('Restore that backup', {
    REST: () => api.restoreBackup({ body: backup }),
    CLI: () => cli('restore', 'backup.json'),
  });

  let copies;
  const copyOf = async ({ admin, dir }) => {
    const config = (copy) => (copyFileSync(join(dir, 'dump.rdb'), join(copy.dir, 'dump.rdb')), []);
    return admin.save().then(() => bed.server('copy', { config }));
  };
  await operate(
    'Make a cluster from snapshots',
    {
      REST: () => api.restoreCopies({ body: { name: 'drill', nodes: copies.map(({ url }) => ({ url })) } }),
      CLI: () => cli('cluster', 'restore', 'drill2', ...copies.map(({ url }) => url)),
    },
    { before: async () => (copies = await Promise.all(cluster.servers.map(copyOf))) },
  );
}

async function openDoors({ bed, cli }, cluster) {
  const proxy = await cluster.proxy();
  const clients = {
    Connector: new Redis({ Connector: connector(await cluster.access()) }),
    Proxy: new Redis(proxy.url),
  };
  for (const client of Object.values(clients)) bed.onStop(() => client.disconnect());
  await Promise.all(Object.values(clients).map((client) => client.ping()));
  const exec =
    (command) =>
    (...args) =>
      cli('exec', name, command, ...args.flat());
  const CLI = Object.fromEntries(['get', 'mget', 'sinter', 'dbsize'].map((command) => [command, exec(command)]));
  return { SDK: await cluster.connect(), ...clients, CLI };
}

function timeDoors(feature, doors, workOf, runs) {
  const ways = Object.fromEntries(Object.entries(doors).map(([way, redis]) => [way, workOf(redis)]));
  return time(tables.data, feature, ways, { runs });
}

async function timeCommands(doors) {
  const names = Array.from({ length: 1000 }, (_, index) => `key:${index}`);
  await timeDoors('GET', doors, (redis) => () => redis.get('key:7'), 200);
  await timeDoors('GET of a key in a group', doors, (redis) => () => redis.get('user:7:friends'), 200);
  await timeDoors('MGET of 1,000 keys', doors, (redis) => () => redis.mget(names), 20);
  await timeDoors('DBSIZE', doors, (redis) => () => redis.dbsize(), 1);
  const { SDK, Connector, Proxy } = doors;
  await timeDoors(
    'SCAN of every key',
    { SDK, Connector, Proxy },
    (redis) => () => redis.scanStream({ count: 1000 }).forEach(() => {}),
    1,
  );
}

const browser = await launchBrowser();
for (const keys of SIZES) {
  const bed = await Bed.start();
  try {
    const interfaces = await openInterfaces(bed, browser);
    const servers = await Promise.all(['n1', 'n2'].map((id) => bed.server(id, SERVER)));
    await servers[0].admin.debug('POPULATE', keys, 'key', 100);
    await timeTakeovers(interfaces, servers[0]);
    const body = { name, nodes: [servers[0].node], trial: true };
    await operate('Adopt a server', { REST: () => bed.api.createCluster({ body }) });
    const cluster = new TestCluster(bed, name, servers);
    const doors = await openDoors(interfaces, cluster);
    await timeTrial(interfaces, doors);
    await timeMoves(interfaces, cluster);
    await timeCommands(doors);
    await timeRepairs(interfaces, cluster, keys);
    await interfaces.tab.close();
  } finally {
    await bed.stop();
  }
}
await browser.close();

const shown = (ms) => (ms < 10 ? ms.toPrecision(2) : whole(ms));
console.log(`Milliseconds, with ${SIZES.map(whole).join(' / ')} keys.\n`);
for (const table of Object.values(tables)) {
  printTable(
    Object.entries(table).map(([Feature, ways]) => ({
      Feature,
      ...Object.fromEntries(Object.entries(ways).map(([way, times]) => [way, times.map(shown).join(' / ')])),
    })),
  );
}
