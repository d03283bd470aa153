import { SLOT_COUNT, slotsByOwner, type SlotTable } from '@slotwise/placement';
import type { ClientReport } from '@slotwise/protocol';

/** A report counts for half as much after this long. */
const HALF_LIFE_MS = 4 * 60_000;
const FADE_EVERY_MS = 10_000;
/** A slot with this many calls is measured well enough by itself. */
const WELL_MEASURED_CALLS = 400;
/** A client samples its calls, so counts vary at least this many times as much as exact ones would. */
const LEAST_VARIANCE = 2;

export interface TrafficShares {
  /** Each slot's part of all calls. */
  shares: Float64Array;
  /** Slots whose shares add up to `s` have a standard error of `sqrt(s * variance)`. */
  variance: number;
}

const sumOf = (values: Float64Array) => values.reduce((sum, value) => sum + value, 0);

/**
 * The calls that clients have reported on each slot of a cluster over the last minutes. They are kept in two halves,
 * which each client's reports enter in turn, so that one half shows how much of the other is chance.
 */
export class SlotTraffic {
  readonly #halves = [new Float64Array(SLOT_COUNT), new Float64Array(SLOT_COUNT)] as const;
  #fadedAt: number | undefined;

  add(slotCalls: ClientReport['slotCalls'], turn: number, now: number): void {
    const age = now - (this.#fadedAt ??= now);
    if (age >= FADE_EVERY_MS) {
      const left = 0.5 ** (age / HALF_LIFE_MS);
      for (const half of this.#halves) half.forEach((calls, slot) => (half[slot] = calls * left));
      this.#fadedAt = now;
    }
    for (const [slot, calls] of slotCalls) this.#halves[turn % 2]![slot]! += calls;
  }

  estimate(table: SlotTable): TrafficShares {
    const [a, b] = this.#halves;
    const [inA, inB] = [sumOf(a), sumOf(b)];
    const all = inA + inB;
    const shares = a.map((calls, slot) => (all > 0 ? (calls + b[slot]!) / all : 0));
    if (inA === 0 || inB === 0) return { shares, variance: Infinity };

    for (const slots of slotsByOwner(table).values()) {
      const quiet = slots.filter((slot) => a[slot]! + b[slot]! < WELL_MEASURED_CALLS);
      for (const group of groupByCalls(a, quiet)) {
        const share = group.reduce((sum, slot) => sum + b[slot]!, 0) / inB / group.length;
        for (const slot of group) shares[slot] = share;
      }
    }
    const whole = sumOf(shares);
    const disagreement = sumOf(a.map((calls, slot) => (calls / inA - b[slot]! / inB) ** 2));
    return {
      shares: shares.map((share) => share / whole),
      variance: Math.max((disagreement * inA) / all, LEAST_VARIANCE / inB),
    };
  }
}

/**
 * Among slots with few calls, those that look busiest were mostly lucky, and moving them would move less load than
 * planned. So such slots are grouped by their calls in the first half, and each group is measured in the second.
 */
function groupByCalls(half: Float64Array, slots: number[]): number[][] {
  const groups: number[][] = [];
  for (const slot of slots) (groups[Math.round(2 * Math.log2(1 + half[slot]!))] ??= []).push(slot);
  return groups.filter(Boolean);
}
