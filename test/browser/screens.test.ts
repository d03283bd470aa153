import { beforeAll, describe, expect, test } from 'vitest';
import { fill } from '../harness/keyspace.ts';
import { RawClient } from '../proxy/raw-client.ts';
import { expectAccessible, shareBrowser } from './suite.ts';
import { trickle } from './traffic.ts';

const suite = shareBrowser();
const MARKUP = '<img src=x onerror=console.error(1)>';
const BINARY = Buffer.from([0xff, 0x00, 0x41]);
const AT = '/clusters/shop';
let cluster, viewer, moved;

test('a coordinator without clusters says how to begin', async () => {
  const tab = await suite.open();
  await tab.sees('No clusters yet');
  await expectAccessible(tab);
  await tab.link('Create a cluster').click();
  await tab.field('Cluster name').waitFor();
});

describe('with a busy cluster', () => {
  beforeAll(async () => {
    const { bed } = suite;
    cluster = await bed.cluster({ name: 'shop', spares: 1, strategy: { type: 'ring', virtualNodes: 4 } });
    await bed.api.addSpare({ name: 'shop', body: cluster.server('n4').node });
    viewer = (await bed.api.createToken({ body: { name: 'Dashboards', role: 'viewer' } })).token;
    const client = await cluster.connect({ name: MARKUP });
    await fill(client, 2000);
    bed.onStop(trickle(client, [...Array(40).fill(MARKUP), ...Array(20).fill(BINARY)], 50).stop);
    const [from, to] = (await cluster.map()).nodes;
    moved = { slots: from.slots.split(',')[0], from: from.id, to: to.id };
    await cluster.migrate({ moves: [{ slots: moved.slots, to: moved.to }] });
  });

  /** Each screen's address, and text that shows once it has something real on it. */
  const SCREENS = [
    ['/', 'Store on 3 nodes'],
    ['/audit', 'from=127.0.0.1'],
    [AT, 'The ring has only 4 points a node'],
    [`${AT}/slots?colour=keys&select=0-99`, 'in the ringed slot'],
    [`${AT}/slots?view=ring`, 'close up'],
    [`${AT}/slots?view=table`, 'estimated from a sample'],
    [`${AT}/migrations`, 'Longest freeze'],
    [`${AT}/strategies`, 'Bounded ring'],
    [`${AT}/hot-keys`, 'Busiest keys'],
    [`${AT}/clients`, 'Each client'],
    [`${AT}/history`, 'changed owner'],
    [`${AT}/history?view=migrations`, 'Completed'],
  ];
  const ADMIN_SCREENS = [
    [`${AT}/plans`, 'Spare n4'],
    ['/access', 'Dashboards'],
  ];

  /** Goes to an address without loading the whole console again, by way of an empty screen so that no old text counts. */
  async function visit(tab, path, text) {
    const go = (path) => tab.page.evaluate((path) => history.pushState(null, '', path), path);
    await go('/no/such/screen');
    await tab.sees('There is no page at this address');
    await go(path);
    await tab.sees(text);
    await tab.settled();
  }

  test.for([...SCREENS, ...ADMIN_SCREENS])(
    '%s opens by its address, passes axe and fits a tablet',
    async ([path, text]) => {
      const tab = await suite.open({ path });
      await tab.sees(text);
      await tab.settled();
      await expectAccessible(tab);
      await tab.page.setViewportSize({ width: 768, height: 1024 });
      await expect.poll(() => tab.page.evaluate(() => document.documentElement.scrollWidth)).toBeLessThanOrEqual(768);
    },
  );

  test('a viewer sees every screen, and no control that changes anything', async () => {
    const { id } = await cluster.plan({ addSpares: ['n4'] });
    const tab = await suite.open({ token: viewer });
    await tab.settled();
    const changing =
      /^(Preview|Start|Plan|Create|Adopt|Change|Access|Revoke|Pause|Resume|Abort|Set$|Drop|Add|Delete|Forget)/;
    const controls = ['button', 'link'].map((role) => tab.page.getByRole(role, { name: changing }));
    const expectNoControls = async (path, text) => {
      await visit(tab, path, text);
      expect([path, await controls[0].or(controls[1]).allInnerTexts()]).toEqual([path, []]);
    };
    for (const screen of [...SCREENS, [`${AT}/plans/${id}`, 'Before and after']]) await expectNoControls(...screen);
    for (const [path] of ADMIN_SCREENS) await expectNoControls(path, 'for administrators');

    const migration = await cluster.start({ weights: { n1: 2 } }, { window: { from: '2200-01-01T00:00:00Z' } });
    await expectNoControls(`${AT}/migrations/${migration.id}`, 'Waiting for its time window');
    await cluster.api.abortMigration({ name: 'shop', id: migration.id });
    await tab.seesState('Aborted');
  });

  test('a proxy has a row under Clients, with its connections', async () => {
    const proxy = await cluster.proxy({ args: ['--name', 'web proxy'] });
    await RawClient.open(suite.bed, proxy.port, proxy.token);
    const tab = await suite.open({ path: `${AT}/clients` });
    const row = async () => (await tab.rows('Clients')).find(([client]) => client.includes('web proxy'))?.[0];
    await expect.poll(row).toMatch(/proxy \d\S+ · 1 connection$/);
  });

  test('markup and binary keys show as text', async () => {
    const tab = await suite.open({ path: `${AT}/hot-keys` });
    await expect
      .poll(async () => (await tab.rows('Busiest keys')).map(([key]) => key).sort())
      .toEqual([MARKUP, '\\xff\\x00A']);
    await tab.link('Clients').click();
    expect((await tab.rows('Clients')).map(([client]) => client)).toContainEqual(expect.stringContaining(MARKUP));
    await tab.link('Overview').click();
    await tab.sees('What the doctor finds');
    expect(await tab.page.locator('main img').count()).toBe(0);
  });

  test("a finding's remedy is one click from its preview", async () => {
    const tab = await suite.open({ path: AT });
    const finding = tab.page.getByRole('listitem').filter({ hasText: 'The ring has only 4 points' });
    await finding.getByRole('button', { name: 'Preview the remedy' }).click();
    await tab.page.waitForURL(/plans\/.+/);
    const plan = await cluster.api.getPlan({ name: 'shop', id: tab.page.url().split('/').at(-1) });
    expect(plan.strategy.virtualNodes).toBeGreaterThan(4);
  });

  test('typed keys and slot lists are answered as the coordinator would', async () => {
    const tab = await suite.open({ path: `${AT}/slots` });
    for (const key of ['customer:1234567', '{ü}x', MARKUP]) {
      const { slot, node } = await cluster.locate(key);
      await tab.field('Key').fill(key);
      await tab.sees(`Slot ${slot} on ${node}`);
    }
    await tab.field('Selected slots').fill('16000-16384');
    await tab.sees('slots run from 0 to 16383');
    await tab.field('Selected slots').fill(' 5 – 9; 512 ');
    await tab.sees(/^6 slots on n/);
    await tab.page.waitForURL(/512/);
    await tab.page.reload();
    await tab.sees(/^6 slots on n/);
  });

  test('history shows what a map version changed', async () => {
    const { items } = await cluster.api.listMapVersions({ name: 'shop' });
    const tab = await suite.open({ path: `${AT}/history?version=1` });
    await tab.sees('No earlier version is kept');
    await tab.link(`Version ${items.findLast(({ reason }) => reason.startsWith('Moved')).version}`).click();
    expect((await tab.rows('Slots that changed owner'))[0].slice(0, 2)).toEqual([moved.from, moved.to]);
  });

  test('strategies are compared for the change asked about', async () => {
    const tab = await suite.open({ path: `${AT}/strategies` });
    const movedBy = async (name) => (await tab.rows('Strategies')).find((row) => row[0] === name)?.[1];
    const expectedOf = async (change) => {
      const { results } = await cluster.api.compareOnCluster({ name: 'shop', body: { change } });
      return expect.closeTo(100 * results.find(({ name }) => name === 'slots').figures.moved, 0);
    };
    expect(parseFloat(await movedBy('Slots'))).toEqual(await expectedOf({ addNodes: ['n4'] }));
    expect((await tab.rows('Strategies')).flatMap(([name]) => /(.+)\s+In use/.exec(name)?.[1] ?? [])).toEqual(['Ring']);
    await tab.field('Nodes to add').fill('0');
    await tab.field('Node to remove').selectOption('n2');
    await tab.button('Compare').click();
    const expected = await expectedOf({ removeNodes: ['n2'] });
    await expect.poll(async () => parseFloat(await movedBy('Slots'))).toEqual(expected);
  });

  test('a token is shown once, its link signs in and leaves no trace, and revoking it signs out', async () => {
    const admin = await suite.open({ path: '/access' });
    await admin.field('Name').fill('On call');
    await admin.button('Create token').click();
    const token = await admin.field('Secret').innerText();
    await admin.page.reload();
    await admin.button('Revoke On call').waitFor();
    expect(await admin.page.content()).not.toContain(token);

    const guest = await suite.open({ path: AT, token });
    guest.expectLog(/401 /);
    await guest.sees('On call');
    const visited = () =>
      guest.page.evaluate(() =>
        navigation
          .entries()
          .map(({ url }) => url)
          .join(),
      );
    expect(await visited()).toBe(suite.bed.coordinator.url + AT);
    expect(
      await guest.page.evaluate(() => JSON.stringify([document.cookie, localStorage, sessionStorage])),
    ).not.toContain(token);

    await admin.button('Revoke On call').click();
    await admin.button('Revoke token').click();
    await guest.sees('The session has ended, because its token was revoked.');
    await guest.page.reload();
    await guest.sees('because its token was revoked');

    await guest.page.evaluate((token) => (location.hash = `token=${token}`), viewer);
    await guest.sees('Dashboards');
    expect(await visited()).not.toContain(viewer);
    await guest.button('Sign out').click();
    await guest.sees('Sign in to Slotwise');
    await guest.page.reload();
    await guest.sees('Sign in to Slotwise');
  });

  test('addresses that lead nowhere say so', async () => {
    const tab = await suite.open({ path: '/clusters/nowhere/slots' });
    tab.expectLog(/404 .*\/v1\/clusters/);
    expect(await tab.page.getByRole('alert').innerText()).toContain('nowhere');
    await visit(tab, `${AT}/migrations/none`, /no migration/i);
  });

  test('the chosen theme outlasts a reload', async () => {
    const tab = await suite.open();
    const background = () => tab.page.evaluate(() => getComputedStyle(document.body).backgroundColor);
    const light = await background();
    await tab.button('Dark theme').click();
    const dark = await background();
    await tab.page.reload();
    expect([dark === light, await background()]).toEqual([false, dark]);
  });

  test('says when the coordinator is unreachable, recovers by itself, and goes on recolouring slots', async () => {
    const tab = await suite.open({ path: `${AT}/slots` });
    tab.expectLog(/net::ERR_/);
    const { node, slot } = await cluster.locate('any key');
    const other = node === 'n1' ? 'n2' : 'n1';
    expect(await tab.colourOfSlot(slot)).toBe(await tab.colourOfNode(node));

    await suite.bed.coordinator.kill();
    const outage = tab.page.getByRole('alert').filter({ hasText: 'Cannot reach the coordinator' });
    await outage.waitFor();
    await tab.link('Clients').click();
    await tab.page.goBack();
    expect(await tab.colourOfSlot(slot)).toBe(await tab.colourOfNode(node));
    await tab.link('Hot keys').click();
    await suite.bed.coordinator.start();
    await outage.waitFor({ state: 'detached' });
    await tab.sees('Biggest keys');

    await tab.link('Slots').click();
    await cluster.migrate({ moves: [{ slots: String(slot), to: other }] });
    await expect.poll(() => tab.colourOfSlot(slot)).toBe(await tab.colourOfNode(other));
  });
});
