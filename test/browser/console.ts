import { provideChromium } from '@slotwise/cli/sandbox';
import { chromium } from 'playwright-core';

const COLUMNS = 256;
const ROWS = 64;

export function launchBrowser() {
  // A test's page closes before optimized code has paid for its compilation.
  const args = ['--disable-gpu', '--disable-quic', '--js-flags=--max-opt=1'];
  return chromium.launch({ executablePath: provideChromium(), args });
}

/** One person's console: a browser profile of its own, and a record of everything that went wrong in it. */
export class Console {
  /** Console errors, uncaught exceptions, policy violations and requests that leave the coordinator. */
  faults = [];
  #expected = [];

  /** Opens a path, signed in through a link where a token is given. */
  static async open(browser, bed, { path = '/', token = bed.coordinator.token, ...options } = {}) {
    const tab = await Console.blank(browser, bed, options);
    await tab.page.goto(token ? `${path}#token=${token}` : path);
    return tab;
  }

  static async blank(browser, bed, options = {}) {
    const tab = new Console();
    const { url } = bed.coordinator;
    const context = await browser.newContext({ baseURL: url, viewport: { width: 1366, height: 850 }, ...options });
    context.setDefaultTimeout(60_000);
    await context.addInitScript(() =>
      addEventListener('securitypolicyviolation', (event) =>
        console.error(`Policy violation: ${event.violatedDirective} by ${event.blockedURI}`),
      ),
    );
    const page = (tab.page = await context.newPage());
    page.on(
      'console',
      (message) => message.type() === 'error' && tab.#note(`${message.text()} ${message.location().url}`),
    );
    page.on('pageerror', (error) => tab.#note(error.stack));
    page.on('request', (request) => request.url().startsWith(url) || tab.#note(`Left for ${request.url()}`));
    return tab;
  }

  #note(fault) {
    if (!this.#expected.some((pattern) => pattern.test(fault))) this.faults.push(fault);
  }

  /** Chromium logs every refused request, so a test that provokes one names it here. */
  expectLog(pattern) {
    this.#expected.push(pattern);
  }

  button(name) {
    return this.page.getByRole('button', { name, exact: true });
  }

  link(name) {
    return this.page.getByRole('link', { name, exact: true });
  }

  field(label) {
    return this.page.getByLabel(label, { exact: true });
  }

  choose(name) {
    return this.page.getByRole('radio', { name }).click();
  }

  /** Resolves once this text is on the screen. */
  sees(text) {
    return this.page.getByText(text).first().waitFor();
  }

  /** Resolves once the migration on the screen is in this state. */
  seesState(word) {
    return this.page.getByRole('status', { name: 'State' }).getByText(word).waitFor();
  }

  /** Resolves once a screen is up with nothing still loading. */
  async settled() {
    await this.page.locator('h1').waitFor();
    await this.page.getByRole('status', { name: 'Loading' }).first().waitFor({ state: 'detached' });
  }

  /** A table's body as rows of cell texts. */
  rows(name) {
    return this.page
      .getByRole('table', { name, exact: true })
      .evaluate((table) =>
        [...table.tBodies[0].rows].map((row) => [...row.cells].map((cell) => cell.innerText.trim())),
      );
  }

  /** The colour that the grid paints a slot, written as CSS computes it. */
  colourOfSlot(slot) {
    return this.page
      .locator('canvas')
      .evaluate(
        (canvas, [x, y]) => `rgb(${canvas.getContext('2d').getImageData(x, y, 1, 1).data.slice(0, 3).join(', ')})`,
        [slot % COLUMNS, Math.floor(slot / COLUMNS)],
      );
  }

  /** The colour of the first swatch beside this node's name. */
  colourOfNode(id) {
    const name = this.page.locator('.node').filter({ hasText: new RegExp(`^${id}$`) });
    return name
      .locator('.swatch')
      .first()
      .evaluate((swatch) => getComputedStyle(swatch).backgroundColor);
  }

  async pointAtSlot(slot) {
    const { x, y, width, height } = await this.page.locator('canvas').boundingBox();
    const [column, row] = [(slot % COLUMNS) + 0.5, Math.floor(slot / COLUMNS) + 0.5];
    await this.page.mouse.move(x + (column / COLUMNS) * width, y + (row / ROWS) * height, { steps: 3 });
  }

  close() {
    return this.page.context().close();
  }
}
