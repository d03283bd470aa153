import { hashOfSlot } from '../strategies/hash.ts';
import { checkNodes, fairShares, inIdOrder, type NodeList, quotas, type WeightedNode } from '../strategies/nodes.ts';
import { createRendezvous } from '../strategies/rendezvous.ts';
import { createRing, loadFactorOf, slotCapacities } from '../strategies/ring.ts';
import { dealSlots } from '../strategies/slots.ts';
import type { RingOptions, Strategy } from '../strategies/strategy.ts';
import { checkTable, SLOT_COUNT, slotsByOwner, type SlotTable } from '../table/slot-table.ts';

export interface Inheritance {
  strategy: Strategy;
  /** All the nodes, the dead included. */
  nodes: NodeList;
  current: SlotTable;
  dead: readonly string[];
}

type Reassign = (slots: number[], heirs: WeightedNode[]) => void;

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

  const reassign: Reassign =
    strategy.type === 'ring'
      ? alongRing(strategy, all, survivors, table)
      : strategy.type === 'rendezvous'
        ? byRendezvous(table)
        : byWeight(all, table);

  // The slots of one zone's dead nodes are shared out together, so that rounding does not favour the same node each
  // time.
  const slotsByZone = new Map<string, number[]>();
  current.forEach((owner, slot) => {
    if (!gone.has(owner)) return;
    const zone = zoneOf.get(owner) ?? '';
    if (!slotsByZone.has(zone)) slotsByZone.set(zone, []);
    slotsByZone.get(zone)!.push(slot);
  });
  for (const [zone, slots] of slotsByZone) {
    const elsewhere = survivors.filter((node) => zone === '' || node.zone !== zone);
    reassign(slots, elsewhere.length > 0 ? elsewhere : survivors);
  }
  return table;
}

/** Shares slots by weight. Nodes that were within one slot of their fair share stay so, despite rounding. */
function byWeight(all: WeightedNode[], table: string[]): Reassign {
  const shares = new Map(fairShares(all, SLOT_COUNT).map((share, node) => [all[node]!.id, share]));
  return (slots, heirs) => {
    const owned = slotsByOwner(table);
    const held = heirs.map(({ id }) => owned.get(id)?.length ?? 0);
    const total = held.reduce((sum, count) => sum + count, slots.length);
    const topUps = quotas(heirs, total, held).map((quota, node) => ({ ...heirs[node]!, weight: quota - held[node]! }));
    const wereEven = heirs.every(({ id }, node) => Math.abs(held[node]! - shares.get(id)!) < 1);
    dealSlots(table, slots, wereEven && topUps.every(({ weight }) => weight >= 0) ? topUps : heirs);
  };
}

function byRendezvous(table: string[]): Reassign {
  return (slots, heirs) => {
    const picker = createRendezvous(heirs);
    for (const slot of slots) table[slot] = picker.pickHash(hashOfSlot(slot));
  };
}

/**
 * Gives each slot to the next node on the ring. A slot stays in its zone rather than break the load bound of a node
 * outside.
 */
function alongRing(options: RingOptions, all: WeightedNode[], survivors: WeightedNode[], table: string[]): Reassign {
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
