import { closeSync, mkdirSync, openSync } from 'node:fs';
import { join } from 'node:path';
import { SlotwiseError } from '@slotwise/protocol';
import Sqlite from 'better-sqlite3';
import { sql, type SqliteDatabase, SqliteDialect } from 'kysely';
import { LRUCache } from 'lru-cache';
import { DiskReserve } from './disk-reserve.ts';
import { DamagedDocumentError, type Driver, queriesOn } from './driver.ts';

const DATABASE_FILE = 'slotwise.db';
const RESERVE_FILE = 'slotwise.reserve';
const STATEMENTS_KEPT = 200;
const SETTINGS = ['locking_mode = EXCLUSIVE', 'journal_mode = WAL', 'synchronous = FULL', 'foreign_keys = ON'];

const DISK_FAILURE = /FULL|IOERR/;
const DISK_ADVICE = 'its disk is full or failing, so this change was not made. Free some space, and try again';
const EXPLANATIONS: [RegExp, string][] = [
  [/BUSY/, 'another coordinator has it open'],
  [DISK_FAILURE, DISK_ADVICE],
  [
    /CORRUPT|NOTADB/,
    'it is damaged. Stop the coordinator, move its data folder aside, start it again and run slotwise restore',
  ],
];

function codeOf(error: unknown): string | undefined {
  if (error instanceof DamagedDocumentError) return 'SQLITE_CORRUPT';
  return error instanceof Sqlite.SqliteError ? error.code : undefined;
}

/** Preparing a statement costs more than running it. A pragma takes effect as it is prepared, so it is not kept. */
function reusingStatements(sqlite: Sqlite.Database): SqliteDatabase {
  const prepare = (text: string) => sqlite.prepare(text);
  const statements = new LRUCache<string, Sqlite.Statement>({ max: STATEMENTS_KEPT, memoMethod: prepare });
  return {
    prepare: (text) => (/^pragma/i.test(text) ? prepare(text) : statements.memo(text)),
    close: () => sqlite.close(),
  };
}

/** A driver for any SQLite database, even one in memory. */
export const sqliteDriver = (sqlite: Sqlite.Database, label: string): Driver => ({
  label,
  queries: queriesOn(new SqliteDialect({ database: reusingStatements(sqlite) })),
  keywords: { integer: 'INTEGER', serial: 'INTEGER PRIMARY KEY AUTOINCREMENT', bytes: 'BLOB', strict: 'STRICT' },
  begin: { write: 'BEGIN IMMEDIATE', read: 'BEGIN' },
  lockSchemaVersion: async (tx) =>
    (await sql<{ userVersion: number }>`PRAGMA user_version`.execute(tx)).rows[0]!.userVersion,
  setSchemaVersion: (tx, version) => sql`PRAGMA user_version = ${sql.lit(version)}`.execute(tx),
  explain(cause) {
    const code = codeOf(cause);
    if (!code) return cause;
    const reason = EXPLANATIONS.find(([pattern]) => pattern.test(code))?.[1] ?? (cause as Error).message;
    return new SlotwiseError('storage-failed', `Cannot use ${label}: ${reason}.`, { cause });
  },
  withDiskSpace: (transaction) => transaction(),
  isFull: () => false,
  close: () => Promise.resolve(void sqlite.close()),
});

/** The file in a data folder, held under an exclusive lock for as long as it is open. */
export function openSqlite(dir: string): Driver {
  const file = join(dir, DATABASE_FILE);
  mkdirSync(dir, { recursive: true, mode: 0o700 });
  // It holds node credentials, and SQLite gives its side files the same mode.
  closeSync(openSync(file, 'a', 0o600));
  const sqlite = new Sqlite(file, { timeout: 0 });
  const driver = sqliteDriver(sqlite, file);
  try {
    for (const setting of SETTINGS) sqlite.pragma(setting);
    const verdict = sqlite.pragma('quick_check(1)', { simple: true }) as string;
    if (verdict !== 'ok') throw new Sqlite.SqliteError(verdict, 'SQLITE_CORRUPT');
    return withReserve(driver, new DiskReserve(join(dir, RESERVE_FILE)));
  } catch (error) {
    sqlite.close();
    throw driver.explain(error, false);
  }
}

/** Once the disk is full, only transactions that may use the reserve are tried, so that no other takes its space. */
function withReserve(driver: Driver, reserve: DiskReserve): Driver {
  let wasFull = !reserve.refill();
  const isFull = () => (wasFull &&= !reserve.refill());
  return {
    ...driver,
    isFull,
    async withDiskSpace(transaction, mayUseReserve) {
      let cause: unknown;
      try {
        if (!isFull()) return await transaction();
      } catch (error) {
        cause = (error as Error).cause;
        if (!DISK_FAILURE.test(codeOf(cause) ?? '')) throw error;
        wasFull = true;
      }
      if (await mayUseReserve()) return reserve.lend(transaction);
      throw new SlotwiseError('storage-failed', `Cannot use ${driver.label}: ${DISK_ADVICE}.`, { cause });
    },
    close: () => (reserve.close(), driver.close()),
  };
}
