import { hashOfSlot } from '../strategies/hash.ts';
import { checkNodes, inIdOrder, type NodeList, type WeightedNode } from '../strategies/nodes.ts';
import { createRendezvous } from '../strategies/rendezvous.ts';
import { createRing, loadFactorOf, slotCapacities } from '../strategies/ring.ts';
import { dealSlots } from '../strategies/slots.ts';
import type { RingOptions, Strategy } from '../strategies/strategy.ts';
import { checkTable, slotsByOwner, type SlotTable } from '../table/slot-table.ts';

export interface Inheritance {
  strategy: Strategy;
  /** All the nodes, the dead included. */
  nodes: NodeList;
  current: SlotTable;
  dead: readonly string[];
}

type Bequeath = (slots: number[], heirs: WeightedNode[]) => void;

/**
 * Hands dead nodes' slots to the survivors, and moves nothing else. Heirs come from outside the dead node's zone where
 * there are any, since the rest of that zone may be about to follow. Under `ring` and `rendezvous` each slot goes to the
 * first heir on its preference list; under the others each heir takes one unbroken part, by weight.
 */
export function inheritSlots({ strategy, nodes, current, dead }: Inheritance): SlotTable {
  checkTable(current);
  const all = checkNodes(nodes);
  const gone = new Set(dead);
  const survivors = inIdOrder(all.filter((node) => !gone.has(node.id)));
  const zoneOf = new Map(all.map((node) => [node.id, node.zone]));
  const table = [...current];

  const bequeath: Bequeath =
    strategy.type === 'ring'
      ? alongRing(strategy, all, survivors, table)
      : strategy.type === 'rendezvous'
        ? byRendezvous(table)
        : (slots, heirs) => dealSlots(table, slots, heirs);

  // The estates of one zone are shared out together, so that rounding favours no heir over and over.
  const estates = new Map<string, number[]>();
  current.forEach((owner, slot) => {
    if (!gone.has(owner)) return;
    const zone = zoneOf.get(owner) ?? '';
    if (!estates.has(zone)) estates.set(zone, []);
    estates.get(zone)!.push(slot);
  });
  for (const [zone, slots] of estates) {
    const elsewhere = survivors.filter((node) => zone === '' || node.zone !== zone);
    bequeath(slots, elsewhere.length > 0 ? elsewhere : survivors);
  }
  return table;
}

function byRendezvous(table: string[]): Bequeath {
  return (slots, heirs) => {
    const picker = createRendezvous(heirs);
    for (const slot of slots) table[slot] = picker.pickHash(hashOfSlot(slot));
  };
}

/** A bound on load outranks the zone: a slot stays in its zone before it overfills a node outside. */
function alongRing(options: RingOptions, all: WeightedNode[], survivors: WeightedNode[], table: string[]): Bequeath {
  const ring = createRing(all, options);
  const capacities = slotCapacities(survivors, loadFactorOf(options.boundedLoad) ?? Infinity);
  const owned = slotsByOwner(table);
  const room = new Map(survivors.map(({ id }, node) => [id, capacities[node]! - (owned.get(id)?.length ?? 0)]));
  const hasRoom = (id: string) => room.get(id)! > 0;
  return (slots, heirs) => {
    const preferred = new Set(heirs.map((node) => node.id).filter(hasRoom));
    for (const slot of slots) {
      const heir = ring.findFromHash(hashOfSlot(slot), ({ id }) => (preferred.size ? preferred.has(id) : hasRoom(id)))!;
      table[slot] = heir;
      room.set(heir, room.get(heir)! - 1);
      if (!hasRoom(heir)) preferred.delete(heir);
    }
  };
}
