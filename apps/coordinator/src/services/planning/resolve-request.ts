import { type PlanRequest, SlotwiseError, tableOf } from '@slotwise/protocol';
import { isSameMapping } from '../../decide/routing.ts';
import type { Published } from '../../model/published.ts';
import type { HistoryStore } from '../../model/store.ts';

/**
 * Gives the request itself, or for `replan` that of the earlier plan. Throws if what it changes, the slots' owners or
 * the key mapping, has changed since its `baseVersion`.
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
  const base = await history.map(cluster, String(baseVersion));
  const [isSame, change] = request.keyMapping
    ? [isSameMapping(base.keyMapping, cluster.keyMapping), 'The key mapping has changed']
    : [tableOf(base).every((owner, slot) => owner === table[slot]), 'Slots have changed owner'];
  if (isSame) return request;
  throw new SlotwiseError(
    'plan-stale',
    `${change} since map version ${baseVersion}, on which this change was drafted. Draft it again, so that it does not undo that.`,
  );
}

/** A request that refers to an earlier plan or migration may ask for nothing else. */
export function assertOnlyField(request: PlanRequest, field: keyof PlanRequest, object: string): void {
  const others = Object.keys(request).filter((other) => other !== field);
  if (others.length === 0) return;
  throw new SlotwiseError('invalid-request', `A plan to ${field} ${object} takes no ${others.join(' or ')}.`);
}

/** A plan moves slots or changes the key mapping, so that one commit can make all of the latter. */
export function assertOnlyMapping({ keyMapping: _mapping, baseVersion: _version, ...others }: PlanRequest): void {
  if (Object.keys(others).length === 0) return;
  throw new SlotwiseError(
    'invalid-request',
    `A plan that changes the key mapping takes no ${Object.keys(others).join(' or ')}. Make two plans, one after the other.`,
  );
}

async function earlierRequest(history: HistoryStore, { cluster }: Published, asked: PlanRequest) {
  assertOnlyField(asked, 'replan', 'another');
  const { request } = await history.plan(cluster, asked.replan!.trim());
  if (!request) throw new SlotwiseError('plan-stale', 'That plan is too old to be planned again. Make a new one.');
  return request;
}
