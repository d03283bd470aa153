import { parseSlots } from '@slotwise/placement';
import { type ClusterMap, hasEnded } from '@slotwise/protocol';
import { COORDINATOR_ACTOR } from '../model/change.ts';
import type { Cluster, StoredMigration } from '../model/records.ts';
import { type ClusterStore, type Commit, RevisionConflictError } from '../model/store.ts';
import { addAuditEntry } from './audit-store.ts';
import { insertOlderHistory } from './backup-store.ts';
import type { Database } from './database.ts';
import { documentsOf } from './documents.ts';
import { nextSeq, type Queries } from './tables.ts';

const MAPS_KEPT = 1000;

const clusters = (queries: Queries) => queries.selectFrom('clusters').select('doc');

export const clusterStore = (db: Database): ClusterStore => ({
  commit(commit) {
    const author = commit.map?.migration?.startedBy ?? db.actor ?? COORDINATOR_ACTOR;
    return db.write((tx) => applyCommit(tx, commit, author), {
      term: commit.term,
      mayUseReserve: (queries) => isEndingFreeze(queries, commit),
    });
  },
  loadClusters: () => db.read((queries) => documentsOf(clusters(queries))),
  loadCluster: (id) =>
    db.read(async (queries) => (await documentsOf<Cluster>(clusters(queries).where('id', '=', id)))[0]),
  loadRevisions: () => db.read((queries) => queries.selectFrom('clusters').select(['id', 'revision']).execute()),
  loadUnfinishedMigrations: () =>
    db.read((queries) => documentsOf(queries.selectFrom('migrations').select('doc').where('ended', '=', 0))),
});

async function applyCommit(tx: Queries, commit: Commit, author: string): Promise<void> {
  const { clusterId, cluster, map, migration, audit = [], history } = commit;
  const stored = await tx.selectFrom('clusters').select('revision').where('id', '=', clusterId).executeTakeFirst();
  const revision = stored?.revision ?? 'absent';
  if (revision !== commit.expectedRevision) throw new RevisionConflictError(commit, revision);
  for (const table of history ? (['maps', 'plans', 'migrations'] as const) : []) {
    await tx.deleteFrom(table).where('clusterId', '=', clusterId).execute();
  }
  if (cluster === 'deleted') await tx.deleteFrom('clusters').where('id', '=', clusterId).execute();
  else await saveCluster(tx, cluster, map, author);
  if (history) await insertOlderHistory(tx, history);
  if (migration) await saveMigration(tx, migration);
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

async function saveCluster(tx: Queries, cluster: Cluster, map: Commit['map'], author: string): Promise<void> {
  const { id, name, version, revision = 0 } = cluster;
  await tx
    .insertInto('clusters')
    .values({ id, name, revision, doc: JSON.stringify(cluster) })
    .onConflict((conflict) => conflict.column('id').doUpdateSet((eb) => ({ revision, doc: eb.ref('excluded.doc') })))
    .execute();
  if (!map) return;
  const createdAt = new Date().toISOString();
  await tx
    .insertInto('maps')
    .values({
      clusterId: id,
      version,
      createdAt,
      reason: map.reason,
      author,
      migrationId: map.migration?.id,
      doc: map.text,
    })
    .execute();
  if (version <= MAPS_KEPT) return;
  await tx
    .deleteFrom('maps')
    .where('clusterId', '=', id)
    .where('version', '<=', version - MAPS_KEPT)
    .execute();
}

async function saveMigration(tx: Queries, migration: StoredMigration): Promise<void> {
  const { clusterId, view } = migration;
  const [ended, doc] = [Number(hasEnded(view)), JSON.stringify(migration)];
  await tx
    .insertInto('migrations')
    .values({ seq: nextSeq('migrations'), id: view.id, clusterId, planId: view.planId, ended, doc })
    .onConflict((conflict) => conflict.column('id').doUpdateSet((eb) => ({ ended, doc: eb.ref('excluded.doc') })))
    .execute();
}
