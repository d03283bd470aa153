import { randomBytes } from 'node:crypto';
import { SlotwiseError } from '@slotwise/protocol';
import { sql } from 'kysely';
import { type Driver, type SqlKeywords, transact } from './driver.ts';

/** Step n takes a database from schema n - 1 to n. A released step never changes: add another. */
const schemaSteps = ({ integer, serial, bytes, strict }: SqlKeywords) => [
  // Step 1 adds clusters and their history.
  `CREATE TABLE clusters (
     id   TEXT PRIMARY KEY,
     name TEXT NOT NULL UNIQUE,
     doc  TEXT NOT NULL
   ) ${strict};
   CREATE TABLE maps (
     cluster_id TEXT NOT NULL REFERENCES clusters ON DELETE CASCADE,
     version    ${integer} NOT NULL,
     created_at TEXT NOT NULL,
     reason     TEXT NOT NULL,
     doc        TEXT NOT NULL,
     PRIMARY KEY (cluster_id, version)
   ) ${strict};
   CREATE TABLE plans (
     seq        ${integer} PRIMARY KEY,
     id         TEXT NOT NULL UNIQUE,
     cluster_id TEXT NOT NULL REFERENCES clusters ON DELETE CASCADE,
     doc        TEXT NOT NULL
   ) ${strict};
   CREATE TABLE migrations (
     seq        ${integer} PRIMARY KEY,
     id         TEXT NOT NULL UNIQUE,
     cluster_id TEXT NOT NULL REFERENCES clusters ON DELETE CASCADE,
     plan_id    TEXT NOT NULL,
     ended      INTEGER NOT NULL,
     doc        TEXT NOT NULL
   ) ${strict};
   CREATE UNIQUE INDEX one_migration_at_a_time ON migrations (cluster_id) WHERE ended = 0`,
  // Step 2 adds tokens, sessions, the audit log and idempotency keys (`replays`).
  `CREATE TABLE tokens (
     seq        ${serial},
     id         TEXT NOT NULL UNIQUE,
     hash       TEXT NOT NULL UNIQUE,
     cluster_id TEXT REFERENCES clusters ON DELETE CASCADE,
     doc        TEXT NOT NULL
   ) ${strict};
   CREATE TABLE revoked_tokens (id TEXT PRIMARY KEY) ${strict};
   CREATE TABLE sessions (
     hash       TEXT PRIMARY KEY,
     token_id   TEXT NOT NULL,
     expires_at ${integer} NOT NULL
   ) ${strict};
   CREATE TABLE audit (
     seq     ${integer} PRIMARY KEY,
     at      TEXT NOT NULL,
     actor   TEXT NOT NULL,
     action  TEXT NOT NULL,
     cluster TEXT,
     detail  TEXT NOT NULL
   ) ${strict};
   CREATE INDEX audit_by_cluster ON audit (cluster, seq);
   CREATE TABLE replays (
     seq        ${integer} PRIMARY KEY,
     id         TEXT NOT NULL UNIQUE,
     expires_at ${integer} NOT NULL,
     sealed     ${bytes} NOT NULL
   ) ${strict};
   CREATE INDEX replays_by_expiry ON replays (expires_at)`,
  // Step 3 adds revisions, terms and leases. It also keeps release 0.1.0 from misreading newer cluster records.
  `ALTER TABLE clusters ADD COLUMN revision ${integer} NOT NULL DEFAULT 0;
   CREATE TABLE leadership (
     term   ${integer} PRIMARY KEY,
     holder TEXT NOT NULL,
     writes ${integer} NOT NULL,
     secret TEXT NOT NULL
   ) ${strict};
   INSERT INTO leadership VALUES (0, '', 0, '${randomBytes(32).toString('hex')}');
   CREATE TABLE coordinators (
     id               TEXT PRIMARY KEY,
     url              TEXT NOT NULL,
     admin_token_hash TEXT NOT NULL,
     expires_at       ${integer} NOT NULL,
     progress         TEXT NOT NULL
   ) ${strict}`,
  // Step 4 adds who, and which migration, made each map.
  `ALTER TABLE maps ADD COLUMN author TEXT;
   ALTER TABLE maps ADD COLUMN migration_id TEXT`,
  // Step 5 lets a leader say that it reaches no Redis server. It also keeps release 0.2.0 from records with `spread`.
  `ALTER TABLE coordinators ADD COLUMN is_cut_off INTEGER NOT NULL DEFAULT 0`,
];

/** Writes nothing to a database that is up to date, so that a coordinator starts, and serves maps, on a full disk. */
export function upgradeSchema(driver: Driver): Promise<void> {
  const steps = schemaSteps(driver.keywords);
  return transact(driver, driver.begin.write, async (tx) => {
    const version = await driver.lockSchemaVersion(tx);
    if (version > steps.length) {
      const message = `${driver.label} has schema ${version}, and this Slotwise knows only ${steps.length}. Run a newer one.`;
      throw new SlotwiseError('storage-failed', message);
    }
    for (const statement of steps.slice(version).flatMap((step) => step.split(';')))
      await sql.raw(statement).execute(tx);
    if (version < steps.length) await driver.setSchemaVersion(tx, steps.length);
  });
}
