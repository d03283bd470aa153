import { hasEnded } from '@slotwise/protocol';
import type { Logger } from 'pino';
import type { Migrations } from '../../movers/migrations.ts';
import type { AuditStore } from '../../store/audit-store.ts';

/** Audits how each migration ends, which no request tells. Its many maps are in the map history. */
export function auditMigrationEnds(migrations: Migrations, audit: AuditStore, log: Logger): void {
  const lastEnded = new Map<string, string>();
  migrations.on('progress', (migration) => {
    const { id, cluster, state, slotsMoved, slotsTotal, reason = '' } = migration;
    if (!hasEnded(migration) || lastEnded.get(cluster) === id) return;
    lastEnded.set(cluster, id);
    const detail = `Migration ${id} ${state}, with ${slotsMoved} of ${slotsTotal} slots moved. ${reason}`.trim();
    try {
      audit.record({ actor: 'coordinator', action: 'endMigration', cluster, detail });
    } catch (err) {
      log.error({ err }, 'An audit entry was not stored');
    }
  });
}
