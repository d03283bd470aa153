import { SLOT_COUNT, type SlotRun, slotRuns, type SlotTable } from '../table/slot-table.ts';
import { inIdOrder, type NodeList, quotas, type WeightedNode } from './nodes.ts';

const FREE = '';

/**
 * Gives every node its weighted share to within one slot. Only a node's surplus leaves it, which is the fewest moves
 * possible; which slots those are is chosen to leave few runs.
 */
export function slotsTable(list: NodeList, current?: SlotTable): SlotTable {
  const nodes = inIdOrder(list);
  const held = new Map(nodes.map(({ id }) => [id, 0]));
  const table = current?.map((owner) => (held.has(owner) ? owner : FREE)) ?? new Array<string>(SLOT_COUNT).fill(FREE);
  for (const owner of table) if (owner !== FREE) held.set(owner, held.get(owner)! + 1);

  const quota = quotas(nodes, SLOT_COUNT, [...held.values()]);
  const wanted = new Map(nodes.map(({ id }, i) => [id, quota[i]! - held.get(id)!]));
  freeSurplus(table, wanted);
  handOut(table, wanted);
  return table;
}

const lengthOf = (run: SlotRun) => run.end - run.start;

/** Short runs of slots move whole. A longer one is cut on the side where the piece can join a neighbour. */
function freeSurplus(table: string[], wanted: Map<string, number>): void {
  const joins = (slot: number) => table[slot] === FREE || wanted.get(table[slot] ?? FREE)! > 0;
  for (const run of slotRuns(table).sort((a, b) => lengthOf(a) - lengthOf(b))) {
    const count = Math.min(lengthOf(run), -(wanted.get(run.node) ?? 0));
    if (count <= 0) continue;
    const start = joins(run.start - 1) ? run.start : run.end - count;
    table.fill(FREE, start, start + count);
    wanted.set(run.node, wanted.get(run.node)! + count);
  }
}

/** Neighbours of a free run extend into it first, and the other takers share what is left, in order. */
function handOut(table: string[], wanted: Map<string, number>): void {
  const give = (slot: number, node: string | undefined) => {
    if (table[slot] !== FREE || node === undefined || !(wanted.get(node)! > 0)) return;
    table[slot] = node;
    wanted.set(node, wanted.get(node)! - 1);
  };
  for (let slot = 1; slot < SLOT_COUNT; slot++) give(slot, table[slot - 1]);
  for (let slot = SLOT_COUNT - 2; slot >= 0; slot--) give(slot, table[slot + 1]);
  let slot = 0;
  for (const node of wanted.keys()) while (wanted.get(node)! > 0) give(slot++, node);
}

/** Deals slots, in their order, to nodes by weight: one unbroken part each. */
export function dealSlots(table: string[], slots: readonly number[], nodes: readonly WeightedNode[]): void {
  let next = 0;
  quotas(nodes, slots.length).forEach((count, node) => {
    for (const end = next + count; next < end; next++) table[slots[next]!] = nodes[node]!.id;
  });
}
