import { expect, test } from 'vitest';
import { namesOn } from '../operations/setup.ts';
import { shareBrowser } from './suite.ts';

const suite = shareBrowser();

test('says why a removed node stayed, restores its held key, and accepts a loss', async () => {
  const cluster = await suite.bed.cluster({ nodes: 2 });
  const [key] = await namesOn(cluster, 'n1', 1);
  await cluster.server('n2').admin.set(key, 'only copy');
  await (await cluster.connect()).set('lost in the restart', 1);
  const { id } = await cluster.migrate({ removeNodes: ['n2'] });
  const tab = await suite.open({ path: `/clusters/${cluster.name}/migrations/${id}` });
  await tab.sees('Leave n2 running');

  await cluster.server('n1').restart();
  await expect.poll(async () => (await cluster.api.getCluster({ name: cluster.name })).health).toBe('degraded');
  await tab.link('Overview').click();
  await tab.sees('Node n2 holds 1 key');
  await tab.button('Accept the loss…').click();
  await tab.field('Type n1 to confirm').fill('n1');
  await tab.button('Accept the loss').click();
  await tab.sees('Healthy');
  await tab.button('Restore keys…').click();
  await tab.button('Restore keys').click();
  await expect.poll(() => cluster.server('n1').admin.get(key)).toBe('only copy');
});
