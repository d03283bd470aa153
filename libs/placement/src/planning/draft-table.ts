import type { WeightedNode } from '../strategies/nodes.ts';
import type { SlotTable } from '../table/slot-table.ts';

/** The owner's index for a slot whose node has left or is draining. */
export const NO_OWNER = -1;

/** A table being rebalanced: who owns each slot, and what each node holds against its target. Nodes are indexes. */
export class DraftTable {
  readonly owners: Int32Array;
  readonly held: number[];
  targets: number[] = [];

  constructor(
    readonly nodes: readonly WeightedNode[],
    current: SlotTable,
    readonly load: Float64Array,
    private readonly pinned?: ReadonlySet<number>,
  ) {
    const indexOf = new Map(nodes.map(({ id }, node) => [id, node]));
    this.owners = Int32Array.from(current, (id) => indexOf.get(id) ?? NO_OWNER);
    this.held = nodes.map(() => 0);
    this.owners.forEach((owner, slot) => {
      if (owner !== NO_OWNER) this.held[owner]! += load[slot]!;
    });
  }

  /** How much more load a node should take. It is negative for a node above its target. */
  room(node: number): number {
    return this.targets[node]! - this.held[node]!;
  }

  move(slot: number, to: number): void {
    const from = this.owners[slot]!;
    if (from !== NO_OWNER) this.held[from]! -= this.load[slot]!;
    this.held[to]! += this.load[slot]!;
    this.owners[slot] = to;
  }

  /** Each node's slots, ascending. */
  slotsByNode(): number[][] {
    const slots = this.nodes.map((): number[] => []);
    this.owners.forEach((owner, slot) => slots[owner]?.push(slot));
    return slots;
  }

  isPinned(slot: number): boolean {
    return this.owners[slot] !== NO_OWNER && (this.pinned?.has(slot) ?? false);
  }

  movableSlotsByNode(): number[][] {
    return this.slotsByNode().map((slots) => slots.filter((slot) => !this.isPinned(slot)));
  }

  /** Each node's load for its weight, descending. */
  fullestFirst(): number[] {
    return this.held.map((held, node) => held / this.nodes[node]!.weight).sort((a, b) => b - a);
  }

  table(): string[] {
    return Array.from(this.owners, (owner) => this.nodes[owner]?.id ?? '');
  }
}

/** The item with the lowest score; the first of equals. */
export function lowest<T>(items: Iterable<T>, score: (item: T) => number): T | undefined {
  let best: T | undefined;
  let bestScore = Infinity;
  for (const item of items) {
    const value = score(item);
    if (value < bestScore) {
      best = item;
      bestScore = value;
    }
  }
  return best;
}
