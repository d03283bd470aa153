import { PlacementError, quote } from '../errors.ts';
import { encodeKey } from '../keys/key-bytes.ts';
import { isOrdered, type KeyMapping } from '../keys/key-mapping.ts';
import { type KeyRange, keyRangeOfSlots } from '../keys/key-ranges.ts';
import { intervalFinder, slotOfInterval } from '../keys/lexical.ts';
import { parseId } from '../keys/numeric.ts';
import { SLOT_COUNT, slotRuns, type SlotTable } from '../table/slot-table.ts';
import { checkNodes, type NodeList } from './nodes.ts';

/** One row of an operator's table. An absent `from` or `to` reaches to the next row, or to the end of the keys. */
export interface RangeRow extends KeyRange {
  node: string;
}

type Bound = number | string;

const refuse = (message: string) => new PlacementError('invalid-ranges', message);

/** Reads a boundary as the slot that it opens, and refuses one that falls inside a slot. */
export function boundaryReader(mapping: KeyMapping): (bound: Bound) => number {
  if (!isOrdered(mapping)) {
    throw refuse(
      `A table of ranges needs a numeric or lexical key mapping, since ${mapping.type} scatters neighbouring keys. ` +
        'Leave the table out to get contiguous shares of the slots.',
    );
  }
  if (mapping.type === 'lexical') {
    const { splits } = mapping;
    const intervalOf = intervalFinder(splits);
    return (bound) => {
      const bytes = encodeKey(String(bound));
      const interval = intervalOf(bytes, 0, bytes.length);
      if (splits[interval - 1] === String(bound)) return slotOfInterval(interval, splits.length);
      const nearest = splits.slice(Math.max(0, interval - 1), interval + 1).map(quote);
      throw refuse(
        `The boundary ${quote(String(bound))} falls inside a slot. Use the nearest split point: ${nearest.join(' or ')}.`,
      );
    };
  }
  const width = BigInt(mapping.width);
  const slots = BigInt(SLOT_COUNT);
  return (bound) => {
    const id = parseId(bound);
    if (id > width * slots) {
      throw refuse(
        `The boundary ${id} lies past ${width * slots}, where ids wrap around to slot 0 at width ${width}. ` +
          `A key mapping of width ${(id + slots - 1n) / slots} or more would hold it.`,
      );
    }
    if (id % width === 0n) return Number(id / width);
    throw refuse(
      `The boundary ${id} falls inside a slot of ${width} ids. ` +
        `The nearest valid boundary is ${((id + width / 2n) / width) * width}.`,
    );
  };
}

/** The table that an operator's ranges describe. They must cover every key exactly once. */
export function tableOfRanges(mapping: KeyMapping, rows: readonly RangeRow[], list: NodeList): SlotTable {
  const slotAt = boundaryReader(mapping);
  if (rows.length === 0) throw refuse('The table of ranges is empty. Leave it out to get contiguous shares.');
  const known = new Set(checkNodes(list).map((node) => node.id));
  const read = (bound: Bound | undefined) => (bound === undefined || bound === '' ? undefined : slotAt(bound));
  const spans = rows
    .map(({ from, to, node }) => {
      const span = { node: node.trim(), start: read(from), end: read(to) };
      if (!known.has(span.node)) throw refuse(`A range names ${quote(node)}, which is not one of the nodes.`);
      if ((span.start ?? 0) >= (span.end ?? SLOT_COUNT)) {
        throw refuse(`A range of ${quote(node)} is empty or runs backwards: from ${from ?? 0} to ${to ?? 'the end'}.`);
      }
      return { ...span, rank: span.start ?? (span.end ?? SLOT_COUNT) - 0.5 };
    })
    .sort((a, b) => a.rank - b.rank);
  // A row with neither bound takes the end that the others leave open.
  const last = spans.at(-1)!;
  if (spans[0]!.start && last.start === undefined && last.end === undefined) spans.unshift(spans.pop()!);

  const nameOf = (slot: number) => {
    const bound = slot === SLOT_COUNT ? undefined : keyRangeOfSlots(mapping, slot, SLOT_COUNT)?.from;
    if (bound === undefined) return slot === 0 ? 'the start' : 'the end';
    return mapping.type === 'lexical' ? quote(String(bound)) : String(bound);
  };
  const table = new Array<string>(SLOT_COUNT);
  let covered = 0;
  spans.forEach(({ node, start = covered, end }, i) => {
    end ??= spans[i + 1]?.start ?? SLOT_COUNT;
    if (start > covered) {
      throw refuse(
        `The ranges leave a gap from ${nameOf(covered)} to ${nameOf(start)}. ` +
          `Begin the range of ${quote(node)} at ${nameOf(covered)}; a range includes "from" and stops before "to".`,
      );
    }
    if (start < covered || end <= start) {
      const other = spans[i + (start < covered || start === SLOT_COUNT ? -1 : 1)]!;
      throw refuse(
        `The ranges of ${quote(other.node)} and ${quote(node)} overlap from ${nameOf(start)}. ` +
          (start < covered && covered < end
            ? `Begin the later one at ${nameOf(covered)}.`
            : 'Give each key one range.'),
      );
    }
    table.fill(node, start, end);
    covered = end;
  });
  if (covered < SLOT_COUNT) {
    throw refuse(`The ranges leave a gap from ${nameOf(covered)} to the end. Leave "to" out of the last range.`);
  }
  return table;
}

/** A table as an operator's rows, neighbours with one owner merged. Under `crc16` the bounds are slot numbers. */
export function rangesOfTable(mapping: KeyMapping, table: SlotTable): RangeRow[] {
  const rows: RangeRow[] = [];
  for (const { node, start, end } of slotRuns(table)) {
    const range = keyRangeOfSlots(mapping, start, end);
    if (!range) continue;
    const from = rows.at(-1)?.node === node ? rows.pop()!.from : range.from;
    rows.push({ ...(from !== undefined && { from }), ...(range.to !== undefined && { to: range.to }), node });
  }
  return rows;
}
