import { fairShares, inIdOrder, type NodeList } from '../strategies/nodes.ts';
import { dealSlots, slotsTable } from '../strategies/slots.ts';
import { checkTable, type SlotTable } from '../table/slot-table.ts';
import { DraftTable, lowest, NO_OWNER } from './draft-table.ts';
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

/** A node within this share of its target counts as balanced. Loads are estimates, so closer is not worth a move. */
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

  const draft = new DraftTable(nodes, current, load, pinned);
  const unowned = [...load.keys()].filter((slot) => draft.owners[slot] === NO_OWNER);
  const heavy = heavySlots(load, total, nodes.length);
  const someoneIsEmpty = new Set(draft.owners).size < nodes.length;

  if (settled) draft.targets = targetsAround(draft, total, new Set(settled));
  else placeHeavySlots(draft, heavy, total);
  const everyone = [...nodes.keys()];
  const withRoom = everyone.filter((node) => draft.room(node) > total * 1e-12);
  const receivers = withRoom.length > 0 ? withRoom : everyone;

  const unownedHaveLoad = unowned.some((slot) => load[slot]! > 0);
  if (unownedHaveLoad) assignUnowned(draft, heavy, unowned, receivers);
  shedSurplus(draft, receivers, cost && checkMeasure(cost));
  evenRemainders(draft, settled ? receivers : everyone);

  const table = draft.table();
  if (!unownedHaveLoad) dealSlots(table, unowned, nodes);
  const optional = !settled && unowned.length === 0 && !someoneIsEmpty;
  return optional && !worthMoving(new DraftTable(nodes, current, load), draft, noise) ? current : table;
}

/**
 * Lists the heavy slots, heaviest first. A slot that overfills a node is left out of the average, and so is that node.
 */
function heavySlots(load: Float64Array, total: number, nodeCount: number): number[] {
  const slots = [...load.keys()].filter((slot) => load[slot]! > 0).sort((a, b) => load[b]! - load[a]!);
  for (const slot of slots) {
    if (nodeCount === 1 || load[slot]! <= total / nodeCount) break;
    total -= load[slot]!;
    nodeCount--;
  }
  return slots.filter((slot) => load[slot]! > (HEAVY * total) / nodeCount);
}

/**
 * Whether the fullest node gets clearly lighter. If it stays the same, as when one huge slot fills it, the next fullest
 * decides.
 */
export function worthMoving(before: DraftTable, after: DraftTable, noise = 0): boolean {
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
function placeHeavySlots(draft: DraftTable, heavy: readonly number[], total: number): void {
  const { nodes, load, owners } = draft;
  const everyone = [...nodes.keys()];
  const placed = nodes.map(() => 0);
  const retarget = () => (draft.targets = levelShares(nodes, total, (share, node) => Math.max(share, placed[node]!)));
  for (const slot of heavy) if (draft.isPinned(slot)) placed[owners[slot]!]! += load[slot]!;
  retarget();
  for (const slot of heavy) {
    if (draft.isPinned(slot)) continue;
    const owner = owners[slot]!;
    // A node with a huge slot has a tolerance large enough for whole slots, so one that has reached its target takes
    // none.
    const fits = (node: number) =>
      placed[node]! < draft.targets[node]! && placed[node]! + load[slot]! <= draft.targets[node]! * (1 + TOLERANCE);
    const fullness = (node: number) => (placed[node]! + load[slot]!) / nodes[node]!.weight;
    const home =
      owner !== NO_OWNER && fits(owner)
        ? owner
        : (lowest(everyone, (node) => (fits(node) ? -draft.room(node) : Infinity)) ??
          lowest(everyone, (node) => fullness(node) * (node === owner ? 1 - TOLERANCE : 1))!);
    const alone = placed[home] === 0;
    draft.move(slot, home);
    placed[home]! += load[slot]!;
    // A node that one slot overfills leaves less for the others to share.
    if (alone && placed[home]! > draft.targets[home]!) retarget();
  }
  retarget();
}

function assignUnowned(
  draft: DraftTable,
  heavy: readonly number[],
  unowned: readonly number[],
  receivers: number[],
): void {
  const roomiest = () => lowest(receivers, (node) => -draft.room(node))!;
  for (const slot of heavy) if (draft.owners[slot] === NO_OWNER) draft.move(slot, roomiest());
  let receiver = roomiest();
  for (const slot of unowned) {
    if (draft.owners[slot] !== NO_OWNER) continue;
    if (draft.load[slot]! > 0 && draft.load[slot]! / 2 > draft.room(receiver)) receiver = roomiest();
    draft.move(slot, receiver);
  }
}

/**
 * Each node above its target gives slots from its top end, in runs. Picking by position also keeps sampling noise from
 * steering the choice. Where moving has a cost of its own, the slots with the most load for their cost go first.
 */
function shedSurplus(draft: DraftTable, receivers: number[], cost: Float64Array | undefined): void {
  const { load } = draft;
  const roomiest = () => lowest(receivers, (node) => -draft.room(node))!;
  const loadPerCost = (slot: number) => load[slot]! / (cost![slot]! + 1);
  let receiver = roomiest();
  draft.movableSlotsByNode().forEach((slots, donor) => {
    const offered = cost
      ? slots.filter((slot) => load[slot]! > 0).sort((a, b) => loadPerCost(a) - loadPerCost(b))
      : slots;
    let idle: number[] = [];
    for (const slot of offered.reverse()) {
      const surplus = -draft.room(donor);
      if (surplus <= 0) return;
      if (load[slot] === 0) {
        idle.push(slot);
        continue;
      }
      if (load[slot]! / 2 >= draft.room(receiver)) receiver = roomiest();
      if (load[slot]! / 2 < Math.min(surplus, draft.room(receiver)) && load[slot]! < surplus + draft.room(receiver)) {
        // Idle slots go only with a neighbour that carries load, to keep a run whole.
        for (const moved of [...idle, slot]) draft.move(moved, receiver);
      } else if (surplus < (draft.targets[donor]! * TOLERANCE) / 10) {
        return;
      }
      idle = [];
    }
  });
}

/** While a node is out of tolerance, moves the one slot that best levels the fullest node with the emptiest. */
function evenRemainders(draft: DraftTable, receivers: readonly number[]): void {
  const { load, held, targets } = draft;
  const slots = draft.movableSlotsByNode().map((owned) => new Set(owned.filter((slot) => load[slot]! > 0)));
  const fullness = (node: number, change = 0) => (held[node]! + change) / targets[node]!;
  const donors = new Set([...draft.nodes.keys()].filter((node) => targets[node]! > 0));
  // Each move lowers the fuller of two nodes, so this ends; a node with no such move is not asked again.
  for (;;) {
    const donor = lowest(donors, (node) => -fullness(node));
    const receiver = lowest(receivers, fullness);
    if (donor === undefined || receiver === undefined || fullness(donor) <= 1) return;
    if (fullness(donor) <= 1 + TOLERANCE && fullness(receiver) >= 1 - TOLERANCE) return;
    const peakAfter = (slot: number) => Math.max(fullness(donor, -load[slot]!), fullness(receiver, load[slot]));
    const slot = lowest(slots[donor]!, peakAfter);
    if (slot === undefined || peakAfter(slot) > fullness(donor) * (1 - 1e-6)) {
      donors.delete(donor);
      continue;
    }
    draft.move(slot, receiver);
    slots[donor]!.delete(slot);
    slots[receiver]!.add(slot);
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
