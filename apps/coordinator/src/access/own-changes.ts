import { hasEnded } from '@slotwise/protocol';
import type { Migrations } from '../migrate/migrations.ts';
import type { Core } from '../publish/core.ts';
import type { AuditStore } from '../store/audit-store.ts';

/** Audits what no request does: each map that the coordinator publishes, and how each migration ends. */
export function auditOwnChanges({ publisher, log }: Core, migrations: Migrations, audit: AuditStore): void {
  const record = (action: string, cluster: string, detail: string) =>
    // Once the event has reached the watchers, so that they wait for no second write to disk.
    queueMicrotask(() => {
      try {
        audit.record({ actor: 'coordinator', action, cluster, detail });
      } catch (err) {
        log.error({ err }, 'An audit entry was not stored');
      }
    });

  const frozenBefore = new Map(publisher.clusters().map(({ name, frozen }) => [name, frozen]));
  publisher.on('map', ({ cluster: { name, version, frozen } }, reason) => {
    // A migration's freezes and commits come by the hundred. Its end stands for them, and the map history has each.
    const isCutOver = frozen !== (frozenBefore.get(name) ?? '');
    frozenBefore.set(name, frozen);
    if (!isCutOver && version > 1) record('publishMap', name, `Map ${version}: ${reason}`);
  });

  const lastEnded = new Map<string, string>();
  migrations.on('progress', (migration) => {
    const { id, cluster, state, slotsMoved, slotsTotal, reason = '' } = migration;
    if (!hasEnded(migration) || lastEnded.get(cluster) === id) return;
    lastEnded.set(cluster, id);
    record(
      'endMigration',
      cluster,
      `Migration ${id} ${state}, with ${slotsMoved} of ${slotsTotal} slots moved. ${reason}`.trim(),
    );
  });
}
