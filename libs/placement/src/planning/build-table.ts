import { PlacementError, quote } from '../errors.ts';
import type { KeyMapping } from '../keys/key-mapping.ts';
import { createJump } from '../strategies/jump.ts';
import { createMaglev } from '../strategies/maglev.ts';
import { createModulo } from '../strategies/modulo.ts';
import type { NodeList } from '../strategies/nodes.ts';
import { createTablePicker, type HashPicker, type NodePicker } from '../strategies/picker.ts';
import { tableOfRanges } from '../strategies/range-table.ts';
import { createRendezvous } from '../strategies/rendezvous.ts';
import { createRing } from '../strategies/ring.ts';
import { slotsTable } from '../strategies/slots.ts';
import type { Strategy } from '../strategies/strategy.ts';
import { checkTable, SLOT_COUNT, type SlotTable } from '../table/slot-table.ts';
import { balanceLoad } from './balance-load.ts';
import { contiguousShares } from './contiguous-shares.ts';
import type { SlotMeasure } from './load-targets.ts';

export interface TableRequest {
  strategy: Strategy;
  /** In the order of joining, which only `jump` and `modulo` heed. */
  nodes: NodeList;
  keyMapping?: KeyMapping;
  /** `slots` and `range` start from this table, and move as little as they can. */
  current?: SlotTable;
  /** The measured size of each slot, by which `range` cuts its shares. */
  load?: SlotMeasure;
}

/** The table that a strategy gives these nodes. To follow a table through a change of nodes, see `changeTable`. */
export function buildTable({
  strategy,
  nodes,
  keyMapping = { type: 'crc16' },
  current,
  load,
}: TableRequest): SlotTable {
  if (current) checkTable(current);
  if (strategy.type === 'slots') return slotsTable(nodes, current);
  if (strategy.type !== 'range') return hashPicker(strategy, nodes, SLOT_COUNT).table();
  if (strategy.ranges) return tableOfRanges(keyMapping, strategy.ranges, nodes);
  if (!current) return contiguousShares(nodes, load);
  return load ? balanceLoad({ nodes, current, load }) : slotsTable(nodes, current);
}

/** Makes a picker that maps any key to a node with this strategy alone. */
export function createPicker(request: TableRequest): NodePicker {
  const { strategy, nodes, keyMapping } = request;
  return strategy.type === 'slots' || strategy.type === 'range'
    ? createTablePicker(buildTable(request), keyMapping)
    : hashPicker(strategy, nodes);
}

function hashPicker(strategy: Strategy, nodes: NodeList, tableSize?: number): HashPicker {
  switch (strategy.type) {
    case 'ring':
      return createRing(nodes, strategy);
    case 'rendezvous':
      return createRendezvous(nodes);
    case 'jump':
      return createJump(nodes);
    case 'maglev':
      return createMaglev(nodes, { tableSize });
    case 'modulo':
      return createModulo(nodes);
    default:
      throw new PlacementError(
        'invalid-argument',
        `${quote(String(strategy.type))} is not a strategy. Use slots, ring, range, rendezvous, jump, maglev or modulo.`,
      );
  }
}
