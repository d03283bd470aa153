import { isDeepStrictEqual } from 'node:util';
import { createKeyMapper, type Key, type KeyMapper, parseSlots, SLOT_COUNT, withGroups } from '@slotwise/placement';
import type { ClusterMap, MapNode } from '@slotwise/protocol/wire';

const NOBODY = 0xffff;

/** A map, laid out for look-up by slot. */
export class Topology {
  /** Each slot's owner, as a place in `map.nodes`. */
  readonly owners = new Uint16Array(SLOT_COUNT).fill(NOBODY);
  readonly frozen = new Uint8Array(SLOT_COUNT);
  /** It is the same function in every map with the same key mapping. */
  readonly slotOf: KeyMapper['slotOf'];
  readonly ungroupedSlotOf: KeyMapper['slotOf'];
  /** Whether commands over several slots run. */
  readonly isTrial: boolean;
  /** Whether one node takes every key now, so that a script may touch any. */
  readonly isUndivided: boolean;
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
    const { keyMapping } = map;
    const alike = previous && isDeepStrictEqual(previous.map.keyMapping, keyMapping) ? previous : undefined;
    this.slotOf = alike?.slotOf ?? createKeyMapper(keyMapping).slotOf;
    this.ungroupedSlotOf =
      previous?.ungroupedSlotOf ?? (keyMapping.groups ? createKeyMapper(withGroups(keyMapping)) : this).slotOf;
    this.isTrial = map.trial === true && this.hasSoleOwner;
    this.isUndivided = this.hasSoleOwner && map.frozen === '';
  }

  ownerOf(slot: number): MapNode {
    return this.map.nodes[this.owners[slot]!]!;
  }

  /** The slot that a call on this key goes by. In a trial all calls go by one, so that any keys can be used together. */
  routeOf(key: Key): number {
    return this.isTrial ? 0 : this.slotOf(key);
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
