import { type PlanRequest, SlotwiseError, tableOf } from '@slotwise/protocol';
import type { Published } from '../../model/published.ts';
import type { HistoryStore } from '../../model/store.ts';

/**
 * Gives the request itself, or for `replan` that of the earlier plan. Throws if slots have moved since its
 * `baseVersion`.
 */
export async function resolveRequest(
  history: HistoryStore,
  published: Published,
  asked: PlanRequest,
): Promise<PlanRequest> {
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

/** A request that refers to an earlier plan or migration may ask for nothing else. */
export function assertOnlyField(request: PlanRequest, field: keyof PlanRequest, object: string): void {
  const others = Object.keys(request).filter((other) => other !== field);
  if (others.length === 0) return;
  throw new SlotwiseError('invalid-request', `A plan to ${field} ${object} takes no ${others.join(' or ')}.`);
}

async function earlierRequest(history: HistoryStore, { cluster }: Published, asked: PlanRequest) {
  assertOnlyField(asked, 'replan', 'another');
  const { request } = await history.plan(cluster, asked.replan!.trim());
  if (!request) throw new SlotwiseError('plan-stale', 'That plan is too old to be planned again. Make a new one.');
  return request;
}
