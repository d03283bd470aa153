import { fairShares, inIdOrder } from '../strategies/nodes.ts';
import { checkTable, fillTable, slotRuns, type SlotTable } from '../table/slot-table.ts';
import { type BalanceRequest, worthMoving } from './balance-load.ts';
import { DraftTable } from './draft-table.ts';
import { checkMeasure, sum } from './load-targets.ts';

/**
 * Evens load by moving the boundaries between a table's runs of slots, which keep their order and their owners. No run
 * is added, but for one at the end for each node that had none. A node's runs share its load as they did before.
 */
export function shiftBoundaries(request: Omit<BalanceRequest, 'cost' | 'settled'>): SlotTable {
  const { current, pinned = [], noise } = request;
  checkTable(current);
  const nodes = inIdOrder(request.nodes);
  const load = checkMeasure(request.load);
  const shares = fairShares(nodes, sum(load));
  const present = slotRuns(current).map(({ start, end, node: owner }) => ({
    owner,
    held: sum(load.subarray(start, end)),
  }));
  const runsOf = (id: string) => present.filter(({ owner }) => owner === id);
  const owners = new Map(
    nodes.map(({ id }, node) => {
      const runs = runsOf(id);
      return [id, { due: shares[node]!, runs: runs.length, held: sum(runs.map(({ held }) => held)) }];
    }),
  );
  const kept = present.flatMap(({ owner, held }) => {
    const node = owners.get(owner);
    return node ? { owner, due: node.due * (node.held > 0 ? held / node.held : 1 / node.runs) } : [];
  });
  const added = [...owners].flatMap(([owner, { runs, due }]) => (runs === 0 ? { owner, due } : []));
  const runs = [...kept, ...added];

  let run = 0;
  let room = runs[0]!.due;
  const table = fillTable((slot) => {
    // Across slots without load, a boundary stays where it is.
    const isDue = load[slot]! > 0 ? load[slot]! / 2 > room : room <= 0 && current[slot] === runs[run + 1]?.owner;
    if (slot > 0 && isDue && run + 1 < runs.length) room += runs[++run]!.due;
    room -= load[slot]!;
    return runs[run]!.owner;
  });
  if (added.length > 0 || kept.length < present.length) return table;
  const movesPinned = [...pinned].some((slot) => table[slot] !== current[slot]);
  const helps = worthMoving(new DraftTable(nodes, current, load), new DraftTable(nodes, table, load), noise);
  return helps && !movesPinned ? table : current;
}
