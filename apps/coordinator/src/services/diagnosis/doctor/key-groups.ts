import { groupSlots } from '@slotwise/placement';
import type { Finding, SlotLoad } from '@slotwise/protocol';
import { total } from '../../../model/figures.ts';
import type { Cluster } from '../../../model/records.ts';
import { acknowledgeable } from './acknowledgements.ts';
import { wholePercent } from './wording.ts';

/** Below its `least`, a measure is only noise. */
const MEASURES = [
  { field: 'bytes', noun: 'memory', least: 2 ** 16 },
  { field: 'callsPerSecond', noun: 'traffic', least: 100 },
] as const;

/** A group lies in one slot, so no table can share it among nodes. */
export function groupFindings({ keyMapping, nodes }: Cluster, table: readonly string[], load: SlotLoad): Finding[] {
  const weights = total(nodes.map(({ weight }) => weight));
  return [...groupSlots(keyMapping)].flatMap(([group, slot]) => {
    const owner = nodes.find(({ id }) => id === table[slot])!;
    const fairShare = owner.weight / weights;
    const shareOf = (field: 'bytes' | 'callsPerSecond') => load[field][slot]! / total(load[field]);
    const measure = MEASURES.find(({ field, least }) => load[field][slot]! >= least && shareOf(field) > fairShare);
    if (!measure) return [];
    return {
      ...acknowledgeable('big-group', group, measure.noun),
      severity: 'warning',
      title: `The key group ${group} has outgrown a node's share`,
      evidence: `Its slot, ${slot}, has ${wholePercent(shareOf(measure.field))} of the ${measure.noun}, and the share of node ${owner.id} is ${wholePercent(fairShare)}.`,
      remedy:
        'No table can split a group. Give its node a greater weight and more memory, or keep fewer of its keys. Keys that are never used together can go in several groups, such as one for each queue.',
      node: owner.id,
    };
  });
}
