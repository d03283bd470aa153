import { isDeepStrictEqual } from 'node:util';
import { createKeyMapper, type Key, type KeyMapper, parseSlots, SLOT_COUNT, withGroups } from '@slotwise/placement';
import type { ClusterMap, MapNode } from '@slotwise/protocol/wire';

const NOBODY = 0xffff;

/** A map, laid out for look-up by slot. */
export class Topology {
  /** Each slot's owner, as an index into `map.nodes`. */
  readonly owners = new Uint16Array(SLOT_COUNT).fill(NOBODY);
  readonly frozen = new Uint8Array(SLOT_COUNT);
  /** Maps a key to its slot. Successive maps with the same key mapping share this function. */
  readonly slotOf: KeyMapper['slotOf'];
  readonly ungroupedSlotOf: KeyMapper['slotOf'];
  /** Whether the cluster is in a trial, in which commands over several slots are allowed. */
  readonly isTrial: boolean;
  /** Whether one node owns every slot and none is frozen, so that a script may touch any key. */
  readonly isUndivided: boolean;
  readonly #nodes: Map<string, MapNode>;
  /** The parsed slot lists, which the next map reuses, since a migration changes few of them at a time. */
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

  /** Returns the slot that a key is routed by. In a trial that is always 0, so that any keys can be used together. */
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
