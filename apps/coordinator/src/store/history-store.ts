import { SlotwiseError } from '@slotwise/protocol';
import type { StoredMigration } from '../model/records.ts';
import type { HistoryStore } from '../model/store.ts';
import type { Database } from './database.ts';
import { documentsOf, pageOf, parseDocument } from './documents.ts';
import { upgradeAuthor } from './upgrade.ts';
import { nextSeq, NO_LIMIT, type Queries } from './tables.ts';

const UNSTARTED_PLANS_KEPT = 100;
const MIGRATIONS_KEPT = 500;

const documentsIn = (queries: Queries, table: 'maps' | 'plans' | 'migrations', clusterId: string) =>
  queries.selectFrom(table).select('doc').where('clusterId', '=', clusterId);

async function prune(tx: Queries, clusterId: string): Promise<void> {
  const after = (table: 'plans' | 'migrations', kept: number) =>
    tx
      .selectFrom(table)
      .select('seq')
      .where('clusterId', '=', clusterId)
      .orderBy('seq', 'desc')
      .limit(NO_LIMIT)
      .offset(kept);
  const oldMigrations = after('migrations', MIGRATIONS_KEPT).where('ended', '=', 1);
  await tx.deleteFrom('migrations').where('seq', 'in', oldMigrations).execute();
  const oldPlans = after('plans', UNSTARTED_PLANS_KEPT).where(
    'id',
    'not in',
    tx.selectFrom('migrations').select('planId'),
  );
  await tx.deleteFrom('plans').where('seq', 'in', oldPlans).execute();
}

export function historyStore(db: Database): HistoryStore {
  const find = <T>(missing: string, select: (queries: Queries) => Parameters<typeof documentsOf>[0]) =>
    db.read(async (queries) => {
      const [found] = await documentsOf<T>(select(queries));
      if (!found) throw new SlotwiseError('not-found', missing);
      return found;
    });

  return {
    mapVersions: ({ id }, query) =>
      db.read((queries) => {
        const versions = queries.selectFrom('maps').select(['version', 'createdAt', 'reason', 'author', 'migrationId']);
        return pageOf(versions.where('clusterId', '=', id), 'version', query, ({ author, migrationId, ...row }) => ({
          ...row,
          author: upgradeAuthor(author),
          migration: migrationId ?? undefined,
        }));
      }),

    map: ({ id, name }, version) =>
      find(`Cluster ${name} keeps no map of version ${version}.`, (queries) =>
        documentsIn(queries, 'maps', id).where('version', '=', Number.isSafeInteger(+version) ? +version : 0),
      ),

    savePlan: ({ id: clusterId }, plan) =>
      db.write(async (tx) => {
        const row = { seq: nextSeq('plans'), id: plan.view.id, clusterId, doc: JSON.stringify(plan) };
        await tx.insertInto('plans').values(row).execute();
        await prune(tx, clusterId);
      }),

    plan: (cluster, id) =>
      find(`Cluster ${cluster.name} has no plan ${id}.`, (queries) =>
        documentsIn(queries, 'plans', cluster.id).where('id', '=', id),
      ),

    migration: (cluster, id) =>
      find(`Cluster ${cluster.name} has no migration ${id}.`, (queries) =>
        documentsIn(queries, 'migrations', cluster.id).where('id', '=', id),
      ),

    migrations: ({ id }, { planId, ...query }) =>
      db.read((queries) => {
        const rows = queries.selectFrom('migrations').select(['seq', 'doc']).where('clusterId', '=', id);
        return pageOf(
          planId ? rows.where('planId', '=', planId) : rows,
          'seq',
          query,
          (row) => parseDocument<StoredMigration>(row).view,
        );
      }),
  };
}
