import type { Page, PageQuery, Token } from '@slotwise/protocol';
import type { Database } from './database.ts';

const SESSIONS_KEPT_PER_TOKEN = 100;

export interface StoredToken {
  token: Token;
  hash: string;
}

/** Tokens and console sessions. Deleting a cluster deletes its client tokens. */
export class AccessStore {
  constructor(private readonly db: Database) {}

  addToken({ token, hash }: StoredToken, clusterId: string | undefined): void {
    this.db.run('INSERT INTO tokens VALUES (NULL, ?, ?, ?, ?)', token.id, hash, clusterId, JSON.stringify(token));
  }

  token(by: 'id' | 'hash', value: string): StoredToken | undefined {
    const [row] = this.db.all<{ hash: string; doc: string }>(`SELECT hash, doc FROM tokens WHERE ${by} = ?`, value);
    return row && { token: JSON.parse(row.doc) as Token, hash: row.hash };
  }

  tokens(query: PageQuery): Page<Token> {
    const { items, next } = this.db.page<{ doc: string }>('SELECT seq, doc FROM tokens', [], query);
    return { items: items.map(({ doc }) => JSON.parse(doc) as Token), next };
  }

  /** Its id is kept for good, so that no backup brings it back. */
  revokeToken(id: string): void {
    this.db.transaction(() => {
      this.db.run('INSERT OR IGNORE INTO revoked_tokens VALUES (?)', id);
      this.db.run('DELETE FROM sessions WHERE token_id = ?', id);
      this.db.run('DELETE FROM tokens WHERE id = ?', id);
    });
  }

  addSession(hash: string, tokenId: string, expiresAt: number): void {
    this.db.transaction(() => {
      this.db.run('INSERT INTO sessions VALUES (?, ?, ?)', hash, tokenId, expiresAt);
      this.db.run(
        `DELETE FROM sessions WHERE expires_at < ? OR hash IN
           (SELECT hash FROM sessions WHERE token_id = ? ORDER BY expires_at DESC LIMIT -1 OFFSET ?)`,
        Date.now(),
        tokenId,
        SESSIONS_KEPT_PER_TOKEN,
      );
    });
  }

  sessionExpiry(hash: string): number | undefined {
    return this.db.all<{ at: number }>('SELECT expires_at AS at FROM sessions WHERE hash = ?', hash)[0]?.at;
  }

  deleteSession(hash: string): void {
    this.db.run('DELETE FROM sessions WHERE hash = ?', hash);
  }
}
