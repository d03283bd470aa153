import { isDeepStrictEqual } from 'node:util';
import { createKeyMapper, type KeyMapper, parseSlots, SLOT_COUNT, withGroups, withSpread } from '@slotwise/placement';
import type { ClusterMap, MapNode } from '@slotwise/protocol/wire';
import { Databases } from './databases.ts';

const NOBODY = 0xffff;

/** A map, laid out for look-up by slot. */
export class Topology {
  /** Each slot's owner, as an index into `map.nodes`. */
  readonly owners = new Uint16Array(SLOT_COUNT).fill(NOBODY);
  readonly frozen = new Uint8Array(SLOT_COUNT);
  /** Successive maps with the same key mapping share this. */
  readonly databases: Databases;
  /** A channel has no database and no home, so its slot is that of a key that is spread. */
  readonly slotOfChannel: KeyMapper['slotOf'];
  /** The slot that a key would have if it were spread, and in no group. */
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
    this.databases = alike?.databases ?? new Databases(keyMapping, previous?.databases);
    const allSpread = withSpread(keyMapping);
    const hasSameGroups = previous && isDeepStrictEqual(previous.map.keyMapping.groups, keyMapping.groups);
    this.slotOfChannel = hasSameGroups ? previous.slotOfChannel : createKeyMapper(allSpread).slotOf;
    this.ungroupedSlotOf =
      previous?.ungroupedSlotOf ??
      (keyMapping.groups ? createKeyMapper(withGroups(allSpread)).slotOf : this.slotOfChannel);
    this.isTrial = map.trial === true && this.hasSoleOwner;
    this.isUndivided = this.hasSoleOwner && map.frozen === '';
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
