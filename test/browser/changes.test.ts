import { tableOf } from '@slotwise/protocol';
import { expect, test } from 'vitest';
import { TestCluster } from '../harness/bed.ts';
import { fill } from '../harness/keyspace.ts';
import { expectAccessible, shareBrowser } from './suite.ts';
import { trickle } from './traffic.ts';

const suite = shareBrowser();
const COUNTERS = Array.from({ length: 40 }, (_, i) => `counter:${i}`);
/** 100 bytes a second: a copy of even a few hundred keys outlasts any test. */
const CRAWL = '0.0001';

/** A cluster with data and traffic. `verify` ends the traffic, and checks that no call failed and no write was lost. */
async function busyCluster(options) {
  const cluster = await suite.bed.cluster(options);
  const client = await cluster.connect();
  await fill(client, 4000, { value: () => 'x'.repeat(1000) });
  const traffic = trickle(client, COUNTERS, 50);
  suite.bed.onStop(traffic.stop);
  const verify = async () => {
    const { rounds, errors } = await traffic.stop();
    expect(errors).toEqual([]);
    expect(await client.mget(COUNTERS)).toEqual(COUNTERS.map(() => String(rounds)));
  };
  return { cluster, verify };
}

/** Starts the plan on the screen. A busy machine can add a warning, and with it a question. */
async function start(tab, rate = '') {
  await tab.field('Rate limit, MB/s').fill(rate);
  await tab.button('Start migration').click();
  const question = tab.page.getByRole('alertdialog');
  await question.or(tab.page.getByRole('status', { name: 'State' })).waitFor();
  if (await question.isVisible()) await question.getByRole('button', { name: 'Start migration' }).click();
}

const latestOf = async ({ api, name }) => (await api.listMigrations({ name })).items[0];

test('signs in, adds a node, previews, pauses, reloads, resumes, completes and reverses, under traffic', async () => {
  const { cluster, verify } = await busyCluster({ name: 'shop', spares: 1 });
  await cluster.api.addSpare({ name: 'shop', body: cluster.server('n4').node });
  const tab = await suite.open({ path: '/clusters/shop', token: null });
  tab.expectLog(/401 .*\/v1\/session/);
  await tab.field('Token').fill('not the token');
  await tab.button('Sign in').click();
  await tab.page.getByRole('alert').waitFor();
  await expectAccessible(tab);
  await tab.field('Token').fill(` ${suite.bed.coordinator.token} `);
  await tab.page.keyboard.press('Enter');

  await tab.button('Preview adding n4').click();
  const holdings = await tab.rows('Nodes before and after');
  expect(holdings.map((row) => row[2])).toEqual(['5,462 → 4,096', '5,461 → 4,096', '5,461 → 4,096', '0 → 4,096']);
  const movers = async () => (await tab.rows('Movers')).map((row) => row[1]);
  expect(await movers()).toEqual(['Stream', 'Stream', 'Stream']);
  await tab.button('Scan instead').click();
  await expect.poll(movers).toEqual(['Scan', 'Scan', 'Scan']);
  await tab.button('Stream where it is safe').click();
  await expect.poll(movers).toEqual(['Stream', 'Stream', 'Stream']);
  const previewed = await tab.colourOfNode('n4');
  await expectAccessible(tab);
  expect((await cluster.map()).nodes).toHaveLength(3);

  await start(tab, CRAWL);
  await tab.sees('Waiting for the byte-rate limit');
  await tab.page.getByRole('img', { name: '4,096 still to move' }).waitFor();
  const stripe = tab.page.locator('.stripes [stroke]');
  expect(await stripe.evaluate((line) => getComputedStyle(line).stroke)).toBe(previewed);
  expect((await tab.rows('Sources')).map(([node]) => node)).toEqual(['n1', 'n2', 'n3']);
  await expectAccessible(tab);
  await tab.button('Pause').click();
  await tab.seesState('Paused');
  expect((await latestOf(cluster)).state).toBe('paused');

  await tab.page.reload();
  await tab.seesState('Paused');
  await tab.button('Resume').click();
  await tab.seesState('Running');
  await tab.button('Pause').click();
  for (const [from, state] of [
    ['2200-01-01T02:00', 'Queued'],
    ['2020-01-01T02:00', 'Running'],
  ]) {
    await tab.button('Schedule').click();
    await tab.field('Not before').fill(from);
    await tab.button('Set the window').click();
    await tab.seesState(state);
  }
  await tab.page.reload();
  await tab.seesState('Running');
  expect(await tab.colourOfSlot(5000)).toBe(await tab.colourOfNode('n1'));
  await tab.field('Rate limit, MB/s').fill('');
  await tab.button('Set').click();
  await tab.seesState('Completed');
  await tab.sees('planned 4,096');
  expect(tableOf(await cluster.map())[5000]).toBe('n4');
  expect(await tab.colourOfSlot(5000)).toBe(previewed);
  await expectAccessible(tab);

  await tab.button('Preview the reverse').click();
  await tab.button('Start migration').click();
  const question = tab.page.getByRole('alertdialog');
  expect(await question.innerText()).toContain('n4 will hand over every slot');
  await question.getByRole('button', { name: 'Start migration' }).click();
  await tab.seesState('Completed');
  expect(tableOf(await cluster.map())).not.toContain('n4');
  await verify();
});

test('drags slots onto another node, aborts the move, and then moves the rest', async () => {
  const { cluster, verify } = await busyCluster();
  const before = tableOf(await cluster.map());
  const tab = await suite.open({ path: `/clusters/${cluster.name}/slots` });
  const { mouse } = tab.page;
  await tab.pointAtSlot(300);
  await mouse.down();
  await tab.pointAtSlot(2500);
  await mouse.up();
  await tab.sees('2,201 slots on n1');
  expect(await tab.field('Selected slots').inputValue()).toBe('300-2500');

  await tab.pointAtSlot(1000);
  await mouse.down();
  const target = await tab.page.getByRole('group', { name: 'Nodes' }).getByRole('button', { name: 'n3' }).boundingBox();
  await mouse.move(target.x + 20, target.y + 10, { steps: 3 });
  await tab.sees('Move 2,201 slots to n3');
  await mouse.up();
  expect((await tab.rows('Moves'))[0].slice(0, 3)).toEqual(['n1', 'n3', '300-2500']);

  await start(tab, CRAWL);
  await tab.sees('Waiting for the byte-rate limit');
  await tab.button('Abort').click();
  await tab.sees('2,201 slots will stay with the present owner');
  await expectAccessible(tab);
  await tab.page.keyboard.press('Escape');
  await tab.page.getByRole('alertdialog').waitFor({ state: 'detached' });
  expect((await latestOf(cluster)).state).toBe('running');
  await tab.button('Abort').click();
  await tab.button('Abort migration').click();
  await tab.seesState('Aborted');
  await tab.sees('These stayed where they were, with their keys: 2,201 slots on n1.');
  await tab.sees('The unfinished copies on n3 were discarded.');
  expect(tableOf(await cluster.map())).toEqual(before);

  await tab.button('Preview the rest').click();
  await tab.rows('Moves');
  await start(tab);
  await tab.seesState('Completed');
  expect(tableOf(await cluster.map())).toEqual(before.fill('n3', 300, 2501));
  await verify();
});

test('selects and moves slots by keyboard alone, and refuses a plan that has gone stale', async () => {
  const cluster = await suite.bed.cluster({ nodes: 2 });
  const tab = await suite.open({ path: `/clusters/${cluster.name}/slots` });
  const { keyboard } = tab.page;
  const tabTo = async (control) => {
    await control.waitFor();
    for (let i = 0; i < 60 && !(await control.evaluate((element) => element.matches(':focus'))); i++) {
      await keyboard.press('Tab');
    }
  };
  await tabTo(tab.page.getByRole('application'));
  for (const key of ['ArrowRight', 'ArrowDown', 'ArrowRight', 'Shift+ArrowDown', 'Shift+ArrowLeft']) {
    await keyboard.press(key);
  }
  await tab.page.waitForURL(/select=257-512/);
  await tabTo(tab.field('Move to'));
  await keyboard.type('n2');
  await keyboard.press('Tab');
  await keyboard.press('Enter');
  expect((await tab.rows('Moves'))[0].slice(0, 3)).toEqual(['n1', 'n2', '257-512']);

  await cluster.migrate({ moves: [{ slots: '7', to: 'n2' }] });
  await tab.sees('it can no longer be started');
  expect(await tab.button('Start migration').count()).toBe(0);
});

test('adopts a running Redis, and splits it with a server typed in', async () => {
  const [old, fresh] = await Promise.all([suite.bed.server('old'), suite.bed.server('fresh')]);
  await fill(old.admin, 500);
  // A plain client that is still connected would fail the plan's check for outside clients.
  await old.admin.quit();
  const tab = await suite.open();
  tab.expectLog(/422 .*\/v1\/clusters/);
  await tab.link('Adopt a running Redis').click();
  await tab.field('Cluster name').fill('légacy.eu');
  await tab.field('Address').fill(`redis://:wrong@127.0.0.1:${old.port}`);
  await tab.button('Adopt as a cluster').click();
  expect(await tab.page.getByRole('alert').innerText()).toMatch(/password|credentials/);
  await expectAccessible(tab);
  await tab.field('Address').fill(old.url);
  await tab.button('Adopt as a cluster').click();
  await expect.poll(async () => (await tab.rows('Nodes'))[0][3]).toBe('500');

  await tab.link('Plan a change').click();
  await tab.field('Address').fill(fresh.url);
  await tab.button('Preview').click();
  await tab.rows('Moves');
  await tab.page.reload();
  expect(tab.page.url() + (await tab.page.content())).not.toContain(fresh.password);
  await start(tab);
  await tab.seesState('Completed');
  expect((await suite.bed.api.getCluster({ name: 'légacy.eu' })).nodes.map((node) => node.slots)).toEqual([8192, 8192]);
});

test('plans every other kind of change', async () => {
  const cluster = await suite.bed.cluster({ spares: 1 });
  await cluster.api.addSpare({ name: cluster.name, body: cluster.server('n4').node });
  const tab = await suite.open({ path: `/clusters/${cluster.name}/plans` });
  async function preview(kind, fillIn) {
    await tab.link('Plan').click();
    await tab.choose(new RegExp(`^${kind}`));
    await tab.page.getByRole('region', { name: kind }).waitFor();
    await fillIn();
    await tab.button('Preview').click();
    await tab.page.waitForURL(/plans\/.+/);
    const plan = await cluster.api.getPlan({ name: cluster.name, id: tab.page.url().split('/').at(-1) });
    return { ...plan, after: Object.fromEntries(plan.nodes.map((node) => [node.id, [node.change, node.after.slots]])) };
  }

  const pickNode = (label) => () => tab.field(label).selectOption('n2');
  expect((await preview('Drain a node', pickNode('Node'))).after.n2).toEqual(['kept', 0]);
  expect((await preview('Remove a node', pickNode('Node'))).after.n2).toEqual(['removed', 0]);
  expect((await preview('Replace a node', pickNode('Node to replace'))).after.n4).toEqual(['added', 5461]);
  expect((await preview('Change weights', () => tab.field('n3').fill('2'))).after.n3).toEqual(['kept', 8192]);
  expect((await preview('Change strategy', () => tab.choose(/^Maglev/))).strategy.type).toBe('maglev');

  await fill(await cluster.connect(), 300, { prefix: '{a}', value: () => 'x'.repeat(100) });
  expect((await preview('Balance', () => tab.choose(/^Memory/))).summary).toMatch(/memory/);
});

test('creates a range cluster, and edits its key ranges, naming a boundary that cannot be', async () => {
  const servers = await Promise.all([suite.bed.server('n1'), suite.bed.server('n2')]);
  const cluster = new TestCluster(suite.bed, 'orders', servers);
  const tab = await suite.open({ path: '/new' });
  await tab.field('Cluster name').fill('orders');
  await tab.button('Another server').click();
  for (const [row, { url }] of servers.entries()) await tab.field('Address').nth(row).fill(url);
  await tab.choose(/^By id/);
  await tab.field('Highest id that you expect').fill('1638399');
  await tab.choose(/^Range/);
  await tab.button('Add a database').click();
  await tab.field('Database number').fill('-6');
  await tab.button('Create cluster').click();
  await tab.sees('"-6" is not a database');
  await tab.field('Database number').fill('6');
  await tab.button('Create cluster').click();
  await tab.link('Slots').click();
  await tab.button('Key ranges').click();
  await tab.button('Split range 1').click();
  await tab.field('Node of range 2').selectOption('n2');
  await tab.sees('4,096 slots would move');
  expect(await tab.rows('Homes')).toEqual([['Database 6', '7517', 'n1', 'n2']]);
  await tab.field('Start of range 2').fill('500,030');
  await tab.sees('The nearest valid boundary is 500000');
  await expectAccessible(tab);
  await tab.field('Start of range 2').fill('500 000');
  await tab.button('Merge up range 3').click();
  await tab.button('Preview').click();
  expect(await tab.rows('Homes that move')).toEqual([['Database 6', '7517', 'n1', 'n2', '0', '0 B']]);
  await start(tab);
  await tab.seesState('Completed');
  expect((await cluster.locate('order:499999')).node).toBe('n1');
  expect((await cluster.locate('order:500000')).node).toBe('n2');
});

test('shows a dead node, and drops it only once its name is typed', async () => {
  const cluster = await suite.bed.cluster();
  const tab = await suite.open({ path: `/clusters/${cluster.name}` });
  await cluster.server('n3').kill();
  await tab.sees('Degraded');
  await tab.button('Drop n3…').click();
  await tab.sees('Every key on n3 is given up for good');
  expect(await tab.button('Drop n3').isEnabled()).toBe(false);
  await tab.field('Type n3 to confirm').fill('n3');
  await tab.button('Drop n3').click();
  await expect.poll(async () => (await tab.rows('Nodes')).map((row) => row[2])).toEqual(['8,192', '8,192']);
  await tab.sees('stays sealed. To open it');
});
