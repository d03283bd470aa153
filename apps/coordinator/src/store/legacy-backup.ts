import Sqlite from 'better-sqlite3';
import type { BackupRecords } from '../model/backup-records.ts';
import { Database } from './database.ts';
import { exportRecords } from './export.ts';
import { sqliteDriver } from './sqlite.ts';

/** Reads a backup made by release 0.1.0, which is a copy of its SQLite file. */
export async function* readLegacyBackup(image: Buffer): BackupRecords {
  // These two bytes of the header ask for a write-ahead log, which a database in memory cannot have.
  const sqlite = new Sqlite(image.fill(1, 18, 20));
  try {
    // SQLite's own errors are left unexplained, since the advice for a damaged data folder does not fit a backup.
    yield* exportRecords(await Database.open({ ...sqliteDriver(sqlite, 'The backup'), explain: (error) => error }));
  } finally {
    sqlite.close();
  }
}
