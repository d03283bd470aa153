import { hasEnded, type Migration } from '@slotwise/protocol';
import type { Logger } from 'pino';
import type { AuditStore } from '../../model/store.ts';

/** Gives a listener for migration progress that writes each migration's end to the audit log. */
export function auditMigrationEnds(audit: AuditStore, log: Logger): (migration: Migration) => void {
  const lastEnded = new Map<string, string>();
  return (migration) => {
    const { id, cluster, state, slotsMoved, slotsTotal, reason = '' } = migration;
    if (!hasEnded(migration) || lastEnded.get(cluster) === id) return;
    lastEnded.set(cluster, id);
    const detail = `Migration ${id} ${state}, with ${slotsMoved} of ${slotsTotal} slots moved. ${reason}`.trim();
    audit
      .record({ actor: 'coordinator', action: 'endMigration', cluster, detail })
      .catch((err: unknown) => log.error({ err }, 'An audit entry was not stored'));
  };
}
