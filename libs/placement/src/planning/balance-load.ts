import { fairShares, inIdOrder, type NodeList } from '../strategies/nodes.ts';
import { dealSlots, slotsTable } from '../strategies/slots.ts';
import { checkTable, type SlotTable } from '../table/slot-table.ts';
import { Ledger, lowest, ORPHAN } from './ledger.ts';
import { checkMeasure, levelShares, type SlotMeasure, sum, targetsAround } from './load-targets.ts';

export interface BalanceRequest {
  nodes: NodeList;
  current: SlotTable;
  /** What is to be evened out. */
  load: SlotMeasure;
  /** What moving each slot costs, where that is not its load: bytes, when the load is traffic. */
  cost?: SlotMeasure;
  /** Nodes between which nothing may move. They only give to, or take from, the others. */
  settled?: Iterable<string>;
  /** Slots that stay where they are, unless their node leaves. */
  pinned?: ReadonlySet<number>;
  /** How far a node's measured load may be off, as a part of it. Nothing is moved for a smaller gain. */
  noise?: number;
}

/** A node this near its target is even. Loads are estimates, and chasing the rest would move data for nothing. */
const TOLERANCE = 0.01;
/** A slot above this part of an average node's load is placed one by one; smaller ones go in runs. */
const HEAVY = 0.1;

/** Evens measured load by weight, moving little more than each node's surplus. Without any load, it evens slots. */
export function balanceLoad(request: BalanceRequest): SlotTable {
  const { nodes: list, current, load: measure, cost, settled, pinned, noise } = request;
  checkTable(current);
  const nodes = inIdOrder(list);
  const load = checkMeasure(measure);
  const total = sum(load);
  if (total === 0) return slotsTable(nodes, current);

  const ledger = new Ledger(nodes, current, load, pinned);
  const orphans = [...load.keys()].filter((slot) => ledger.owners[slot] === ORPHAN);
  const heavy = heavySlots(load, total, nodes.length);
  const someoneIsEmpty = new Set(ledger.owners).size < nodes.length;

  if (settled) ledger.targets = targetsAround(ledger, total, new Set(settled));
  else placeHeavySlots(ledger, heavy, total);
  const everyone = [...nodes.keys()];
  const withRoom = everyone.filter((node) => ledger.room(node) > total * 1e-12);
  const takers = withRoom.length > 0 ? withRoom : everyone;

  const orphansHaveLoad = orphans.some((slot) => load[slot]! > 0);
  if (orphansHaveLoad) adoptOrphans(ledger, heavy, orphans, takers);
  shedSurplus(ledger, takers, cost && checkMeasure(cost));
  evenRemainders(ledger, settled ? takers : everyone);

  const table = ledger.table();
  if (!orphansHaveLoad) dealSlots(table, orphans, nodes);
  const optional = !settled && orphans.length === 0 && !someoneIsEmpty;
  return optional && !worthMoving(new Ledger(nodes, current, load), ledger, noise) ? current : table;
}

/** Heaviest first. The average leaves out each giant slot, and the node that it fills. */
function heavySlots(load: Float64Array, total: number, nodeCount: number): number[] {
  const slots = [...load.keys()].filter((slot) => load[slot]! > 0).sort((a, b) => load[b]! - load[a]!);
  for (const slot of slots) {
    if (nodeCount === 1 || load[slot]! <= total / nodeCount) break;
    total -= load[slot]!;
    nodeCount--;
  }
  return slots.filter((slot) => load[slot]! > (HEAVY * total) / nodeCount);
}

/** The fullest node decides. Where that stays alike, as when a slot too big to move pins it, the next one does. */
export function worthMoving(before: Ledger, after: Ledger, noise = 0): boolean {
  const [was, will] = [before.fullestFirst(), after.fullestFirst()];
  const rank = was.findIndex(
    (load, i) => Math.abs(load - will[i]!) > Math.min(load, will[i]!) * Math.max(noise, TOLERANCE),
  );
  return rank >= 0 && will[rank]! < was[rank]!;
}

/**
 * Heaviest first, a slot stays where it fits beside the heavier ones, or else goes where there is most room; lighter
 * slots make way later. Then sets the targets, which rise above a fair share only where heavy slots force that.
 */
function placeHeavySlots(ledger: Ledger, heavy: readonly number[], total: number): void {
  const { nodes, load, owners } = ledger;
  const everyone = [...nodes.keys()];
  const placed = nodes.map(() => 0);
  const retarget = () => (ledger.targets = levelShares(nodes, total, (share, node) => Math.max(share, placed[node]!)));
  for (const slot of heavy) if (ledger.isPinned(slot)) placed[owners[slot]!]! += load[slot]!;
  retarget();
  for (const slot of heavy) {
    if (ledger.isPinned(slot)) continue;
    const owner = owners[slot]!;
    // The tolerance of a giant's target is room enough for whole slots, so a full node takes none.
    const fits = (node: number) =>
      placed[node]! < ledger.targets[node]! && placed[node]! + load[slot]! <= ledger.targets[node]! * (1 + TOLERANCE);
    const fullness = (node: number) => (placed[node]! + load[slot]!) / nodes[node]!.weight;
    const home =
      owner !== ORPHAN && fits(owner)
        ? owner
        : (lowest(everyone, (node) => (fits(node) ? -ledger.room(node) : Infinity)) ??
          lowest(everyone, (node) => fullness(node) * (node === owner ? 1 - TOLERANCE : 1))!);
    const alone = placed[home] === 0;
    ledger.move(slot, home);
    placed[home]! += load[slot]!;
    // A node that one slot overfills leaves less for the others to share.
    if (alone && placed[home]! > ledger.targets[home]!) retarget();
  }
  retarget();
}

function adoptOrphans(ledger: Ledger, heavy: readonly number[], orphans: readonly number[], takers: number[]): void {
  const roomiest = () => lowest(takers, (node) => -ledger.room(node))!;
  for (const slot of heavy) if (ledger.owners[slot] === ORPHAN) ledger.move(slot, roomiest());
  let taker = roomiest();
  for (const slot of orphans) {
    if (ledger.owners[slot] !== ORPHAN) continue;
    if (ledger.load[slot]! > 0 && ledger.load[slot]! / 2 > ledger.room(taker)) taker = roomiest();
    ledger.move(slot, taker);
  }
}

/**
 * Each node above its target gives slots from its top end, in runs. Picking by position also keeps sampling noise from
 * steering the choice. Where moving has a cost of its own, the slots with the most load for their cost go first.
 */
function shedSurplus(ledger: Ledger, takers: number[], cost: Float64Array | undefined): void {
  const { load } = ledger;
  const roomiest = () => lowest(takers, (node) => -ledger.room(node))!;
  const bargain = (slot: number) => load[slot]! / (cost![slot]! + 1);
  let taker = roomiest();
  ledger.movableSlotsByNode().forEach((slots, donor) => {
    const offered = cost ? slots.filter((slot) => load[slot]! > 0).sort((a, b) => bargain(a) - bargain(b)) : slots;
    let idle: number[] = [];
    for (const slot of offered.reverse()) {
      const surplus = -ledger.room(donor);
      if (surplus <= 0) return;
      if (load[slot] === 0) {
        idle.push(slot);
        continue;
      }
      if (load[slot]! / 2 >= ledger.room(taker)) taker = roomiest();
      if (load[slot]! / 2 < Math.min(surplus, ledger.room(taker)) && load[slot]! < surplus + ledger.room(taker)) {
        // Idle slots go only with a neighbour that carries load, to keep a run whole.
        for (const moved of [...idle, slot]) ledger.move(moved, taker);
      } else if (surplus < (ledger.targets[donor]! * TOLERANCE) / 10) {
        return;
      }
      idle = [];
    }
  });
}

/** While a node is out of tolerance, moves the one slot that best levels the fullest node with the emptiest. */
function evenRemainders(ledger: Ledger, takers: readonly number[]): void {
  const { load, held, targets } = ledger;
  const slots = ledger.movableSlotsByNode().map((owned) => new Set(owned.filter((slot) => load[slot]! > 0)));
  const fullness = (node: number, change = 0) => (held[node]! + change) / targets[node]!;
  const donors = new Set([...ledger.nodes.keys()].filter((node) => targets[node]! > 0));
  // Each move lowers the fuller of two nodes, so this ends; a node with no such move is not asked again.
  for (;;) {
    const donor = lowest(donors, (node) => -fullness(node));
    const taker = lowest(takers, fullness);
    if (donor === undefined || taker === undefined || fullness(donor) <= 1) return;
    if (fullness(donor) <= 1 + TOLERANCE && fullness(taker) >= 1 - TOLERANCE) return;
    const peakAfter = (slot: number) => Math.max(fullness(donor, -load[slot]!), fullness(taker, load[slot]));
    const slot = lowest(slots[donor]!, peakAfter);
    if (slot === undefined || peakAfter(slot) > fullness(donor) * (1 - 1e-6)) {
      donors.delete(donor);
      continue;
    }
    ledger.move(slot, taker);
    slots[donor]!.delete(slot);
    slots[taker]!.add(slot);
  }
}

export interface OversizedSlot {
  slot: number;
  node: string;
  load: number;
  /** All that its node should hold. */
  fairShare: number;
}

/** The slots that alone exceed their node's fair share, heaviest first. No table can even those out. */
export function oversizedSlots(list: NodeList, table: SlotTable, measure: SlotMeasure): OversizedSlot[] {
  const nodes = inIdOrder(list);
  const load = checkMeasure(measure);
  const fair = new Map(fairShares(nodes, sum(load)).map((share, node) => [nodes[node]!.id, share]));
  return table
    .map((node, slot) => ({ slot, node, load: load[slot]!, fairShare: fair.get(node) ?? Infinity }))
    .filter(({ load, fairShare }) => load > fairShare * (1 + TOLERANCE))
    .sort((a, b) => b.load - a.load);
}
