import type { AuditEntry, Page, PageQuery } from '@slotwise/protocol';
import type { Database } from './database.ts';

const ENTRIES_KEPT = 100_000;
const DETAIL_KEPT = 2000;

export class AuditStore {
  constructor(private readonly db: Database) {}

  /** `detail` must hold no secret. What the coordinator does unasked has the actor `coordinator`. */
  record({ actor, action, cluster, detail }: Omit<AuditEntry, 'id' | 'at'>): void {
    const text = detail.length > DETAIL_KEPT ? `${detail.slice(0, DETAIL_KEPT)}…` : detail;
    const at = new Date().toISOString();
    this.db.transaction(() => {
      this.db.run('INSERT INTO audit VALUES (NULL, ?, ?, ?, ?, ?)', at, actor, action, cluster, text);
      this.db.run('DELETE FROM audit WHERE seq <= last_insert_rowid() - ?', ENTRIES_KEPT);
    });
  }

  entries({ cluster, ...query }: PageQuery & { cluster?: string }): Page<AuditEntry> {
    const sql = `SELECT seq AS id, * FROM audit ${cluster ? 'WHERE cluster = ?' : ''}`;
    const { items, next } = this.db.page<AuditEntry>(sql, cluster ? [cluster] : [], query);
    return { items: items.map((entry) => ({ ...entry, cluster: entry.cluster ?? undefined })), next };
  }
}
