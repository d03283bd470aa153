import { parseSlots, type PlacementNode, type SlotTable } from '@slotwise/placement';
import { type PlanRequest, SlotwiseError } from '@slotwise/protocol';
import { placeNodes, restated } from '../../model/layout.ts';
import type { Cluster, Layout } from '../../model/records.ts';
import type { PlanningLoad } from '../diagnosis/load-estimator.ts';
import type { MemberNode, Membership } from './membership.ts';
import type { ClusterStrategy, TableResult, TableInput } from './next-table.ts';
import { isQuick, runPlacement } from './placement-pool.ts';

/** Gives the slots that a request moves by hand, each with its target. */
export function chosenSlots({ moves = [] }: PlanRequest, members: readonly MemberNode[]): Map<number, string> {
  const chosen = new Map<number, string>();
  const refuse = (message: string) => new SlotwiseError('invalid-request', message);
  // Each target's lists are read as one, so that the work is bounded by the slots however often a request repeats them.
  const lists = new Map(members.map(({ id }) => [id, [] as string[]]));
  for (const { slots, to } of moves) {
    if (!lists.has(to)) throw refuse(`Slots cannot move to ${to}: it is not one of the nodes that stay or join.`);
    if (/^[\s,;]*$/.test(slots)) throw refuse(`The move to ${to} names no slots. Write a list such as 0-99,512.`);
    lists.get(to)!.push(slots);
  }
  for (const [to, texts] of lists) {
    for (const slot of parseSlots(texts.join('\n'))) {
      if (chosen.has(slot)) throw refuse(`Slot ${slot} is to move to both ${chosen.get(slot)} and ${to}.`);
      chosen.set(slot, to);
    }
  }
  return chosen;
}

export interface LayoutRequest extends Membership {
  cluster: Cluster;
  table: SlotTable;
  request: PlanRequest;
  chosen: Map<number, string>;
  load: PlanningLoad;
  justBalanced: number[];
}

/**
 * Works out the layout that a request leads to. Replacements apply first, then the strategy, then slots moved by hand.
 */
export async function targetLayout({
  cluster,
  table,
  request,
  members,
  successors,
  chosen,
  load,
  justBalanced,
}: LayoutRequest): Promise<Layout> {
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
    byHand && coversMembershipChange(withChosen(current), before, after)
      ? { strategy: cluster.strategy, table: current }
      : await tableFor({
          keyMapping: cluster.keyMapping,
          strategy: cluster.strategy,
          current,
          before,
          after,
          request: { strategy: request.strategy, balanceBy: request.balanceBy },
          load,
          justBalanced,
        });
  return layoutWith(cluster, members, { strategy, table: withChosen(placed) });
}

/** Whether the table is balanced by the slots' measured load, which takes long to work out even for a few nodes. */
export function balancesByLoad(request: TableInput['request'], present: ClusterStrategy): boolean {
  const strategy: ClusterStrategy = request.strategy ?? present;
  return Boolean(request.balanceBy ?? strategy.balanceBy ?? strategy.type === 'range');
}

async function tableFor(input: TableInput): Promise<TableResult> {
  const { request, before, after } = input;
  const strategy = request.strategy ?? input.strategy;
  const inline = !balancesByLoad(request, input.strategy) && isQuick(strategy, before) && isQuick(strategy, after);
  return runPlacement('nextTable', input, { inline });
}

/**
 * Whether the slots moved by hand give every new node some and leave none on a removed node, so no strategy is needed.
 */
function coversMembershipChange(table: SlotTable, before: PlacementNode[], after: PlacementNode[]): boolean {
  const owners = new Set(table);
  const [was, will] = [before, after].map((nodes) => new Map(nodes.map(({ id, weight }) => [id, weight])));
  return [...before, ...after].every(({ id }) => {
    if (was!.get(id) === will!.get(id)) return true;
    return will!.get(id) ? !was!.has(id) && owners.has(id) : !owners.has(id);
  });
}

export function layoutWith(cluster: Cluster, members: readonly MemberNode[], { strategy, table }: TableResult): Layout {
  return {
    strategy: restated(strategy, cluster.keyMapping, table),
    nodes: placeNodes(members, table),
  };
}
