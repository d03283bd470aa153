import type { IdempotencyStore, StoredIdempotencyKey } from '../model/store.ts';
import type { Database } from './database.ts';

const KEPT_MS = 24 * 3600_000;
const KEYS_KEPT = 10_000;

export function putIdempotencyKey(db: Database, { id, encrypted }: StoredIdempotencyKey): void {
  db.run('DELETE FROM replays WHERE expires_at <= ?', Date.now());
  db.run('INSERT OR REPLACE INTO replays VALUES (NULL, ?, ?, ?)', id, Date.now() + KEPT_MS, encrypted);
  db.run('DELETE FROM replays WHERE seq <= last_insert_rowid() - ?', KEYS_KEPT);
}

export const idempotencyStore = (db: Database): IdempotencyStore => ({
  get: (id) =>
    db.read(() => {
      const sql = 'SELECT sealed FROM replays WHERE id = ? AND expires_at > ?';
      return db.all<{ sealed: Buffer }>(sql, id, Date.now())[0]?.sealed;
    }),
  put: (key) => db.write(() => putIdempotencyKey(db, key)),
  delete: (id) => db.write(() => void db.run('DELETE FROM replays WHERE id = ?', id)),
});
