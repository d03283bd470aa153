import { parseSlots } from '@slotwise/placement';
import { type ClusterMap, hasEnded } from '@slotwise/protocol';
import type { Cluster, StoredMigration } from '../model/records.ts';
import { type ClusterStore, type Commit, RevisionConflictError } from '../model/store.ts';
import { addAuditEntry } from './audit-store.ts';
import { insertOlderHistory } from './backup-store.ts';
import type { Database } from './database.ts';

const MAPS_KEPT = 1000;

export const clusterStore = (db: Database): ClusterStore => ({
  commit: (commit) =>
    db.write(
      () => applyCommit(db, commit),
      () => mayUseReserve(db, commit),
    ),
  loadClusters: () => db.read(() => db.documents('SELECT doc FROM clusters')),
  loadCluster: (id) => db.read(() => db.documents<Cluster>('SELECT doc FROM clusters WHERE id = ?', id)[0]),
  loadUnfinishedMigrations: () => db.read(() => db.documents('SELECT doc FROM migrations WHERE NOT ended')),
});

function applyCommit(db: Database, commit: Commit): void {
  const { clusterId, cluster, map, migration, audit = [], history } = commit;
  assertRevision(db, commit);
  for (const table of history ? ['maps', 'plans', 'migrations'] : []) {
    db.run(`DELETE FROM ${table} WHERE cluster_id = ?`, clusterId);
  }
  if (cluster === 'deleted') db.run('DELETE FROM clusters WHERE id = ?', clusterId);
  else saveCluster(db, cluster, map);
  if (history) insertOlderHistory(db, history);
  if (migration) saveMigration(db, migration);
  for (const event of audit) addAuditEntry(db, event);
}

/** The disk reserve is for ending a freeze: the cluster has frozen slots, and the commit adds none. */
function mayUseReserve(db: Database, { clusterId, map }: Pick<Commit, 'clusterId' | 'map'>): boolean {
  const sql = 'SELECT doc FROM maps WHERE cluster_id = ? ORDER BY version DESC LIMIT 1';
  const frozen = new Set(parseSlots(db.documents<ClusterMap>(sql, clusterId)[0]?.frozen ?? ''));
  const frozenNext = map ? parseSlots((JSON.parse(map.text) as ClusterMap).frozen) : [];
  return frozen.size > 0 && frozenNext.every((slot) => frozen.has(slot));
}

function assertRevision(db: Database, commit: Commit): void {
  const sql = "SELECT coalesce(doc ->> 'revision', 0) AS revision FROM clusters WHERE id = ?";
  const stored = db.all<{ revision: number }>(sql, commit.clusterId)[0]?.revision ?? 'absent';
  if (stored !== commit.expectedRevision) throw new RevisionConflictError(commit, stored);
}

function saveCluster(db: Database, cluster: Cluster, map: Commit['map']): void {
  const { id, name, version } = cluster;
  const sql = 'INSERT INTO clusters VALUES (?, ?, ?) ON CONFLICT (id) DO UPDATE SET doc = excluded.doc';
  db.run(sql, id, name, JSON.stringify(cluster));
  if (!map) return;
  db.run('INSERT INTO maps VALUES (?, ?, ?, ?, ?)', id, version, new Date().toISOString(), map.reason, map.text);
  db.run('DELETE FROM maps WHERE cluster_id = ? AND version <= ?', id, version - MAPS_KEPT);
}

function saveMigration(db: Database, migration: StoredMigration): void {
  db.run(
    `INSERT INTO migrations VALUES (NULL, ?, ?, ?, ?, ?)
     ON CONFLICT (id) DO UPDATE SET ended = excluded.ended, doc = excluded.doc`,
    migration.view.id,
    migration.clusterId,
    migration.view.planId,
    Number(hasEnded(migration.view)),
    JSON.stringify(migration),
  );
}
