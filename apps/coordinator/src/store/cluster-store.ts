import { parseSlots } from '@slotwise/placement';
import { type ClusterMap, hasEnded } from '@slotwise/protocol';
import { COORDINATOR_ACTOR } from '../model/change.ts';
import type { Cluster, StoredMigration } from '../model/records.ts';
import { type ClusterStore, type Commit, RevisionConflictError } from '../model/store.ts';
import { addAuditEntry } from './audit-store.ts';
import { insertOlderHistory } from './backup-store.ts';
import { type CommitQueries, prepareCommitQueries } from './commit-queries.ts';
import type { Database } from './database.ts';
import { documentsOf } from './documents.ts';
import type { Queries } from './tables.ts';
import { isFirstFormat, upgradeCluster, upgradeMigration } from './upgrade.ts';

const MAPS_KEPT = 1000;

async function readUnfinishedMigrations(queries: Queries): Promise<StoredMigration[]> {
  const unfinished = queries.selectFrom('migrations').select('doc').where('ended', '=', 0);
  return (await documentsOf<StoredMigration>(unfinished)).map(upgradeMigration);
}

async function readClusters(queries: Queries, id?: string): Promise<Cluster[]> {
  const all = queries.selectFrom('clusters').select('doc');
  const stored = await documentsOf<Cluster>(id === undefined ? all : all.where('id', '=', id));
  const unfinished = stored.some(isFirstFormat) ? await readUnfinishedMigrations(queries) : [];
  return stored.map((cluster) => upgradeCluster(cluster, unfinished));
}

export function clusterStore(db: Database): ClusterStore {
  const prepared = prepareCommitQueries(db.driver.queries);
  return {
    commit(commit) {
      const author = commit.map?.migration?.startedBy ?? db.actor ?? COORDINATOR_ACTOR;
      return db.write((tx) => applyCommit(tx, prepared, commit, author), {
        term: commit.term,
        mayUseReserve: (queries) => isEndingFreeze(queries, commit),
      });
    },
    loadClusters: () => db.read(readClusters),
    loadCluster: (id) => db.read(async (queries) => (await readClusters(queries, id))[0]),
    loadRevisions: () => db.read((queries) => queries.selectFrom('clusters').select(['id', 'revision']).execute()),
    loadUnfinishedMigrations: () => db.read(readUnfinishedMigrations),
  };
}

async function applyCommit(tx: Queries, prepared: CommitQueries, commit: Commit, author: string): Promise<void> {
  const { clusterId, cluster, map, migration, audit = [], history } = commit;
  const [stored] = await prepared.readRevision(tx, { id: clusterId });
  const revision = stored?.revision ?? 'absent';
  if (revision !== commit.expectedRevision) throw new RevisionConflictError(commit, revision);
  for (const table of history ? (['maps', 'plans', 'migrations'] as const) : []) {
    await tx.deleteFrom(table).where('clusterId', '=', clusterId).execute();
  }
  if (cluster === 'deleted') await tx.deleteFrom('clusters').where('id', '=', clusterId).execute();
  else await prepared.saveCluster(tx, clusterRow(cluster));
  if (cluster !== 'deleted' && map) {
    await prepared.addMap(tx, mapRow(cluster, map, author));
    if (cluster.version > MAPS_KEPT)
      await prepared.deleteMapsUpTo(tx, { clusterId, version: cluster.version - MAPS_KEPT });
  }
  if (history) await insertOlderHistory(tx, history);
  if (migration) await prepared.saveMigration(tx, migrationRow(migration));
  for (const event of audit) await addAuditEntry(tx, event);
}

/** The disk reserve is for ending a freeze: the cluster has frozen slots, and the commit adds none. */
async function isEndingFreeze(queries: Queries, { clusterId, map }: Commit): Promise<boolean> {
  const maps = queries.selectFrom('maps').select('doc').where('clusterId', '=', clusterId);
  const [latest] = await documentsOf<ClusterMap>(maps.orderBy('version', 'desc').limit(1));
  const frozen = new Set(parseSlots(latest?.frozen ?? ''));
  const frozenNext = map ? parseSlots((JSON.parse(map.text) as ClusterMap).frozen) : [];
  return frozen.size > 0 && frozenNext.every((slot) => frozen.has(slot));
}

function clusterRow(cluster: Cluster) {
  const { id, name, revision } = cluster;
  return { id, name, revision, doc: JSON.stringify(cluster) };
}

const mapRow = ({ id, version }: Cluster, { text, reason, migration }: NonNullable<Commit['map']>, author: string) => ({
  clusterId: id,
  version,
  createdAt: new Date().toISOString(),
  reason,
  author,
  migrationId: migration?.id ?? null,
  doc: text,
});

function migrationRow(migration: StoredMigration) {
  const { clusterId, view } = migration;
  return { id: view.id, clusterId, planId: view.planId, ended: Number(hasEnded(view)), doc: JSON.stringify(migration) };
}
