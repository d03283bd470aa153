import { expect, test } from 'vitest';
import { fill } from '../harness/keyspace.ts';
import { until } from '../harness/until.ts';
import { expectAccessible, shareBrowser } from './suite.ts';

const suite = shareBrowser();

test('an adopted server is offered a trial, whose proposal can be taken and edited', async () => {
  const cluster = await suite.bed.cluster({ name: 'app', nodes: 1 });
  await fill(cluster.server('n1').admin, 200, { prefix: '' });
  const tab = await suite.open({ path: '/clusters/app' });
  await tab.button('Begin a trial').click();
  await tab.link('See what it found').click();

  const redis = await cluster.connect();
  await fill(redis, 50, { prefix: 'bull:mail:' });
  await redis.eval('return 1', 3, 'bull:mail:wait', 'bull:mail:active', 'bull:mail:7');
  await tab.sees(/Group bull, with 2\d(\.\d+)?% of the data/);
  await tab.sees('Needs the mapping');
  await expectAccessible(tab);
  await tab.button('Take this mapping').click();
  await tab.sees('Works');

  await tab.field('Group name').fill('locks');
  await tab.field('Patterns').fill(' lock:* \n\nmutex\n');
  await tab.button('Save group').click();
  await tab.button('Remove locks').waitFor();
  await tab.button('Remove bull').click();
  await until('the group to go', async () => (await tab.rows('Key groups')).length === 1);
  expect((await cluster.map()).keyMapping.groups).toEqual({ locks: ['lock:*', 'mutex'] });
});

test('after a split a database is listed at once, and its patterns go to a preview as they were typed', async () => {
  const cluster = await suite.bed.cluster({ name: 'split', nodes: 2 });
  const tab = await suite.open({ path: '/clusters/split/groups' });
  await tab.field('Database number').fill('__proto__');
  await tab.sees('"__proto__" is not a database');
  await tab.field('Database number').fill('db1');
  await tab.button('Save database').click();
  await tab.button('Unlist database 1…').waitFor();
  await tab.button('Edit database 1').click();
  await tab.field('Patterns to spread').fill('my page, *\n<b>*');
  await tab.button('Preview database').click();
  await tab.button('Start migration').waitFor();
  const { keyMapping } = await cluster.api.getPlan({ name: 'split', id: tab.page.url().split('/').at(-1) });
  expect(keyMapping.after.spread[1]).toEqual(['<b>*', 'my page, *']);

  await tab.link('Slots').click();
  await tab.field('Database').selectOption('1');
  await tab.field('Key').fill('lock:1');
  await tab.sees(/Slot 8990 on .*since database 1 is whole/);
});
