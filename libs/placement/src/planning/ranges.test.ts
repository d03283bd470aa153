import { expect, test } from 'vitest';
import {
  buildTable,
  changeTable,
  createTablePicker,
  mergeRanges,
  moveRange,
  rangesOfTable,
  splitRange,
} from '../index.ts';

const numeric = { type: 'numeric', width: 100 };
const lexical = { type: 'lexical', splits: ['g', 'n', 't'] };
const nodes = ['a', 'b', 'c'];
const rows = (...list) => list.map(([from, to, node]) => ({ from, to, node }));
const build = (keyMapping, ...list) =>
  buildTable({ strategy: { type: 'range', ranges: rows(...list) }, nodes, keyMapping });
const open = undefined;

test('ids go where the table says, however it is written', () => {
  const table = build(numeric, [0, 1000, 'a'], [1000, 50_000, 'b'], [50_000, open, 'c']);
  const { pick } = createTablePicker(table, numeric);
  expect([0, 999, 1000, 49_999, 50_000].map((id) => pick(`user:${id}`))).toEqual([...'aabbc']);
  expect(build(numeric, [' 50,000 ', '', 'c'], [open, open, 'a'], ['1_000', open, ' b'])).toEqual(table);
  expect(build(numeric, [open, 1000, 'a'], [open, 50_000, 'b'], [50_000, 1_638_400, 'c'])).toEqual(table);
  expect(build(numeric, [open, 1000, 'a'], [open, 50_000, 'b'], [open, open, 'c'])).toEqual(table);
  expect(rangesOfTable(numeric, table)).toEqual(rows([0, 1000, 'a'], [1000, 50_000, 'b'], [50_000, open, 'c']));
});

test('keys go where a lexical table says', () => {
  const table = build(lexical, [open, 'g', 'a'], ['g', 't', 'b'], ['t', open, 'c']);
  expect(['Zoe', 'fig', 'g', 'sz', 't', 'é'].map(createTablePicker(table, lexical).pick)).toEqual([...'aabbcc']);
  expect(rangesOfTable(lexical, table)).toEqual(rows([open, 'g', 'a'], ['g', 't', 'b'], ['t', open, 'c']));
});

// prettier-ignore
test.each([
  [numeric, [[0, 1000, 'a'], [1200, open, 'b']], /gap from 1000 to 1200. Begin the range of "b" at 1000/],
  [numeric, [[100, open, 'a']], /gap from 0 to 100/],
  [numeric, [[0, 1000, 'a']], /gap from 1000 to the end/],
  [numeric, [[0, 1000, 'a'], [800, open, 'b']], /"a" and "b" overlap from 800. Begin the later one at 1000/],
  [numeric, [[0, open, 'a'], [0, open, 'b']], /overlap from 0/],
  [numeric, [[0, 1070, 'a'], [1070, open, 'b']], /inside a slot of 100 ids. The nearest valid boundary is 1100/],
  [numeric, [[0, 2_000_000, 'a']], /wrap around.*width 123 or more/],
  [numeric, [[500, 100, 'a']], /backwards/],
  [numeric, [['1.5', open, 'a']], /"1.5" is not an id/],
  [numeric, [[0, open, 'z']], /"z", which is not one of the nodes/],
  [numeric, [], /empty/],
  [lexical, [[open, 'k', 'a'], ['k', open, 'b']], /nearest split point: "g" or "n"/],
  [lexical, [[open, 'g', 'a'], ['n', open, 'b']], /gap from "g" to "n"/],
  [{ type: 'crc16' }, [[0, open, 'a']], /numeric or lexical/],
])('refuses bad table %#', (mapping, list, message) => expect(() => build(mapping, ...list)).toThrow(message));

test('ranges split, merge and move', () => {
  const table = build(numeric, [0, 1000, 'a'], [1000, open, 'b']);
  const split = splitRange(numeric, table, 400, 'c');
  expect(rangesOfTable(numeric, split)).toEqual(rows([0, 400, 'a'], [400, 1000, 'c'], [1000, open, 'b']));
  expect(mergeRanges(numeric, split, 400)).toEqual(table);
  expect(rangesOfTable(numeric, moveRange(numeric, split, { from: 900, node: 'a' }))).toEqual(
    rows([0, 400, 'a'], [400, 900, 'c'], [900, open, 'a']),
  );
  expect(() => splitRange(numeric, table, 1000, 'c')).toThrow(/already begins/);
  expect(() => splitRange(numeric, table, 420, 'c')).toThrow(/nearest valid boundary is 400/);
  expect(() => mergeRanges(numeric, table, 500)).toThrow(/Two meet at 1000/);
});

test('a new node takes contiguous ranges by measured size, and the others trade nothing', () => {
  const current = build(numeric, [0, 600_000, 'a'], [600_000, 800_000, 'b'], [800_000, open, 'c']);
  const load = current.map((_, slot) => (slot < 8000 ? 10 : 0));
  const next = changeTable({ strategy: { type: 'range' }, current, before: nodes, after: [...nodes, 'd'], load });
  expect(rangesOfTable(numeric, next)).toEqual(
    rows([0, 400_000, 'a'], [400_000, 600_000, 'd'], [600_000, 800_000, 'b'], [800_000, open, 'c']),
  );
});

test('with nothing measured, a new node takes whole lexical intervals', () => {
  const current = build(lexical, [open, 'n', 'a'], ['n', 't', 'b'], ['t', open, 'c']);
  const change = { strategy: { type: 'range' }, keyMapping: lexical, current, before: nodes, after: [...nodes, 'd'] };
  expect(rangesOfTable(lexical, changeTable(change)).map((row) => row.node)).toEqual([...'adbc']);
});
