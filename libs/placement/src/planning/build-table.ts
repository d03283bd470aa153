import { PlacementError } from '../errors.ts';
import type { KeyMapping } from '../keys/key-mapping.ts';
import { Circle } from '../strategies/circle.ts';
import { hashOfSlot } from '../strategies/hash.ts';
import { inIdOrder, type NodeList } from '../strategies/nodes.ts';
import { tableOfRanges } from '../strategies/range-table.ts';
import { virtualPoints } from '../strategies/ring-points.ts';
import { slotsTable } from '../strategies/slots.ts';
import type { Strategy } from '../strategies/strategy.ts';
import { fillTable, type SlotTable } from '../table/slot-table.ts';

export interface TableRequest {
  strategy: Strategy;
  /** In the order of joining. */
  nodes: NodeList;
  keyMapping?: KeyMapping;
  current?: SlotTable;
  /** The measured size of each slot. */
  load?: ArrayLike<number>;
}

export function buildTable({ strategy, nodes, keyMapping = { type: 'crc16' }, current }: TableRequest): SlotTable {
  switch (strategy.type) {
    case 'slots':
      return slotsTable(nodes, current);
    case 'range':
      return strategy.ranges ? tableOfRanges(keyMapping, strategy.ranges, nodes) : slotsTable(nodes, current);
    case 'ring': {
      const members = inIdOrder(nodes);
      const circle = new Circle(virtualPoints(members, strategy.virtualNodes));
      return fillTable((slot) => members[circle.owners[circle.pointAt(hashOfSlot(slot))]!]!.id);
    }
    default:
      throw new PlacementError('invalid-argument', `The ${strategy.type} strategy cannot fill a table.`);
  }
}
