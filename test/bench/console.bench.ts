import { fileURLToPath } from 'node:url';
import { tableOf } from '@slotwise/protocol';
import { Console, launchBrowser } from '../browser/console.ts';
import { Bed } from '../harness/bed.ts';
import { median, printTable, whole } from './figures.ts';

// The console in headless Chromium without a GPU, on one machine with its coordinator and real nodes. A time ends when
// the page has drawn the frame that shows the thing. A ring scatters its slots, which makes the largest map.
// `npm run bench -- console 50 ring` runs one size.
const [givenNodes, givenStrategy = 'slots'] = process.argv.slice(2);
const SIZES = givenNodes
  ? [[Number(givenNodes), givenStrategy]]
  : [
      [3, 'slots'],
      [200, 'slots'],
      [200, 'ring'],
    ];
const PROBE = fileURLToPath(new URL('console-probe.js', import.meta.url));
const LOADS = 5;
const MOVES = 9;
const DRAG_STEPS = 30;

const awaitSeen = async (tab, find, argument) =>
  (await tab.page.waitForFunction(find, argument, { polling: 100 })).jsonValue();

async function withTab(browser, bed, path, use) {
  const tab = await Console.blank(browser, bed);
  await tab.page.addInitScript({ path: PROBE });
  await tab.page.goto(`${path}#token=${bed.coordinator.token}`);
  const result = await use(tab).finally(() => tab.close());
  if (tab.faults.length > 0) throw new Error(tab.faults.join('\n'));
  return result;
}

/** From following a sign-in link with an empty cache. The very first paint is a line that says "Loading". */
async function timeLoads(open, path, subject) {
  const loads = [];
  while (loads.length < LOADS) {
    const load = await open(path, async (tab) => ({
      shown: await awaitSeen(tab, (subject) => window.seen[subject][0]?.at, subject),
      painted: await awaitSeen(tab, () => performance.getEntriesByName('first-contentful-paint')[0]?.startTime),
    }));
    loads.push(load);
  }
  return { shown: median(loads.map(({ shown }) => shown)), painted: median(loads.map(({ painted }) => painted)) };
}

/** Real one-slot migrations, each timed from just before its commit in SQLite until the slot has its new colour. */
async function timeMoves(tab, cluster) {
  await awaitSeen(tab, () => window.seen.grids.length);
  const owners = tableOf(await cluster.map());
  const times = [];
  for (let slot = 0; slot < MOVES; slot++) {
    // Colours repeat among many nodes, but neighbours in the list never share one.
    const owner = cluster.servers.indexOf(cluster.server(owners[slot]));
    await cluster.migrate({ moves: [{ slots: String(slot), to: cluster.servers[owner === 0 ? 1 : owner - 1].id }] });
    const recolouredAt = await awaitSeen(
      tab,
      (slot) => {
        const { grids } = window.seen;
        const changed = grids.find(({ firstRow }) => firstRow[slot] !== grids[0].firstRow[slot]);
        return changed && performance.timeOrigin + changed.at;
      },
      slot,
    );
    const { items } = await cluster.api.listMapVersions({ name: cluster.name });
    times.push(recolouredAt - Date.parse(items.find(({ reason }) => reason.startsWith('Moved')).createdAt));
  }
  return times;
}

/** A selection dragged down the grid, timed from each pointer event. */
async function timeDrag(tab) {
  const { x, y, width, height } = await tab.page.locator('canvas').boundingBox();
  await tab.page.mouse.move(x + 1, y + 1);
  await tab.page.mouse.down();
  for (let step = 1; step <= DRAG_STEPS; step++) {
    await tab.page.mouse.move(x + width / 2, y + (height * step) / (DRAG_STEPS + 1));
    await awaitSeen(tab, (step) => window.seen.drags.length >= step, step);
  }
  return tab.page.evaluate(() => window.seen.drags);
}

const spread = (times) => `${whole(median(times))} (${whole(Math.max(...times))})`;

const rows = [];
const browser = await launchBrowser();
for (const [nodes, strategy] of SIZES) {
  const bed = await Bed.start();
  try {
    const cluster = await bed.cluster({ nodes, strategy });
    const open = (path, use) => withTab(browser, bed, `/clusters/${cluster.name}${path}`, use);
    const overview = await timeLoads(open, '', 'tables');
    const grid = await timeLoads(open, '/slots', 'grids');
    const [moves, drags] = await open('/slots', async (tab) => [await timeMoves(tab, cluster), await timeDrag(tab)]);
    rows.push({
      Nodes: nodes,
      Strategy: strategy,
      'First paint': whole(overview.painted),
      'Overview shown': whole(overview.shown),
      'Grid shown': whole(grid.shown),
      'Commit to new colour': spread(moves),
      'Drag to frame': spread(drags),
    });
  } finally {
    await bed.stop();
  }
}
await browser.close();
console.log('Milliseconds: the median, and the slowest in brackets.\n');
printTable(rows);
