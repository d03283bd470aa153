import { PlacementError, quote } from '../errors.ts';
import { SLOT_COUNT } from './slot-table.ts';

const SEPARATORS = /[\s,;]*/y;
// A dash joins two numbers only on one line, so that a bulleted list is refused and not read as ranges.
const ITEM = /(\d+)(?:[ \t]*(?:[-–—]|\.\.)[ \t]*(\d+))?(?=[\s,;]|$)/y;

const refuse = (message: string) => new PlacementError('invalid-slots', message);

/** Reads a list such as "0-99,512": ascending and without repeats. Ranges include both ends. */
export function parseSlots(text: string): number[] {
  const ranges: number[] = [];
  let ascending = true;
  let previous = -1;
  for (let at = skipSeparators(text, 0); at < text.length; at = skipSeparators(text, ITEM.lastIndex)) {
    ITEM.lastIndex = at;
    const item = ITEM.exec(text);
    if (!item) throw unreadable(text.slice(at));
    const first = Number(item[1]);
    const last = item[2] === undefined ? first : Number(item[2]);
    if (first >= SLOT_COUNT || last >= SLOT_COUNT) {
      throw refuse(`${quote(item[0])} is out of range: slots run from 0 to ${SLOT_COUNT - 1}.`);
    }
    if (first > last) throw refuse(`The slot range ${quote(item[0])} runs backwards: write ${last}-${first}.`);
    if (item[1]!.length === 3 && item[1]![0] === '0' && /\d,/.test(text.slice(Math.max(0, at - 2), at))) {
      throw refuse(`A comma separates slots, so ${quote(`,${item[0]}`)} is ambiguous: write 1000, not 1,000.`);
    }
    ascending &&= first > previous;
    previous = last;
    ranges.push(first * SLOT_COUNT + last);
  }
  if (!ascending) ranges.sort((a, b) => a - b);

  const slots: number[] = [];
  let next = 0;
  for (const range of ranges) {
    next = Math.max(next, Math.floor(range / SLOT_COUNT));
    for (const last = range % SLOT_COUNT; next <= last; next++) slots.push(next);
  }
  return slots;
}

function skipSeparators(text: string, at: number): number {
  SEPARATORS.lastIndex = at;
  SEPARATORS.test(text);
  return SEPARATORS.lastIndex;
}

function unreadable(rest: string): PlacementError {
  const word = quote(rest.split(/[\s,;]/, 1)[0]!);
  return /^-\d/.test(rest)
    ? refuse(`${word} is negative: slots run from 0 to ${SLOT_COUNT - 1}.`)
    : refuse(`${word} is not a slot or a range of slots: write a list such as 0-99,512.`);
}

/** Writes slots, given in any order, as the shortest list that `parseSlots` reads back. */
export function formatSlots(slots: Iterable<number>): string {
  const sorted = Int32Array.from(slots).sort();
  const items: string[] = [];
  for (let i = 0; i < sorted.length; i++) {
    const first = sorted[i]!;
    while (i + 1 < sorted.length && sorted[i + 1]! - sorted[i]! <= 1) i++;
    items.push(sorted[i] === first ? `${first}` : `${first}-${sorted[i]}`);
  }
  return items.join(',');
}
