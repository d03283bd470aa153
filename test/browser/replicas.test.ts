import { expect, test } from 'vitest';
import { clusterOf, QUICK_SYNC, replicatedServer, untilPrimary } from '../replicas/setup.ts';
import { expectAccessible, shareBrowser } from './suite.ts';

const suite = shareBrowser();

test('adds a replica, sees its lag, switches over, stops the wait and removes it', async () => {
  const cluster = await suite.bed.cluster({
    name: 'shop',
    nodes: 2,
    spares: 1,
    redis: QUICK_SYNC,
    trustedUsers: ['tester'],
  });
  const [primary, , replica] = cluster.servers;
  const tab = await suite.open({ path: '/clusters/shop' });
  const question = tab.page.getByRole('alertdialog');
  const row = async () => (await tab.rows('Replicas'))[0].slice(0, 5);
  const inSync = ({ port }, writes) => [
    'n1',
    `127.0.0.1:${port}`,
    expect.stringMatching(/^In sync$/),
    writes,
    expect.stringMatching(/^\d+ B/),
  ];

  await replica.admin.config('SET', 'maxmemory', '50mb');
  await tab.field('Its address').fill(replica.url);
  await tab.button('Add replica').click();
  await question.getByText(/maxmemory of 50.0 MB/).waitFor();
  await expectAccessible(tab);
  await question.getByRole('button', { name: 'Accept the risk and add replica' }).click();
  await expect.poll(row).toEqual(inSync(replica, 'Wait for a replica'));
  expect(await tab.field('Its address').inputValue()).toBe('');
  await expectAccessible(tab);

  await replica.admin.config('SET', 'maxmemory', 0);
  await tab.button(`Make primary: 127.0.0.1:${replica.port}`).click();
  await question.getByText(/Trusted users .* READONLY/).waitFor();
  await question.getByRole('button', { name: 'Switch over' }).click();
  await tab.page.getByRole('radio', { name: /Primary alone/ }).click();
  await expect.poll(row).toEqual(inSync(primary, 'Do not wait'));

  await tab.button(`Remove 127.0.0.1:${primary.port}`).click();
  await question.getByRole('button', { name: 'Remove replica' }).click();
  await expect.poll(async () => (await cluster.api.getCluster({ name: 'shop' })).nodes[0].replicas).toBeUndefined();
});

test('a node that waits for a dead primary says why, and one button promotes its replica', async () => {
  const n1 = await replicatedServer(suite.bed, 'n1');
  const [replica] = n1.replicas;
  const cluster = await clusterOf(suite.bed, [n1]);
  await replica.kill();
  await n1.kill();
  await replica.start();
  const tab = await suite.open({ path: `/clusters/${cluster.name}` });
  const promote = `Promote 127.0.0.1:${replica.port}`;
  await tab.page.getByText(/may have writes that no other server has/).waitFor();
  expect((await tab.rows('Replicas'))[0][2]).toBe('Detached');
  await expectAccessible(tab);

  await tab.button(`${promote}…`).click();
  await tab.field('Type n1 to confirm').fill('n1');
  await tab.page.getByRole('alertdialog').getByRole('button', { name: promote }).click();
  await untilPrimary(cluster, 'n1', replica);
});

test('a new cluster and a new address each ask before they go against a check', async () => {
  const [primary, replica, other] = await Promise.all(
    [['appendonly yes'], ['databases 1'], ['appendonly yes']].map((config) => suite.bed.server('n1', { config })),
  );
  const tab = await suite.open({ path: '/new' });
  tab.expectLog(/409/);
  const question = tab.page.getByRole('alertdialog');
  await tab.field('Cluster name').fill('odd');
  await tab.field('Address').fill(primary.url);
  await tab.field('Replicas').fill(replica.url);
  await tab.button('Create cluster').click();
  await question.getByText(/has databases 1/).waitFor();
  await question.getByRole('button', { name: 'Accept the risk and make it' }).click();
  await tab.sees('Its checks gave these warnings.');
  await tab.link('Open odd').click();

  await tab.button('Change address of n1…').click();
  await tab.field('New address').fill(other.url);
  await question.getByRole('button', { name: 'Change address of n1', exact: true }).click();
  const accepting = question.getByRole('button', { name: /^Accept the risk/ });
  await accepting.click();
  await tab.field('Type n1 to confirm').fill('n1');
  await accepting.click();
  await expect
    .poll(async () => (await suite.bed.api.getCluster({ name: 'odd' })).nodes[0].address)
    .toBe(`redis://127.0.0.1:${other.port}`);
});
