import {
  changesNothing,
  counted,
  type Migration,
  type NodeInput,
  SlotwiseError,
  type StartMigration,
} from '@slotwise/protocol';
import { shownAddress } from '../model/address.ts';
import { type Change, COORDINATOR_ACTOR, type Transition } from '../model/change.ts';
import { assertUpToDate } from '../model/cluster.ts';
import { layoutOf, sameLayout } from '../model/layout.ts';
import { inProgress } from '../model/migration-states.ts';
import type { Cluster, ClusterNode, StoredMigration, StoredPlan } from '../model/records.ts';
import { DEFAULT_MAX_FREEZE_MS } from './freezes.ts';
import { whyNoRemap } from './remap.ts';

export function assertWindowAhead(window: StartMigration['window'], now: number): void {
  if (!window?.until || Date.parse(window.until) > Math.max(Date.parse(window.from), now)) return;
  throw new SlotwiseError('invalid-request', 'The time window must end after it begins, and in the future.');
}

/** How resuming changes a migration. It is queued while its window, the new one or else its own, is yet to open. */
export function resumed(
  migration: Migration,
  window: Migration['window'],
  now: number,
): Partial<Migration> | undefined {
  const { id, state, startedAt } = migration;
  assertWindowAhead(window, now);
  if (window && state === 'running') {
    throw new SlotwiseError('illegal-transition', `Migration ${id} is running. Pause it before giving it a window.`);
  }
  if (state !== 'paused' && !(window && state === 'queued')) return undefined;
  window ??= migration.window;
  const mustWait = window !== undefined && Date.parse(window.from) > now;
  return { state: startedAt && !mustWait ? 'running' : 'queued', window };
}

export const isStale = (cluster: Cluster, plan: StoredPlan): boolean =>
  !sameLayout(plan.from, layoutOf(cluster)) || plan.view.baseVersion < (cluster.groupsVersion ?? 0);

/** A node that joins takes the place of the spare with its id, so it must be that spare's server. */
export function assertSparesKept({ spares }: Cluster, nodes: readonly NodeInput[]): void {
  for (const spare of spares) {
    const namesake = nodes.find(({ id }) => id === spare.id);
    if (!namesake || shownAddress(namesake) === shownAddress(spare)) continue;
    throw new SlotwiseError(
      'invalid-request',
      `${spare.id} is the name of the spare at ${shownAddress(spare)}. Give the new node another name, or forget the spare first.`,
    );
  }
}

export function assertStartable(cluster: Cluster, plan: StoredPlan, active: Migration | undefined): void {
  assertUpToDate(cluster);
  if (active) throw inProgress(active);
  if (isStale(cluster, plan)) {
    throw new SlotwiseError('plan-stale', 'The cluster has changed since this plan was made. Make a new one.');
  }
  assertSparesKept(cluster, plan.to.nodes);
  if (changesNothing(plan.view)) throw new SlotwiseError('plan-not-startable', 'This plan changes nothing.');
  const failed = plan.view.checks.filter(({ verdict }) => verdict === 'fail').map(({ message }) => message);
  if (failed.length > 0)
    throw new SlotwiseError('plan-not-startable', `This plan is bound to fail. ${failed.join(' ')}`);
  const obstacle = plan.view.keyMapping && whyNoRemap(cluster);
  if (obstacle) throw new SlotwiseError('plan-not-startable', obstacle);
}

/** An operator's request is audited as such. The coordinator itself starts a migration only to give lent slots back. */
export function failbackEvent({ id, startedBy, slotsTotal }: Migration, plan: StoredPlan): Change['audit'] {
  if (startedBy !== COORDINATOR_ACTOR) return undefined;
  const detail = `Migration ${id} gives node ${plan.view.moves[0]!.to} its ${counted(slotsTotal, 'slot')} back.`;
  return { action: 'startMigration', detail };
}

export const joinNodes =
  (nodes: ClusterNode[]): Transition =>
  (cluster) => {
    const ids = nodes.map(({ id }) => id);
    return {
      reason: `Joining: ${ids.join(', ')}`,
      cluster: {
        ...cluster,
        nodes: [...cluster.nodes, ...nodes],
        spares: cluster.spares.filter(({ id }) => !ids.includes(id)),
        nextOrdinal: Math.max(cluster.nextOrdinal, ...nodes.map(({ ordinal }) => ordinal + 1)),
      },
    };
  };

export function newMigration(
  clusterId: string,
  { view: plan }: StoredPlan,
  request: StartMigration,
  { id, actor, now }: { id: string; actor: string; now: number },
): StoredMigration {
  return {
    clusterId,
    handovers: [],
    view: {
      ...request,
      id,
      cluster: plan.cluster,
      summary: plan.summary,
      state: 'queued',
      phase: 'check',
      startedBy: actor,
      createdAt: new Date(now).toISOString(),
      verify: request.verify ?? 'sample',
      maxFreezeMs: request.maxFreezeMs ?? DEFAULT_MAX_FREEZE_MS,
      keyMapping: plan.keyMapping && { changes: plan.keyMapping.changes },
      slotsTotal: plan.slotsMoved,
      slotsMoved: 0,
      keysCopied: 0,
      bytesCopied: 0,
      progress: 0,
      bytesPerSecond: 0,
      sources: [],
    },
    report: {
      planned: { slots: plan.slotsMoved, keys: plan.keysMoved, bytes: plan.bytesMoved, seconds: plan.estimatedSeconds },
      actual: { slots: 0, keys: 0, bytes: 0, seconds: 0 },
      freezes: 0,
      longestFreezeMs: 0,
      verified: { keysRead: 0, keysStored: 0, valuesCompared: 0 },
      kept: [],
      safeToSwitchOff: [],
    },
  };
}
