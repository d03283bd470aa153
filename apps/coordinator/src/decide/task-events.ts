// A task that works on keys changes no record itself. It reports what it has done, and these functions say what follows.
import { parseSlots, type SlotMove } from '@slotwise/placement';
import type { Migration, MigrationReport } from '@slotwise/protocol';
import type { Change } from '../model/change.ts';
import { withNode } from '../model/cluster.ts';
import type { Cluster, StoredMigration, StoredPlan } from '../model/records.ts';
import { type PersistedTargets, withHandoversJudged } from './clean-up.ts';
import { keptAfter, recordSettlement, type Settlement } from './held-keys.ts';
import { formerSlotOf, withCopiesBegun, withMovedKeysGone } from './leftovers.ts';
import { type DeletionReason, purgeEvent } from './stray-deletion.ts';

export interface Purge {
  count: number;
  reason: DeletionReason;
}

export type SweepEvent =
  | ({ type: 'purged'; node: string } & Purge)
  /** `reason` says why keys are newly held, where more is known than that nothing allows their deletion. */
  | { type: 'swept'; settlement: Settlement; runId: string; reason?: string };

export type MigrationEvent =
  | SweepEvent
  | { type: 'checked' }
  | { type: 'copies-begun'; moves: (SlotMove & { sourceIdentity: string })[] }
  /** The targets of all handovers have been asked to persist their copies, together with the map of `version`. */
  | { type: 'persisted'; targets: PersistedTargets; version: number }
  /** A source's clean-up has ended. After a `failure` it is left to a sweep, and with a `doubt` its keys are held. */
  | { type: 'cleaned-up'; node: string; version: number; failure?: string; doubt?: string; purge?: Purge }
  | { type: 'copies-left'; node: string }
  | { type: 'leaving-nodes-inspected'; inUse: MigrationReport['notSafeToSwitchOff'] };

/** A change to a migration, to its cluster or to both, which are stored together. */
export interface MigrationChange extends Partial<Omit<Change, 'migration'>> {
  view?: Partial<Migration>;
  record?: Partial<Omit<StoredMigration, 'report'>>;
  report?: Partial<MigrationReport>;
}

export const afterSweepEvent = (cluster: Cluster, event: SweepEvent): Change | undefined =>
  event.type === 'purged'
    ? { cluster, audit: purgeEvent(event.node, event.count, event.reason) }
    : recordSettlement(event.settlement, event.runId, event.reason)(cluster);

const slotsOf = (moves: { slots: string }[]) => new Set(moves.flatMap(({ slots }) => parseSlots(slots)));

/** `remaining` gives the moves whose slots have yet to be handed over. */
export function afterMigrationEvent(
  cluster: Cluster,
  plan: StoredPlan,
  { handovers, report }: StoredMigration,
  remaining: () => SlotMove[],
  event: MigrationEvent,
): MigrationChange | undefined {
  switch (event.type) {
    case 'checked':
      return { record: { checked: true } };
    case 'copies-begun':
      return { cluster: withCopiesBegun(cluster, event.moves) };
    case 'persisted':
      return { cluster: withHandoversJudged(cluster, handovers, event.targets, event.version, formerSlotOf(plan)) };
    case 'purged':
      return afterSweepEvent(cluster, event);
    case 'swept': {
      const { node } = event.settlement;
      const change = afterSweepEvent(cluster, event);
      if (!change) return undefined;
      const incoming = new Set(remaining().flatMap(({ to, slots }) => (to === node ? slots : [])));
      return { ...change, report: { kept: keptAfter(report.kept, change.cluster, node, incoming) } };
    }
    case 'cleaned-up': {
      const { node, version, failure, doubt, purge } = event;
      const reason = failure ?? doubt;
      return {
        cluster: failure ? withNode(cluster, node, { needsSweep: true }) : withMovedKeysGone(cluster, node, version),
        audit: purge && purgeEvent(node, purge.count, purge.reason),
        record: { handovers: handovers.filter(({ from }) => from !== node) },
        report: {
          kept: keptAfter(report.kept, cluster, node, slotsOf(handovers.filter(({ from }) => from === node))),
          ...(reason && { notCleanedUp: [...(report.notCleanedUp ?? []), { node, reason }] }),
        },
      };
    }
    case 'copies-left':
      return { cluster: withNode(cluster, event.node, { needsSweep: true }) };
    case 'leaving-nodes-inspected':
      return { report: { notSafeToSwitchOff: event.inUse } };
  }
}
