import { setImmediate } from 'node:timers/promises';
import type { HistoryRecord, RecordOf } from '../model/backup-records.ts';
import type { BackupStore } from '../model/store.ts';
import { revokeToken } from './access-store.ts';
import { AUDIT_ENTRIES_KEPT } from './audit-store.ts';
import type { Database } from './database.ts';
import { exportRecords } from './export.ts';

const ROWS_PER_TRANSACTION = 1000;

export function backupStore(db: Database): BackupStore {
  /** Stores many small rows without holding up other work, and gives how many `store` added. */
  async function inBatches<T>(rows: T[], store: (row: T, index: number) => number | void): Promise<number> {
    let added = 0;
    for (let from = 0; from < rows.length; from += ROWS_PER_TRANSACTION) {
      const batch = rows.slice(from, from + ROWS_PER_TRANSACTION);
      added += await db.write(() => batch.reduce((sum, row, index) => sum + (store(row, from + index) ?? 0), 0));
      await setImmediate();
    }
    return added;
  }

  return {
    export: () => exportRecords(db.all.bind(db)),

    async importOlderHistory(records) {
      await setImmediate();
      await db.write(() => insertOlderHistory(db, records));
    },

    importRevocations: async (ids) => void (await inBatches(ids, (id) => revokeToken(db, id))),

    importTokens: (tokens) =>
      inBatches(tokens, ({ id, hash, clusterId, doc }) => {
        const sql = 'INSERT OR IGNORE INTO tokens SELECT NULL, ?, ?, ?, ? WHERE ? NOT IN revoked_tokens';
        return db.run(sql, id, hash, clusterId, doc, id);
      }),

    async importAudit(entries) {
      const older = await db.write(() => {
        const [own] = db.all<{ at: string | null; first: number; count: number }>(
          'SELECT min(at) AS at, coalesce(min(seq), 1) AS first, count(*) AS count FROM audit',
        );
        const { at: oldest, first, count } = own!;
        const wanted = entries.filter(({ at }) => oldest === null || at < oldest).slice(0, AUDIT_ENTRIES_KEPT - count);
        if (wanted.length === 0) return [];
        // The first numbers are freed for the older entries. Going through negative ones avoids any clash on the way.
        db.run('UPDATE audit SET seq = -seq');
        db.run('UPDATE audit SET seq = ? - seq', wanted.length + 1 - first);
        // The newest is stored now, so that an entry made meanwhile is numbered after all of them.
        insertAuditEntry(wanted.length, wanted[0]!);
        return wanted.slice(1);
      });
      await inBatches(older, (entry, index) => insertAuditEntry(older.length - index, entry));
    },
  };

  function insertAuditEntry(seq: number, { at, actor, action, cluster, detail }: RecordOf<'audit'>): void {
    db.run('INSERT INTO audit VALUES (?, ?, ?, ?, ?, ?)', seq, at, actor, action, cluster, detail);
  }
}

/** Stores each record as older than all that are there, unless it is there already. */
export function insertOlderHistory(db: Database, records: HistoryRecord[]): void {
  const first = (table: string) => `(SELECT coalesce(min(seq), 1) - 1 FROM ${table})`;
  for (const record of records) {
    const { clusterId, doc } = record;
    if (record.kind === 'map') {
      const { version, createdAt, reason } = record;
      db.run('INSERT OR IGNORE INTO maps VALUES (?, ?, ?, ?, ?)', clusterId, version, createdAt, reason, doc);
    } else if (record.kind === 'plan') {
      db.run(`INSERT OR IGNORE INTO plans VALUES (${first('plans')}, ?, ?, ?)`, record.id, clusterId, doc);
    } else {
      const sql = `INSERT OR IGNORE INTO migrations VALUES (${first('migrations')}, ?, ?, ?, ?, ?)`;
      db.run(sql, record.id, clusterId, record.planId, Number(record.ended), doc);
    }
  }
}
