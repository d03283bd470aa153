// The controls that the doctor's advice names, and long names on a narrow screen.
import { expect, test } from 'vitest';
import { TestCluster } from '../harness/bed.ts';
import { fill } from '../harness/keyspace.ts';
import { expectAccessible, shareBrowser } from './suite.ts';
import { trickle } from './traffic.ts';

const suite = shareBrowser({ env: { SLOTWISE_HEALTH_INTERVAL_MS: '250', SLOTWISE_DOWN_AFTER_MS: '1000' } });

test("a cluster's only node, once dead, is offered a new address and no Drop", async () => {
  const cluster = await suite.bed.cluster({ nodes: 1, spares: 1 });
  const tab = await suite.open({ path: `/clusters/${cluster.name}` });
  tab.expectLog(/4(09|22) .*\/nodes\/n1/);
  await cluster.server('n1').kill();
  const finding = tab.page.getByRole('listitem').filter({ hasText: 'Node n1 is down' });
  await finding.getByRole('button', { name: 'Change address of n1…' }).click();
  expect(await tab.button('Drop n1…').count()).toBe(0);

  const confirm = tab.button('Change address of n1');
  await tab.field('New address').fill(`redis://:wrong@127.0.0.1:${cluster.server('n2').port}`);
  await confirm.click();
  await tab.sees('wants another user or password');
  await tab.field('New address').fill(cluster.server('n2').url);
  await confirm.click();
  await tab.sees('Whatever it lacks is lost. To go on, confirm below.');
  await expectAccessible(tab);
  await tab.field('Type n1 to confirm').fill('n1');
  await confirm.click();
  await expect
    .poll(async () => (await tab.rows('Nodes'))[0].slice(0, 2))
    .toEqual([expect.stringContaining(`:${cluster.server('n2').port}`), 'Up']);
});

test('a dialog that was opened from a finding outlasts the death of another node', async () => {
  const cluster = await suite.bed.cluster({ nodes: 2 });
  await cluster.server('n2').kill();
  const tab = await suite.open({ path: `/clusters/${cluster.name}` });
  const finding = tab.page.getByRole('listitem').filter({ hasText: 'Node n2 is down' });
  await finding.getByRole('button', { name: 'Change address of n2…' }).click();
  await tab.field('New address').fill('half typed');
  await cluster.server('n1').kill();
  await tab.sees('Node n1 is down');
  expect(await tab.field('New address').inputValue()).toBe('half typed');
});

test('a cluster with a dead node is deleted, and one adopted under its name shows its own slots', async () => {
  const { bed } = suite;
  const [old, first, second] = await Promise.all([
    bed.cluster({ name: 'reused', nodes: 2 }),
    bed.server('a'),
    bed.server('b'),
  ]);
  // The key foo is in slot 12182, which an even split would give to the second server.
  await first.admin.set('foo', 'kept');
  const tab = await suite.open({ path: '/clusters/reused/history?version=1' });
  tab.expectLog(/(404|422) .*\/v1\/clusters\/reused/);
  await tab.sees('No earlier version is kept');
  await tab.settled();
  await old.server('n2').kill();
  await tab.link('Overview').click();
  await tab.sees('Degraded');
  await tab.button('Delete cluster…').click();
  await tab.field('Type reused to confirm').fill('reused');
  await tab.button('Delete cluster').click();
  await tab.sees('would stay sealed');
  await tab.button('Delete cluster').click();

  await tab.link('Adopt a running Redis').click();
  await tab.field('Cluster name').fill('reused');
  await tab.button('Another server').click();
  for (const [row, [{ id, url }, slots]] of [
    [first, '100-16383'],
    [second, '0-99'],
  ].entries()) {
    await tab.field('Node name').nth(row).fill(id);
    await tab.field('Address').nth(row).fill(url);
    await tab.field('Slots').nth(row).fill(slots);
  }
  await tab.button('Adopt as a cluster').click();
  expect((await tab.rows('Nodes')).map((row) => row[2])).toEqual(['16,284', '100']);
  await tab.link('History').click();
  await tab.link('Version 1').click();
  await tab.sees('No earlier version is kept');
  await tab.settled();
  expect(await tab.page.locator('main .node').allInnerTexts()).toEqual(['a', 'b']);
});

test('long node names hide no figure, before or after a resize to 768 pixels', async () => {
  const { bed } = suite;
  const ids = ['eu-west-1a', 'eu-west-1b', 'eu-west-1c'].map(
    (zone) => `redis-sessions-production-${zone}.internal.example.com`,
  );
  const servers = await Promise.all(ids.map((id) => bed.server(id)));
  await bed.api.createCluster({ body: { name: 'long', nodes: servers.map(({ node }) => node) } });
  const cluster = new TestCluster(bed, 'long', servers);
  const client = await cluster.connect();
  await fill(client, 2000, { value: () => 'x'.repeat(100) });
  bed.onStop(trickle(client, Array(60).fill('session:hot'), 50).stop);
  const removal = await cluster.migrate({ removeNodes: [ids[2]] });
  const plan = await cluster.plan({ weights: { [ids[0]]: 3 } });
  const tab = await suite.open();
  const overflowing = () =>
    tab.page.evaluate(() =>
      [document.documentElement, ...document.querySelectorAll('.scroller, .screens, td')]
        .filter((box) => box.scrollWidth > box.clientWidth)
        .map((box) => box.ariaLabel ?? 'the page'),
    );

  for (const [path, table] of [
    ['', 'Nodes'],
    [`/plans/${plan.id}`, 'Moves'],
    ['/hot-keys', 'Busiest keys'],
    ['/strategies', 'Strategies'],
    ['/history?view=audit', 'Audit log'],
    [`/migrations/${removal.id}`, 'Sealed servers'],
  ]) {
    await tab.page.setViewportSize({ width: 1366, height: 850 });
    await tab.page.goto(`/clusters/long${path}`);
    await tab.rows(table);
    await tab.settled();
    expect([path, await overflowing()]).toEqual([path, []]);
    await tab.page.setViewportSize({ width: 768, height: 1024 });
    await expect.poll(overflowing, { timeout: 10_000 }).toEqual([]);
  }

  await tab.link('Clients').click();
  await tab.rows('Clients');
  for (const [way, text] of [
    ['SDK', 'await connect('],
    ['Connector', 'new Redis({ Connector })'],
    ['Proxy', '--cluster long'],
  ]) {
    await tab.button(way).click();
    await tab.sees(text);
    await tab.sees('npm install');
  }
});
