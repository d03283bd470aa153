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
];
