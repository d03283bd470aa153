import { SLOT_COUNT } from '../table/slot-table.ts';
import { compareBytes, encodeKey, type Key } from './key-bytes.ts';
import { isOrdered, type KeyMapping } from './key-mapping.ts';
import { intervalFinder, intervalFromSlot, slotOfInterval } from './lexical.ts';
import { parseId } from './numeric.ts';

/** Ids or keys from `from` up to but not including `to`. An absent end is open. */
export interface KeyRange {
  from?: number | string;
  to?: number | string;
}

type Bound = number | bigint | Key;

const sequence = (length: number, at: (index: number) => number) =>
  Array.from({ length: Math.max(0, length) }, (_, index) => at(index));

/**
 * The slots in which the ids or keys from `from` to `to`, both included, can fall, in the order of those ids or keys.
 * An absent end is open. Under a mapping that keeps no order, that is every slot. Key groups are not counted.
 */
export function slotsOfRange(mapping: KeyMapping, from?: Bound, to?: Bound): number[] {
  if (!isOrdered(mapping)) return sequence(SLOT_COUNT, (slot) => slot);

  if (mapping.type === 'numeric') {
    const idOf = (bound: Bound) => parseId(bound instanceof Uint8Array ? new TextDecoder().decode(bound) : bound);
    const width = BigInt(mapping.width);
    const low = idOf(from ?? 0);
    if (to !== undefined && idOf(to) < low) return [];
    const count = to === undefined ? SLOT_COUNT : Number(idOf(to) / width - low / width) + 1;
    const first = Number((low / width) % BigInt(SLOT_COUNT));
    return sequence(Math.min(count, SLOT_COUNT), (index) => (first + index) % SLOT_COUNT);
  }

  const bytesOf = (bound: Bound) => encodeKey(bound instanceof Uint8Array ? bound : String(bound));
  const low = bytesOf(from ?? '');
  const high = to === undefined ? undefined : bytesOf(to);
  if (high && compareBytes(low, 0, low.length, high) > 0) return [];
  const { splits } = mapping;
  const intervalOf = intervalFinder(splits);
  const first = intervalOf(low, 0, low.length);
  const last = high ? intervalOf(high, 0, high.length) : splits.length;
  return sequence(last - first + 1, (index) => slotOfInterval(first + index, splits.length));
}

/**
 * The ids or keys of the slots from `start` up to but not including `end`; under `crc16`, those slot numbers. Undefined
 * where no key can fall in them, as between two distant split points.
 */
export function keyRangeOfSlots(mapping: KeyMapping, start: number, end: number): KeyRange | undefined {
  if (mapping.type === 'lexical') {
    const { splits } = mapping;
    const first = intervalFromSlot(start, splits.length);
    const next = intervalFromSlot(end, splits.length);
    if (first === next) return undefined;
    return { ...(first > 0 && { from: splits[first - 1] }), ...(next <= splits.length && { to: splits[next - 1] }) };
  }
  const firstId = (slot: number) => {
    const id = BigInt(slot) * BigInt(mapping.type === 'numeric' ? mapping.width : 1);
    return id <= Number.MAX_SAFE_INTEGER ? Number(id) : String(id);
  };
  return { from: firstId(start), ...(end < SLOT_COUNT && { to: firstId(end) }) };
}
