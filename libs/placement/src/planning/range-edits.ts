import { PlacementError } from '../errors.ts';
import type { KeyMapping } from '../keys/key-mapping.ts';
import { boundaryReader, type RangeRow, rangesOfTable } from '../strategies/range-table.ts';
import { checkTable, SLOT_COUNT, type SlotTable } from '../table/slot-table.ts';

type Bound = number | string;

/** Gives the ids or keys from `from` up to `to` to a node, whoever holds them now. */
export function moveRange(mapping: KeyMapping, table: SlotTable, { from, to, node }: RangeRow): SlotTable {
  checkTable(table);
  const slotAt = boundaryReader(mapping);
  const start = from === undefined ? 0 : slotAt(from);
  const end = to === undefined ? SLOT_COUNT : slotAt(to);
  if (start < end) return [...table].fill(node, start, end);
  throw new PlacementError(
    'invalid-ranges',
    `The range from ${from ?? 0} to ${to ?? 'the end'} is empty or backwards.`,
  );
}

/** Cuts the range that holds `at`, and gives its upper part to a node. */
export function splitRange(mapping: KeyMapping, table: SlotTable, at: Bound, node: string): SlotTable {
  const { row, opens } = rowAt(mapping, table, at);
  if (opens) throw new PlacementError('invalid-ranges', `A range already begins at ${at}: move it instead.`);
  return moveRange(mapping, table, { from: at, to: row.to, node });
}

/** Joins the range that begins at `at` to the one below, whose node then holds both. */
export function mergeRanges(mapping: KeyMapping, table: SlotTable, at: Bound): SlotTable {
  const { row, below, opens } = rowAt(mapping, table, at);
  if (opens && below) return moveRange(mapping, table, { ...row, node: below.node });
  const nearest = below ? row.from : row.to;
  throw new PlacementError(
    'invalid-ranges',
    `No two ranges meet at ${at}. ${nearest === undefined ? 'There is only one range.' : `Two meet at ${nearest}.`}`,
  );
}

function rowAt(mapping: KeyMapping, table: SlotTable, at: Bound) {
  const slotAt = boundaryReader(mapping);
  const slot = slotAt(at);
  const rows = rangesOfTable(mapping, table);
  const startOf = (row: RangeRow) => (row.from === undefined ? 0 : slotAt(row.from));
  const index = rows.findLastIndex((row) => startOf(row) <= slot);
  return { row: rows[index]!, below: rows[index - 1], opens: startOf(rows[index]!) === slot };
}
