import type { SlotLoad } from '@slotwise/protocol';
import { total } from '../../../model/figures.ts';
import type { Published } from '../../../model/published.ts';
import { type Measure, MEASURES } from './measures.ts';
import { wholePercent } from './wording.ts';

/** Says by which measure, if any, one slot has more than the whole share of its node. No table can mend that. */
export function outgrownBy(
  { cluster: { nodes }, table }: Published,
  load: SlotLoad,
  slot: number,
  leastBytes?: number,
) {
  const owner = nodes.find(({ id }) => id === table[slot])!;
  const fairShare = owner.weight / total(nodes.map(({ weight }) => weight));
  const shareOf = ({ field }: Measure) => load[field][slot]! / total(load[field]);
  const leastOf = ({ field, least }: Measure) => (field === 'bytes' ? (leastBytes ?? least) : least);
  const measure = MEASURES.find((each) => load[each.field][slot]! >= leastOf(each) && shareOf(each) > fairShare);
  if (!measure) return undefined;
  return {
    measure,
    node: owner.id,
    room: fairShare * total(load[measure.field]),
    evidence: `Its slot, ${slot}, has ${measure.show(load[measure.field][slot]!)}, ${wholePercent(shareOf(measure))} of the ${measure.noun}, and the share of node ${owner.id} is ${wholePercent(fairShare)}.`,
  };
}
