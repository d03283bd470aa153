import { expect, test } from 'vitest';
import { fill } from '../harness/keyspace.ts';
import { until } from '../harness/until.ts';
import { expectAccessible, shareBrowser } from './suite.ts';

const suite = shareBrowser();

test('an adopted server is offered a trial, whose groups can be taken and edited', async () => {
  const cluster = await suite.bed.cluster({ name: 'app', nodes: 1 });
  await fill(cluster.server('n1').admin, 200, { prefix: 'sess:' });
  const tab = await suite.open({ path: '/clusters/app' });
  await tab.button('Begin a trial').click();
  await tab.link('See what it found').click();

  const redis = await cluster.connect();
  await fill(redis, 50, { prefix: 'bull:mail:' });
  await redis.eval('return 1', 3, 'bull:mail:wait', 'bull:mail:active', 'bull:mail:7');
  await redis.sinter('user:1:friends', 'user:2:friends');
  await tab.sees('No sensible group can fix 1 command');
  await tab.sees('20% of all keys');
  await expectAccessible(tab);
  await tab.button('Take these groups').click();
  await tab.sees('Works');

  await tab.field('Group name').fill('locks');
  await tab.field('Patterns').fill(' lock:* \n\nmutex\n');
  await tab.button('Save group').click();
  await tab.button('Remove locks').waitFor();
  await tab.button('Remove bull').click();
  await until('the group to go', async () => (await tab.rows('Key groups')).length === 1);
  expect((await cluster.map()).keyMapping.groups).toEqual({ locks: ['lock:*', 'mutex'] });
});
