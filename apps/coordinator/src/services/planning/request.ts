import { type PlanRequest, SlotwiseError, tableOf } from '@slotwise/protocol';
import type { Published } from '../../model/published.ts';
import type { HistoryStore } from '../../model/store.ts';

/** The request to plan: this one, or that of the plan which it names. Throws if it was drafted on other slot owners. */
export async function requestOf(history: HistoryStore, published: Published, asked: PlanRequest): Promise<PlanRequest> {
  const { cluster, table } = published;
  const request = asked.replan === undefined ? asked : await earlierRequest(history, published, asked);
  const { baseVersion = cluster.version } = request;
  if (baseVersion === cluster.version) return request;
  const base = tableOf(await history.map(cluster, String(baseVersion)));
  if (base.every((owner, slot) => owner === table[slot])) return request;
  throw new SlotwiseError(
    'plan-stale',
    `Slots have changed owner since map version ${baseVersion}, on which this change was drafted. Draft it again, so that it does not undo that.`,
  );
}

async function earlierRequest(history: HistoryStore, { cluster }: Published, { replan, ...rest }: PlanRequest) {
  const others = Object.keys(rest).join(' or ');
  if (others) throw new SlotwiseError('invalid-request', `A plan to replan another takes no ${others}.`);
  const { request } = await history.plan(cluster, replan!.trim());
  if (!request) throw new SlotwiseError('plan-stale', 'That plan is too old to be planned again. Make a new one.');
  return request;
}
