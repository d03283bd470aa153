import { expect, test } from 'vitest';
import { clientReport } from '../operations/setup.ts';
import { expectAccessible, shareBrowser } from './suite.ts';

const suite = shareBrowser({ env: { SLOTWISE_HEALTH_INTERVAL_MS: '100', SLOTWISE_DOWN_AFTER_MS: '1000' } });

test('advises on a hot key, takes its acknowledgement, and shows no figures of a cluster that is down', async () => {
  const cluster = await suite.bed.cluster({ nodes: 2 });
  const { name, api } = cluster;
  const { slot } = await cluster.locate('celebrity');
  const body = clientReport({ hotKeys: [{ key: 'celebrity', slot, calls: 900 }], slotCalls: [[slot, 900]] });
  const reporting = setInterval(() => api.reportClient({ name, id: 'shop', body }).catch(() => {}), 500);
  suite.bed.onStop(() => clearInterval(reporting));

  const tab = await suite.open({ path: `/clusters/${name}/hot-keys` });
  await tab.sees('near cache');
  await tab.page.getByRole('button', { name: /^Acknowledge/ }).click();
  await expect.poll(async () => (await api.diagnose({ name })).acknowledged).toMatchObject([{ code: 'hot-key' }]);
  await tab.button('Preview balancing by traffic').click();
  await expect.poll(async () => (await tab.rows('Nodes before and after')).flat()).toContain('900/s');

  await tab.link('Overview').click();
  await tab.sees('These still hold');
  await expectAccessible(tab);
  await tab.page.getByRole('button', { name: /^Reopen/ }).click();
  await expect.poll(async () => (await api.diagnose({ name })).acknowledged).toEqual([]);

  const figures = () => tab.page.locator('.trends .figure').allInnerTexts();
  await cluster.server('n1').kill();
  await expect.poll(figures).toEqual(Array(4).fill(expect.stringMatching(/^≥ /)));
  await cluster.server('n2').kill();
  await expect.poll(figures).toEqual(Array(4).fill('unknown'));
});
