import { groupSlots } from '@slotwise/placement';
import type { Finding, SlotLoad } from '@slotwise/protocol';
import type { Published } from '../../../model/published.ts';
import { acknowledgeable } from './acknowledgements.ts';
import { outgrownBy } from './outgrown.ts';

/** Somebody chose the group, so it is named while it is still small. */
const LEAST_BYTES = 2 ** 16;

export function groupFindings(published: Published, load: SlotLoad): Finding[] {
  return [...groupSlots(published.cluster.keyMapping)].flatMap(([group, slot]) => {
    const outgrown = outgrownBy(published, load, slot, LEAST_BYTES);
    if (!outgrown) return [];
    return {
      ...acknowledgeable('big-group', group, outgrown.measure.noun),
      severity: 'warning',
      title: `The key group ${group} has outgrown a node's share`,
      evidence: outgrown.evidence,
      remedy:
        'No table can split a group. Give its node a greater weight and more memory, or keep fewer of its keys. Keys that are never used together can go in several groups, such as one for each queue.',
      node: outgrown.node,
    };
  });
}
