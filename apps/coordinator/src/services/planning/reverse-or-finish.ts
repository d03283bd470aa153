import { isDeepStrictEqual } from 'node:util';
import type { KeyMapping, SlotTable } from '@slotwise/placement';
import { hasEnded, type PlanRequest, SlotwiseError, tableOf } from '@slotwise/protocol';
import { isSameMapping } from '../../decide/routing.ts';
import { layoutOf } from '../../model/layout.ts';
import type { HistoryStore } from '../../model/store.ts';
import type { Cluster, Layout, Remap } from '../../model/records.ts';
import { assertOnlyField } from './resolve-request.ts';
import { layoutWith } from './target-layout.ts';

export interface DerivedLayout {
  to: Layout;
  keyMapping?: KeyMapping;
  summary: string;
}

/** The layout that undoes a past migration, or that completes one which stopped short. */
export async function reverseOrFinish(
  history: HistoryStore,
  cluster: Cluster,
  table: SlotTable,
  request: PlanRequest,
): Promise<DerivedLayout> {
  const verb = request.reverse === undefined ? 'finish' : 'reverse';
  assertOnlyField(request, verb, 'a migration');
  const { view } = await history.migration(cluster, request[verb]!.trim());
  if (!hasEnded(view)) {
    throw new SlotwiseError('migration-in-progress', `Migration ${view.id} is ${view.state}. Abort it, or let it end.`);
  }
  if (verb === 'finish' && view.state === 'completed') {
    throw new SlotwiseError('invalid-request', `Migration ${view.id} completed, so nothing is left to finish.`);
  }
  const { view: plan, from, to } = await history.plan(cluster, view.planId);
  const summary =
    verb === 'finish' ? `Finish: ${view.summary.replace(/^(Finish: )+/, '')}` : `Reverse: ${view.summary}`;
  if (plan.keyMapping) {
    const keyMapping = mappingAtEnd(cluster, plan.keyMapping, verb === 'finish' ? 'after' : 'before');
    return { to: layoutOf(cluster), keyMapping, summary };
  }
  const [start, goal] = verb === 'finish' ? [from, to] : [to, from];
  return { to: applyDifference(cluster, table, start, goal), summary };
}

/** The mapping at one end of an earlier plan. Throws if the cluster is at neither end, since later changes would be undone. */
export function mappingAtEnd({ keyMapping }: Cluster, remap: Remap, end: 'before' | 'after'): KeyMapping {
  if (isSameMapping(keyMapping, remap.before) || isSameMapping(keyMapping, remap.after)) return remap[end];
  throw new SlotwiseError('plan-stale', 'The key mapping has since changed in other ways. Plan the change afresh.');
}

/** Applies the difference between two layouts to the present one, and leaves whatever else has changed since. */
function applyDifference(cluster: Cluster, current: SlotTable, start: Layout, goal: Layout): Layout {
  const [was, will] = [start, goal].map(({ nodes }) => new Map(nodes.map((node) => [node.id, node])));
  const present = new Map(layoutOf(cluster).nodes.map((node) => [node.id, node]));
  const returning = goal.nodes.filter(({ id }) => !present.has(id) && !was!.has(id));
  const members = [...present.values(), ...returning]
    .filter(({ id }) => will!.has(id) || !was!.has(id))
    .map((node) => {
      const weight = will!.get(node.id)?.weight;
      return weight === undefined || weight === was!.get(node.id)?.weight ? node : { ...node, weight };
    });

  const ids = new Set(members.map(({ id }) => id));
  const [source, target] = [tableOf(start), tableOf(goal)];
  const table = current.map((owner, slot) => {
    const concerned = source[slot] !== target[slot];
    const next = concerned ? target[slot]! : owner;
    if (ids.has(next) && (next === owner || owner === source[slot])) return next;
    throw new SlotwiseError(
      'plan-stale',
      `Slot ${slot} has since moved to ${owner}. Reverse the later migrations first, or plan the change afresh.`,
    );
  });
  const strategy = isDeepStrictEqual(start.strategy, goal.strategy) ? cluster.strategy : goal.strategy;
  return layoutWith(cluster, members, { strategy, table });
}
