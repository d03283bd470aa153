/** Step n takes a file from `user_version` n - 1 to n. A released step never changes: add another. */
export const SCHEMA_STEPS = [
  // 1: clusters and their changes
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
  // access: secrets are stored only as hashes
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
  // 3: no table changes, but a cluster's record has a shape that release 0.1.0 would misread (see model/stored-formats.ts)
  '',
];
