import type { AuditEntry, Page, PageQuery } from '@slotwise/protocol';
import type { Database } from './database.ts';

const ENTRIES_KEPT = 100_000;
const DETAIL_KEPT = 2000;

export type NewEntry = Omit<AuditEntry, 'id' | 'at'>;

const cut = (detail: string) => (detail.length > DETAIL_KEPT ? `${detail.slice(0, DETAIL_KEPT)}…` : detail);

export class AuditStore {
  constructor(private readonly db: Database) {}

  /** `detail` must hold no secret. What the coordinator does unasked has the actor `coordinator`. */
  record({ actor, action, cluster, detail }: NewEntry, at = new Date().toISOString()): void {
    this.db.transaction(() => {
      this.db.run('INSERT INTO audit VALUES (NULL, ?, ?, ?, ?, ?)', at, actor, action, cluster, cut(detail));
      this.db.run('DELETE FROM audit WHERE seq <= last_insert_rowid() - ?', ENTRIES_KEPT);
    });
  }

  /** Gives another detail to the entry made `at` that time, if it was stored. A restore may have renumbered it since. */
  reword({ actor, action, detail }: NewEntry, at: string, newDetail: string): boolean {
    const sql = `UPDATE audit SET detail = ? WHERE seq =
      (SELECT seq FROM audit WHERE (at, actor, action, detail) = (?, ?, ?, ?) ORDER BY seq DESC LIMIT 1)`;
    return this.db.run(sql, cut(newDetail), at, actor, action, cut(detail)) > 0;
  }

  entries({ cluster, ...query }: PageQuery & { cluster?: string }): Page<AuditEntry> {
    const sql = `SELECT seq AS id, * FROM audit ${cluster ? 'WHERE cluster = ?' : ''}`;
    const { items, next } = this.db.page<AuditEntry>(sql, cluster ? [cluster] : [], query);
    return { items: items.map((entry) => ({ ...entry, cluster: entry.cluster ?? undefined })), next };
  }
}
