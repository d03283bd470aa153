import { parseSlots, SLOT_COUNT } from '@slotwise/placement';
import type { ClusterMap, MapNode } from '@slotwise/protocol/wire';

const NOBODY = 0xffff;

/** A map, laid out for look-up by slot. */
export class Topology {
  /** Each slot's owner, as a place in `map.nodes`. */
  readonly owners = new Uint16Array(SLOT_COUNT).fill(NOBODY);
  readonly frozen = new Uint8Array(SLOT_COUNT);
  readonly #nodes: Map<string, MapNode>;
  /** Slot lists as parsed. A migration's many maps change few of them. */
  readonly #lists = new Map<string, Uint16Array>();

  constructor(
    readonly map: ClusterMap,
    previous?: Topology,
  ) {
    this.#nodes = new Map(map.nodes.map((node) => [node.id, node]));
    for (const [place, { slots }] of map.nodes.entries()) {
      const list = (previous && previous.#lists.get(slots)) ?? new Uint16Array(parseSlots(slots));
      this.#lists.set(slots, list);
      for (let i = 0; i < list.length; i++) this.owners[list[i]!] = place;
    }
    for (const slot of parseSlots(map.frozen)) this.frozen[slot] = 1;
    const orphan = this.owners.indexOf(NOBODY);
    if (orphan >= 0) throw new Error(`Map ${map.version} gives slot ${orphan} no owner.`);
  }

  ownerOf(slot: number): MapNode {
    return this.map.nodes[this.owners[slot]!]!;
  }

  /** Whether one node owns every slot. */
  get hasSoleOwner(): boolean {
    return this.slotsOf(this.ownerOf(0)).length === SLOT_COUNT;
  }

  node(id: string): MapNode | undefined {
    return this.#nodes.get(id);
  }

  slotsOf(node: MapNode): Uint16Array {
    return this.#lists.get(node.slots)!;
  }
}
