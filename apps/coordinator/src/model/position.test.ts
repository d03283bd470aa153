import { expect, test } from 'vitest';
import { countOf, nextReign, supersedes } from './position.ts';

const after = (position, version, isWhole) => nextReign(position, { version, runId: `process ${version}` }, isWhole);
const first = after({ count: 0 }, 1, true);
const afterFailover = after({ reign: first, count: 10 }, 2, true);
const afterRestart = after({ reign: first, count: 10 }, 3, false);
const afterFlush = after({ count: 0 }, 4, false);

test.each([
  ['a copy in the same reign that was read later', first, { reign: first, count: 21 }, true],
  ['a copy from before a restart', afterRestart, { reign: first, count: 10 }, true],
  ['a copy with writes that a restart lost', afterRestart, { reign: first, count: 11 }, false],
  ['a former primary with writes that were never confirmed', afterFailover, { reign: first, count: 11 }, true],
  ['a server whose own reign took no write', afterRestart, { reign: afterFailover, count: 10 }, true],
  ['a server whose own reign took a write', afterRestart, { reign: afterFailover, count: 11 }, false],
  ['a copy whose flush hides how far it got', afterRestart, { reign: first, count: 9, isLowerBound: true }, false],
  ['such a copy, after a failover', afterFailover, { reign: first, count: 9, isLowerBound: true }, true],
  ['a copy from before a flush', afterFlush, { reign: first, count: 1 }, false],
  ['a copy whose later writes deleted every key', afterRestart, { reign: first, count: 11, keys: 0 }, false],
  ['keys from before the first reign', afterRestart, { count: 0, mapVersion: 1 }, true],
  ['keys that have lost their position since', afterRestart, { count: 1, mapVersion: 2 }, false],
  ['keys of unknown age, after a loss', afterFlush, { count: 0, mapVersion: 1 }, false],
  ['an empty server', afterFlush, { count: 0, keys: 0 }, true],
])('whether a primary may overwrite %s', (_, reign, other, expected) => {
  const verdict = (node) => supersedes({ reign, count: 20 }, { keys: 5, ...other }, node);
  expect([verdict({}), verdict({ lossAcceptedAt: 5 })]).toEqual([expected, true]);
});

const noted = { count: '7', stamp: 'x' };
test.each([
  ['has just been listed', {}, 0],
  ['has been written before it got its stamp', { count: '3' }, 3],
  ['has its stamp', { count: '9', stamp: 'x', noted }, 9],
  ['was flushed', { count: false, stamp: false, noted }, 7],
  ['was flushed, and written since', { count: '2', noted }, 9],
  ['was swapped with another', { count: '1', stamp: 'y', noted }, 8],
  ['its server lacks', { isMissing: true, noted }, 7],
])('the count of a database that %s', (_, tally, expected) => expect(countOf(tally)).toBe(expected));
