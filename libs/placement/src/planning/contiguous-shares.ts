import { fairShares, inIdOrder, type NodeList } from '../strategies/nodes.ts';
import { dealSlots } from '../strategies/slots.ts';
import { fillTable, slotsByOwner, type SlotTable } from '../table/slot-table.ts';
import { checkMeasure, type SlotMeasure, sum } from './load-targets.ts';

/**
 * One range a node, sized by weight: in measured load where there is any, else in slots. Given the present table, nodes
 * line up by where their slots lie now, so that they keep more of them.
 */
export function contiguousShares(list: NodeList, measure?: SlotMeasure, current: SlotTable = []): SlotTable {
  const owned = slotsByOwner(current);
  const middleOf = (id: string) => owned.get(id)?.[owned.get(id)!.length >> 1] ?? current.length;
  const nodes = inIdOrder(list).sort((a, b) => middleOf(a.id) - middleOf(b.id));
  const load = measure && checkMeasure(measure);
  if (!load || sum(load) === 0) {
    const table = fillTable(() => '');
    dealSlots(table, [...table.keys()], nodes);
    return table;
  }

  const shares = fairShares(nodes, sum(load));
  let node = 0;
  let room = shares[0]!;
  return fillTable((slot) => {
    if (slot > 0 && load[slot]! / 2 > room && node + 1 < nodes.length) room += shares[++node]!;
    room -= load[slot]!;
    return nodes[node]!.id;
  });
}
