/** Step n takes a file from `user_version` n - 1 to n. A released step never changes: add another. */
export const SCHEMA_STEPS = [
  // Step 1 adds clusters and their history.
  `CREATE TABLE clusters (
     id   TEXT PRIMARY KEY,
     name TEXT NOT NULL UNIQUE,
     doc  TEXT NOT NULL
   ) STRICT;
   CREATE TABLE maps (
     cluster_id TEXT NOT NULL REFERENCES clusters ON DELETE CASCADE,
     version    INTEGER NOT NULL,
     created_at TEXT NOT NULL,
     reason     TEXT NOT NULL,
     doc        TEXT NOT NULL,
     PRIMARY KEY (cluster_id, version)
   ) STRICT;
   CREATE TABLE plans (
     seq        INTEGER PRIMARY KEY,
     id         TEXT NOT NULL UNIQUE,
     cluster_id TEXT NOT NULL REFERENCES clusters ON DELETE CASCADE,
     doc        TEXT NOT NULL
   ) STRICT;
   CREATE TABLE migrations (
     seq        INTEGER PRIMARY KEY,
     id         TEXT NOT NULL UNIQUE,
     cluster_id TEXT NOT NULL REFERENCES clusters ON DELETE CASCADE,
     plan_id    TEXT NOT NULL,
     ended      INTEGER NOT NULL,
     doc        TEXT NOT NULL
   ) STRICT;
   CREATE UNIQUE INDEX one_migration_at_a_time ON migrations (cluster_id) WHERE NOT ended;`,
  // Step 2 adds tokens, sessions, the audit log and idempotency keys (`replays`).
  `CREATE TABLE tokens (
     seq        INTEGER PRIMARY KEY AUTOINCREMENT,
     id         TEXT NOT NULL UNIQUE,
     hash       TEXT NOT NULL UNIQUE,
     cluster_id TEXT REFERENCES clusters ON DELETE CASCADE,
     doc        TEXT NOT NULL
   ) STRICT;
   CREATE TABLE revoked_tokens (id TEXT PRIMARY KEY) STRICT, WITHOUT ROWID;
   CREATE TABLE sessions (
     hash       TEXT PRIMARY KEY,
     token_id   TEXT NOT NULL,
     expires_at INTEGER NOT NULL
   ) STRICT;
   CREATE TABLE audit (
     seq     INTEGER PRIMARY KEY,
     at      TEXT NOT NULL,
     actor   TEXT NOT NULL,
     action  TEXT NOT NULL,
     cluster TEXT,
     detail  TEXT NOT NULL
   ) STRICT;
   CREATE INDEX audit_by_cluster ON audit (cluster, seq);
   CREATE TABLE replays (
     seq        INTEGER PRIMARY KEY,
     id         TEXT NOT NULL UNIQUE,
     expires_at INTEGER NOT NULL,
     sealed     BLOB NOT NULL
   ) STRICT;
   CREATE INDEX replays_by_expiry ON replays (expires_at);`,
  // Step 3 changes no table. It keeps release 0.1.0 from misreading newer cluster records (see model/stored-
  // formats.ts).
  '',
];
