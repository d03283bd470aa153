import { AxeBuilder } from '@axe-core/playwright';
import { afterAll, beforeAll, expect, onTestFinished } from 'vitest';
import { Bed } from '../harness/bed.ts';
import { Console, launchBrowser } from './console.ts';

/** One coordinator and one Chromium for a test file. A console opened here fails its test on any fault. */
export function shareBrowser(bedOptions) {
  let browser;
  const suite = {
    bed: undefined,
    async open(options) {
      const tab = await Console.open(browser, suite.bed, options);
      onTestFinished(async () => {
        const faults = [...tab.faults];
        await tab.close();
        expect(faults).toEqual([]);
      });
      return tab;
    },
  };
  beforeAll(async () => {
    [suite.bed, browser] = await Promise.all([Bed.start(bedOptions), launchBrowser()]);
  });
  afterAll(() => Promise.all([browser?.close(), suite.bed?.stop()]));
  return suite;
}

/** Runs all of axe's rules in the light theme, and its contrast rule again in the dark. */
export async function expectAccessible({ page }) {
  // With no frames on the page, the legacy mode finds the same without opening a second page each time.
  const axe = () => new AxeBuilder({ page }).setLegacyMode().options({ resultTypes: ['violations'] });
  const light = await axe().analyze();
  await page.emulateMedia({ colorScheme: 'dark' });
  const dark = await axe().withRules('color-contrast').analyze();
  await page.emulateMedia({ colorScheme: 'light' });
  const serious = [...light.violations, ...dark.violations]
    .filter(({ impact }) => impact === 'serious' || impact === 'critical')
    .flatMap(({ id, nodes }) => nodes.map(({ html, failureSummary }) => `${id}: ${html} ${failureSummary}`));
  expect(serious).toEqual([]);
}
