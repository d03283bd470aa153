import type { Database } from './database.ts';

const KEPT_MS = 24 * 3600_000;
const ANSWERS_KEPT = 10_000;

/** The answers to changes that carried an idempotency key. */
export class ReplayStore {
  constructor(private readonly db: Database) {}

  get(id: string): Buffer | undefined {
    const sql = 'SELECT sealed FROM replays WHERE id = ? AND expires_at > ?';
    return this.db.all<{ sealed: Buffer }>(sql, id, Date.now())[0]?.sealed;
  }

  delete(id: string): void {
    this.db.run('DELETE FROM replays WHERE id = ?', id);
  }

  put(id: string, sealed: Buffer): void {
    this.db.transaction(() => {
      this.db.run('DELETE FROM replays WHERE expires_at <= ?', Date.now());
      this.db.run('INSERT OR REPLACE INTO replays VALUES (NULL, ?, ?, ?)', id, Date.now() + KEPT_MS, sealed);
      this.db.run('DELETE FROM replays WHERE seq <= last_insert_rowid() - ?', ANSWERS_KEPT);
    });
  }
}
