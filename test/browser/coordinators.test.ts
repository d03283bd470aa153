import { expect, test } from 'vitest';
import { expectAccessible, shareBrowser } from './suite.ts';

const suite = shareBrowser({ coordinators: 2 });

test("a standby's console shows who leads, and stays signed in when that changes", async () => {
  const { bed } = suite;
  await bed.cluster({ nodes: 1 });
  const leader = await bed.standbys.leader();
  bed.coordinator = bed.standbys.coordinators.find((each) => each !== leader);
  const tab = await suite.open();
  const rows = () => tab.page.getByRole('region', { name: 'Coordinators' }).locator('p.row').allTextContents();
  await expect.poll(rows).toEqual(expect.arrayContaining([`${leader.url}Leader`, `${bed.coordinator.url}Standby`]));
  await expectAccessible(tab);
  await leader.kill();
  await expect.poll(rows).toEqual([`${bed.coordinator.url}Leader`]);
});
