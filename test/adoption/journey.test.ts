import { ProxyProcess } from '@slotwise/cli/sandbox';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { Bed, TestCluster } from '../harness/bed.ts';
import { until } from '../harness/until.ts';
import { Frameworks } from './frameworks.ts';
import { blocksOf, readPage, runBlock } from './manual.ts';

const STORY = 'From one shared Redis to three';
const [PAGES, SESSIONS] = [':1:page:*', ':1:django.contrib.sessions.*'];

let bed;
beforeAll(async () => (bed = await Bed.start()));
afterAll(() => bed.stop());

const startServers = () => Promise.all(['n1', 'n2', 'n3'].map((id) => bed.server(id, { password: 'secret' })));

const trialOfAll = (name) =>
  until('the trial to see every library', async () => {
    const trial = await bed.api.getTrial({ name });
    const keys = trial.commands.flatMap((command) => command.keys);
    const signs = [':1:banner', 'celery-taskset-meta-*', 'rq:queues', 'processes', 'bull:default:wait'];
    return signs.every((key) => keys.includes(key)) && trial;
  });

/** The names that match a pattern on each server. KEYS needs no key rights, so it works on sealed ones. */
const namesOn = (servers, db, pattern) =>
  Promise.all(servers.map(async ({ admin }) => (await admin.multi().select(db).keys(pattern).select(0).exec())[1][1]));

async function carryOn(frameworks, servers) {
  await frameworks.addNewHost();
  await frameworks.progress();
  await frameworks.finish();
  const pages = await namesOn(servers, frameworks.databases.cache, PAGES);
  const sessions = await namesOn(servers, frameworks.databases.sessions, SESSIONS);
  expect(pages.flat().sort()).toEqual(Array.from({ length: 3000 }, (_, i) => `:1:page:${i}`).sort());
  expect(sessions.flat()).toHaveLength(1001);
  expect(Math.min(...[...pages, ...sessions].map(({ length }) => length))).toBeGreaterThan(200);
}

test.concurrent("the README's story splits a shared Redis under load, with more job systems in further databases", async () => {
  const servers = await startServers();
  const readme = readPage('README.md', servers);
  const [adopt, serve, takeMapping, split] = blocksOf(readme, STORY);
  const frameworks = new Frameworks(bed, { cache: 0, celery: 1, sessions: 2, rq: 3, sidekiq: 4, bullmq: 5 });
  await frameworks.leaveData(servers[0]);

  const token = (await runBlock(bed.coordinator, adopt))[1].trim();
  const [, variable, password, args] = /^(\w+)=(\w+) slotwise proxy (.*)$/m.exec(serve.replace('$TOKEN', token));
  const access = { coordinator: bed.url, cluster: 'app', token };
  const proxy = new ProxyProcess({ ...access, args: args.split(' '), env: { [variable]: password } });
  bed.onStop(() => proxy.stop());
  await proxy.start();
  await frameworks.start(`redis://:secret@127.0.0.1:${proxy.port}`, access);

  await trialOfAll('app');
  const [printed] = await runBlock(bed.coordinator, takeMapping);
  const withoutFigures = (text) =>
    text
      .replace(/ +\d+%/g, '')
      .replace(/ +/g, ' ')
      .split('\n');
  const [shown] = blocksOf(readme, STORY, 'text');
  expect(withoutFigures(printed)).toEqual(expect.arrayContaining(withoutFigures(shown.replace('…', ''))));
  expect(printed).toContain('All of them keep working after a split.');
  const spread = { 0: [PAGES], 1: [], 2: [SESSIONS], 3: [], 4: [], 5: [] };
  expect((await bed.api.getCluster({ name: 'app' })).keyMapping).toEqual({ type: 'crc16', spread });

  await runBlock(bed.coordinator, split);
  await carryOn(frameworks, servers);
});

test.concurrent('five frameworks that share database 0 run on after their home has moved', async () => {
  const servers = await startServers();
  const frameworks = new Frameworks(bed, { cache: 0, celery: 0, sessions: 0, rq: 0, sidekiq: 0, bullmq: 0 });
  await frameworks.leaveData(servers[0]);
  const name = 'shared';
  await bed.api.createCluster({ body: { name, nodes: [servers[0].node], trial: true } });
  const cluster = new TestCluster(bed, name, servers);
  await frameworks.start((await cluster.proxy()).url, await cluster.access());

  const { suggestedKeyMapping: keyMapping, databases } = await trialOfAll(name);
  expect(keyMapping).toEqual({ type: 'crc16', spread: { 0: [SESSIONS, PAGES] } });
  expect(databases[0].homeShare).toBeGreaterThan(0);
  await bed.api.updateCluster({ name, body: { keyMapping } });
  expect(await bed.api.getTrial({ name })).toMatchObject({ suggestedKeyMapping: keyMapping, suggestsChange: false });

  const moves = [
    { slots: '0-5460', to: 'n2' },
    { slots: '5461-10922', to: 'n3' },
  ];
  await cluster.migrate({ addNodes: servers.slice(1).map(({ node }) => node), moves });
  expect((await cluster.locate('processes')).node).toBe('n2');
  await carryOn(frameworks, servers);
});
