import { parseSlots, type PlacementNode } from '@slotwise/placement';
import type { Plan } from '@slotwise/protocol';
import { total } from '../../model/figures.ts';
import type { PlanningLoad } from '../diagnosis/load-estimator.ts';

/** The range is this wide so that it is right for whichever node turns out busiest. */
const STANDARD_ERRORS = 3.5;
/** The variance of one round of reports, as in `TrafficShares`, times the calls a second that it covers. */
const LATEST_VARIANCE = 1;

/** How far the traffic of a node with a fair share may be from its estimate, as a part of that share. */
export function trafficNoise(nodes: readonly PlacementNode[], variance: number): number {
  const weights = nodes.map(({ weight = 1 }) => weight).filter((weight) => weight > 0);
  return STANDARD_ERRORS * Math.sqrt((variance * total(weights)) / Math.min(...weights));
}

/** How far the fullest node is above its fair share of a measure, as a part of that share. */
export function peakExcess(nodes: Plan['nodes'], measure: readonly number[]): number {
  const perWeight = total(measure) / total(nodes.map(({ weight }) => weight));
  const excess = ({ slots, weight }: Plan['nodes'][number]) =>
    total(parseSlots(slots).map((slot) => measure[slot]!)) / (perWeight * weight) - 1;
  return Math.max(0, ...nodes.filter(({ weight }) => weight > 0).map(excess));
}

/** The range in which the busiest node's excess will lie. It is absent while too little traffic was reported. */
export function trafficRange(planned: Plan['nodes'], load: PlanningLoad): Plan['trafficExcess'] {
  const nodes = planned.filter(({ change }) => change !== 'removed');
  const calls = total(load.latestCalls);
  if (calls === 0 || load.trafficVariance === Infinity) return undefined;
  const rangeOf = (measure: number[], variance: number) => {
    const peak = peakExcess(nodes, measure);
    const margin = trafficNoise(nodes, variance) * Math.sqrt(1 + peak);
    return { low: Math.max(0, peak - margin), high: peak + margin, peak };
  };
  const recent = rangeOf(load.callsPerSecond, load.trafficVariance);
  const latest = rangeOf(load.latestCalls, LATEST_VARIANCE / calls);
  // If the latest reports disagree by more than chance, the traffic has changed, and the range covers both.
  return {
    low: latest.high < recent.low ? latest.low : recent.low,
    high: latest.low > recent.high ? latest.high : recent.high,
  };
}
