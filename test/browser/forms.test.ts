// Forms keep what was typed, act once, and never undo what someone else did.
import { createKeyMapper } from '@slotwise/placement';
import { tableOf } from '@slotwise/protocol';
import { expect, test } from 'vitest';
import { fill } from '../harness/keyspace.ts';
import { shareBrowser } from './suite.ts';

const suite = shareBrowser();
const { slotOf } = createKeyMapper({ type: 'crc16' });
const heading = (tab, name) => tab.page.getByRole('heading', { name, exact: true }).waitFor();

/** A double click slow enough for the first click's request to be answered in between. */
async function slowDoubleClick(tab, button, answered) {
  await button.click();
  await answered();
  await tab.page.mouse.down({ clickCount: 2 });
  await tab.page.mouse.up({ clickCount: 2 });
}

test('a form outlasts its preview and other screens, and names a bad field in words', async () => {
  const cluster = await suite.bed.cluster({ nodes: 2, spares: 1 });
  const { url, password } = cluster.server('n3');
  const tab = await suite.open({ path: `/clusters/${cluster.name}/plans` });
  tab.expectLog(/400 .*\/plans/);
  await tab.field('Node name').fill('no spaces');
  await tab.field('Address').fill(url);
  await tab.button('Preview').click();
  await tab.sees('The name of new node 1: Use 1 to 64 letters');
  await tab.field('Node name').fill('fresh');
  await tab.button('Preview').click();
  await heading(tab, 'Add fresh');
  await tab.page.goBack();
  expect(await tab.field('Address').inputValue()).toBe(url);
  expect(
    await tab.page.evaluate(() => JSON.stringify([location, history.state, localStorage, sessionStorage])),
  ).not.toContain(password);

  await tab.choose('Change weights');
  await tab.field('n1').fill('5');
  await tab.link('Clients').click();
  await heading(tab, 'Connect a service');
  await tab.link('Plan').click();
  expect(await tab.field('n1').inputValue()).toBe('5');
  await cluster.migrate({ weights: { n1: 2, n2: 2 } });
  await expect.poll(() => tab.field('n2').inputValue()).toBe('2');
  expect(await tab.field('n1').inputValue()).toBe('5');
  await tab.choose('Add nodes');
  expect(await tab.field('Node name').inputValue()).toBe('fresh');
});

test('a draft of key ranges is kept, and does not undo a move made meanwhile', async () => {
  const cluster = await suite.bed.cluster({ nodes: 2, strategy: 'range', keyMapping: { type: 'numeric', width: 100 } });
  const tab = await suite.open({ path: `/clusters/${cluster.name}/slots?view=ranges` });
  await tab.field('Start of range 2').fill('800000');
  await tab.button('Table').click();
  await tab.button('Key ranges').click();
  await tab.sees('192 slots would move');

  await cluster.migrate({ moves: [{ slots: '100-199', to: 'n2' }] });
  await tab.sees(/Slots have changed owner since map version \d+, on which you made these edits/);
  expect(await tab.button('Preview').isEnabled()).toBe(false);
  await tab.button('Carry my edits over').click();
  await tab.button('Preview').click();
  expect((await tab.rows('Moves')).map((row) => row.slice(0, 3))).toEqual([['n1', 'n2', '8000-8191']]);
});

test('a plan offers Start only while it can start, and "Plan again" repeats its change', async () => {
  const cluster = await suite.bed.cluster();
  const at = `/clusters/${cluster.name}/plans`;
  const tab = await suite.open({ path: `${at}/${(await cluster.plan({ removeNodes: ['n3'] })).id}` });
  await tab.button('Start migration').waitFor();
  const { planId } = await cluster.migrate({ weights: { n1: 2, n2: 2, n3: 2 } });
  await tab.sees('it can no longer be started');
  expect(await tab.button('Start migration').count()).toBe(0);
  await tab.button('Plan again').click();
  await tab.button('Start migration').waitFor();
  await heading(tab, 'Remove n3');

  for (const [id, text] of [
    [planId, 'This plan has been carried out.'],
    [(await cluster.plan({ moves: [{ slots: '0-10', to: 'n1' }] })).id, 'Nothing to change'],
  ]) {
    await tab.page.goto(`${at}/${id}`);
    await tab.sees(text);
    expect(await tab.button('Plan again').or(tab.button('Start migration')).count()).toBe(0);
  }
});

test('a double click acts once, times are local, and a failed sign-out says so', async () => {
  const { api } = suite.bed;
  const cluster = await suite.bed.cluster({ nodes: 2 });
  await fill(await cluster.connect(), 500, { value: () => 'x'.repeat(1000) });
  const { id } = await cluster.start({ weights: { n1: 3 } }, { maxBytesPerSecond: 100 });
  const tab = await suite.open({ path: `/clusters/${cluster.name}/migrations/${id}`, timezoneId: 'Asia/Tokyo' });
  const changes = [];
  tab.page.on('request', (request) => request.method() === 'POST' && changes.push(request.url().split('/').at(-1)));
  await tab.seesState('Running');
  changes.length = 0;
  await slowDoubleClick(tab, tab.button('Pause'), () => tab.button('Resume').waitFor());
  await api.resumeMigration({ name: cluster.name, id, body: { window: { from: '2200-01-01T00:00:00Z' } } });
  await tab.sees(/opens at Jan 1, 2200, 09:00:00/);
  await api.abortMigration({ name: cluster.name, id });

  await tab.link('Access').click();
  await tab.field('Name').fill('Once');
  await slowDoubleClick(tab, tab.button('Create token'), () => tab.field('Secret').waitFor());
  await tab.field('Name').press('Enter');
  await tab.button('Revoke Once').waitFor();
  expect(changes).toEqual(['pause', 'tokens']);

  tab.expectLog(/net::ERR_/);
  await tab.page.context().setOffline(true);
  await tab.button('Sign out').click();
  await tab.sees('You are still signed in.');
});

test('filters see every row, and a binary key is found as it is printed', async () => {
  const cluster = await suite.bed.cluster({ nodes: 2 });
  const { api, name } = cluster;
  await api.createToken({ body: { name: 'needle', role: 'viewer' } });
  for (let i = 0; i < 101; i++) await api.createToken({ body: { name: `hay ${i}`, role: 'viewer' } });
  await cluster.migrate({ moves: [{ slots: '1,3,5,7,9,11,13', to: 'n2' }] });
  const tab = await suite.open({ path: '/audit' });
  await tab.field('Filter audit log').fill('needle');
  await expect.poll(async () => (await tab.rows('Audit log')).map((row) => row[2])).toEqual(['Create token']);
  await tab.link('Access').click();
  await tab.field('Filter tokens').fill('needle');
  await tab.button('Revoke needle').waitFor();

  await tab.page.goto(`/clusters/${name}/slots?view=table`);
  await tab.field('Filter runs of slots').fill('5000');
  expect((await tab.rows('Runs of slots')).map(([slots]) => slots)).toEqual(['14-8191']);
  await tab.button('Grid').click();
  await tab.field('Key').fill('\\xff\\x00A');
  const key = Buffer.from([0xff, 0x00, 0x41]);
  await (await cluster.connect()).set(key, '1');
  const owner = (await cluster.server('n1').admin.exists(key)) ? 'n1' : 'n2';
  const [, slot] = new RegExp(`Slot (\\d+) on\\s+${owner}`).exec(await tab.page.locator('.answer').innerText());
  expect([Number(slot), tableOf(await cluster.map())[slot]]).toEqual([slotOf(key), owner]);

  await tab.link('History').click();
  await tab.sees(', by admin');
  await tab.link('Moved 7 slots from n1 to n2').click();
  await tab.seesState('Completed');
});
