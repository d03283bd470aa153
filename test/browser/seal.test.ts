import { expect, test } from 'vitest';
import { expectAccessible, shareBrowser } from './suite.ts';

const suite = shareBrowser();

test('accepts a failed check, sees how to open the removed server, and sets the trusted users', async () => {
  const cluster = await suite.bed.cluster({ name: 'shop', nodes: 1, spares: 1 });
  const [n1, n2] = cluster.servers;
  await n1.tester.get('key');
  const plan = await cluster.plan({ addNodes: [n2.node], removeNodes: ['n1'] });
  const tab = await suite.open({ path: `/clusters/shop/plans/${plan.id}` });
  await tab.sees('This migration seals the servers');
  await tab.button('Accept the risk').click();
  const question = tab.page.getByRole('alertdialog');
  expect(await question.textContent()).toContain('user tester, last ran get');
  await question.getByRole('button', { name: 'Accept' }).click();
  await tab.button('Start migration').click();
  await question.getByRole('button', { name: 'Start migration' }).click();
  await tab.sees('Servers that stay sealed');
  await tab.sees('ACL SETUSER tester');

  await tab.link('Overview').click();
  await tab.field('Trusted users').fill(' tester,reports ');
  await tab.button('Save trusted users').click();
  await expect.poll(() => n2.tester.get('key').catch(String)).toBe(null);
  await expect.poll(() => tab.field('Trusted users').inputValue()).toBe('tester, reports');
  await expectAccessible(tab);

  await tab.field('Trusted users').fill('reports');
  await tab.button('Save trusted users').click();
  expect(await question.textContent()).toContain('user tester, last ran get');
  await question.getByRole('button', { name: 'Accept the risk and save' }).click();
  await expect.poll(() => n2.tester.get('key').catch(String)).toContain('NOPERM');
});
