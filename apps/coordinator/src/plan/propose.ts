import { parseSlots, type PlacementNode, type SlotTable } from '@slotwise/placement';
import { type PlanRequest, type SlotLoad, SlotwiseError } from '@slotwise/protocol';
import { placeNodes, restated } from '../clusters/layout.ts';
import type { Cluster, Layout } from '../store/records.ts';
import type { Member, Membership } from './membership.ts';
import { nextTable, type TableAnswer, type TableQuestion } from './next-table.ts';
import { offload } from './offload.ts';

/** The slots that a request moves by name, each with its target. */
export function chosenSlots({ moves = [] }: PlanRequest, members: readonly Member[]): Map<number, string> {
  const ids = new Set(members.map(({ id }) => id));
  const chosen = new Map<number, string>();
  const refuse = (message: string) => new SlotwiseError('invalid-request', message);
  for (const move of moves) {
    if (!ids.has(move.to))
      throw refuse(`Slots cannot move to ${move.to}: it is not one of the nodes that stay or join.`);
    const slots = parseSlots(move.slots);
    if (slots.length === 0) throw refuse(`The move to ${move.to} names no slots. Write a list such as 0-99,512.`);
    for (const slot of slots) {
      const other = chosen.get(slot) ?? move.to;
      if (other !== move.to) throw refuse(`Slot ${slot} is to move to both ${other} and ${move.to}.`);
      chosen.set(slot, move.to);
    }
  }
  return chosen;
}

export interface Proposal extends Membership {
  cluster: Cluster;
  table: SlotTable;
  request: PlanRequest;
  chosen: Map<number, string>;
  load: SlotLoad;
}

/** The layout that a request leads to: replacements first, then the strategy, and chosen slots over both. */
export async function propose({
  cluster,
  table,
  request,
  members,
  successors,
  chosen,
  load,
}: Proposal): Promise<Layout> {
  const renamed = (id: string) => successors.get(id) ?? id;
  const current = table.map(renamed);
  const before = cluster.nodes.map(({ id, weight }) => ({ id: renamed(id), weight }));
  const place = new Map(before.map(({ id }, index) => [id, index]));
  const after = members
    .map(({ id, weight }) => ({ id, weight }))
    .sort((a, b) => (place.get(a.id) ?? place.size) - (place.get(b.id) ?? place.size));
  const withChosen = (start: SlotTable) => start.map((owner, slot) => chosen.get(slot) ?? owner);

  const byHand = chosen.size + successors.size > 0 && !request.strategy && !request.balanceBy;
  const { strategy, table: placed } =
    byHand && accountsFor(withChosen(current), before, after)
      ? { strategy: cluster.strategy, table: current }
      : await tableFor({
          keyMapping: cluster.keyMapping,
          strategy: cluster.strategy,
          current,
          before,
          after,
          request: { strategy: request.strategy, balanceBy: request.balanceBy },
          load,
        });
  return layoutWith(cluster, members, { strategy, table: withChosen(placed) });
}

const FEW_NODES = 32;

/** Even shares for a few nodes take less time to work out than a thread takes to start. */
async function tableFor(question: TableQuestion): Promise<TableAnswer> {
  const { strategy, request, before, after } = question;
  const evenShares = strategy.type === 'slots' && !strategy.balanceBy && !request.strategy && !request.balanceBy;
  const few = Math.max(before.length, after.length) <= FEW_NODES;
  return evenShares && few ? nextTable(question) : offload('nextTable', question);
}

/** Whether the slots moved by hand already feed every newcomer and empty every leaver, so that no strategy is needed. */
function accountsFor(table: SlotTable, before: PlacementNode[], after: PlacementNode[]): boolean {
  const owners = new Set(table);
  const [was, will] = [before, after].map((nodes) => new Map(nodes.map(({ id, weight }) => [id, weight])));
  return [...before, ...after].every(({ id }) => {
    if (was!.get(id) === will!.get(id)) return true;
    return will!.get(id) ? !was!.has(id) && owners.has(id) : !owners.has(id);
  });
}

export function layoutWith(cluster: Cluster, members: readonly Member[], { strategy, table }: TableAnswer): Layout {
  return {
    strategy: restated(strategy, cluster.keyMapping, table),
    nodes: placeNodes(members, table),
  };
}
