import type { Token } from '@slotwise/protocol';
import type { AccessStore } from '../model/store.ts';
import type { Database } from './database.ts';

const SESSIONS_KEPT_PER_TOKEN = 100;

export const accessStore = (db: Database): AccessStore => ({
  addToken: ({ token, hash }, clusterId) =>
    db.write(() => {
      db.run('INSERT INTO tokens VALUES (NULL, ?, ?, ?, ?)', token.id, hash, clusterId, JSON.stringify(token));
    }),

  token: (by, value) =>
    db.read(() => {
      const [row] = db.all<{ hash: string; doc: string }>(`SELECT hash, doc FROM tokens WHERE ${by} = ?`, value);
      return row && { token: JSON.parse(row.doc) as Token, hash: row.hash };
    }),

  tokens: (query) => db.read(() => db.documentPage('SELECT seq, doc FROM tokens', [], query)),

  revokeToken: (id) => db.write(() => revokeToken(db, id)),

  addSession: (hash, tokenId, expiresAt) =>
    db.write(() => {
      db.run('INSERT INTO sessions VALUES (?, ?, ?)', hash, tokenId, expiresAt);
      db.run(
        `DELETE FROM sessions WHERE expires_at < ? OR hash IN
           (SELECT hash FROM sessions WHERE token_id = ? ORDER BY expires_at DESC LIMIT -1 OFFSET ?)`,
        Date.now(),
        tokenId,
        SESSIONS_KEPT_PER_TOKEN,
      );
    }),

  sessionExpiry: (hash) =>
    db.read(() => db.all<{ at: number }>('SELECT expires_at AS at FROM sessions WHERE hash = ?', hash)[0]?.at),

  deleteSession: (hash) => db.write(() => void db.run('DELETE FROM sessions WHERE hash = ?', hash)),
});

export function revokeToken(db: Database, id: string): void {
  db.run('INSERT OR IGNORE INTO revoked_tokens VALUES (?)', id);
  db.run('DELETE FROM sessions WHERE token_id = ?', id);
  db.run('DELETE FROM tokens WHERE id = ?', id);
}
