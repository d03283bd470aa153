import Sqlite from 'better-sqlite3';
import type { BackupRecords } from '../model/backup-records.ts';
import { upgrade } from './database.ts';
import { exportRecords } from './export.ts';

/** Reads a backup made by release 0.1.0, which is a copy of its SQLite file. */
export async function* readDatabaseImage(image: Buffer): BackupRecords {
  // These two bytes of the header ask for a write-ahead log, which a database in memory cannot have.
  const sqlite = new Sqlite(image.fill(1, 18, 20));
  try {
    upgrade(sqlite, 'The backup');
    yield* exportRecords(<Row>(sql: string, ...values: unknown[]) => sqlite.prepare(sql).all(...values) as Row[]);
  } finally {
    sqlite.close();
  }
}
