import type { AuditEntry } from '@slotwise/protocol';
import type { AuditEvent, AuditStore } from '../model/store.ts';
import type { Database } from './database.ts';
import { putIdempotencyKey } from './idempotency-store.ts';

export const AUDIT_ENTRIES_KEPT = 100_000;
const DETAIL_KEPT = 2000;

const shorten = (detail: string) => (detail.length > DETAIL_KEPT ? `${detail.slice(0, DETAIL_KEPT)}…` : detail);

export function addAuditEntry(db: Database, event: AuditEvent): void {
  const { at = new Date().toISOString(), actor, action, cluster, detail } = event;
  db.run('INSERT INTO audit VALUES (NULL, ?, ?, ?, ?, ?)', at, actor, action, cluster, shorten(detail));
  db.run('DELETE FROM audit WHERE seq <= last_insert_rowid() - ?', AUDIT_ENTRIES_KEPT);
}

export const auditStore = (db: Database): AuditStore => ({
  record: (event) => db.write(() => addAuditEntry(db, event)),

  replaceDetail: ({ at, actor, action, detail }, newDetail) =>
    db.write(() => {
      // The entry is found by its content, because a restore may have renumbered it.
      const sql = `UPDATE audit SET detail = ? WHERE seq =
        (SELECT seq FROM audit WHERE (at, actor, action, detail) = (?, ?, ?, ?) ORDER BY seq DESC LIMIT 1)`;
      return db.run(sql, shorten(newDetail), at, actor, action, shorten(detail)) > 0;
    }),

  entries: ({ cluster, ...query }) =>
    db.read(() => {
      const sql = `SELECT seq AS id, * FROM audit ${cluster ? 'WHERE cluster = ?' : ''}`;
      const { items, next } = db.page<AuditEntry>(sql, cluster ? [cluster] : [], query);
      return { items: items.map((entry) => ({ ...entry, cluster: entry.cluster ?? undefined })), next };
    }),

  withAuditEntry: (record, work) =>
    db.withFirstTransaction(() => {
      const { audit, idempotencyKey } = record();
      if (audit) addAuditEntry(db, audit);
      if (idempotencyKey) putIdempotencyKey(db, idempotencyKey);
    }, work),
});
