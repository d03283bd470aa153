// The tests that run against both SQLite and PostgreSQL import these.
export { NotLeaderError } from './model/lease.ts';
export { RevisionConflictError, UnknownOutcomeError } from './model/store.ts';
export { Access } from './services/access/access.ts';
export { openPostgres } from './store/postgres.ts';
export { openStore } from './store/sql-store.ts';
export { openSqlite } from './store/sqlite.ts';
export { decodeArchive, encodeArchive } from './store/archive.ts';
export { readContents } from './services/backup/contents.ts';
