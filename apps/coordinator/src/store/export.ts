import { setImmediate } from 'node:timers/promises';
import type { BackupRecord, BackupRecords } from '../model/backup-records.ts';
import type { Cluster } from '../model/records.ts';
import type { Database } from './database.ts';
import { parseDocument } from './documents.ts';
import type { Queries } from './tables.ts';

const MAPS_IN_A_BACKUP = 20;
const AUDIT_ENTRIES_PER_BATCH = 500;

type Reader = (queries: Queries) => Promise<BackupRecord[]>;

const asRecords = <const Kind extends BackupRecord['kind'], Row>(kind: Kind, rows: Row[]) =>
  rows.map((row) => ({ kind, ...row }));

/**
 * Reads a database as backup records. The first batch fixes the clusters, tokens and unfinished migrations at one
 * instant. The rest never changes once written, so it is read a little at a time while other work goes on.
 */
export async function* exportRecords(db: Database): BackupRecords {
  const { records, readers, newestEntry } = await db.readSnapshot(readPresent);
  yield records;
  for (const read of readers) {
    await setImmediate();
    yield await db.read(read);
  }
  for (let last = newestEntry; ;) {
    await setImmediate();
    const rows = await db.read((queries) => {
      const entries = queries.selectFrom('audit').selectAll().where('seq', '<=', last);
      return entries.orderBy('seq', 'desc').limit(AUDIT_ENTRIES_PER_BATCH).execute();
    });
    if (rows.length === 0) return;
    yield rows.map(({ seq, ...entry }) => ({ kind: 'audit', ...entry }));
    last = rows.at(-1)!.seq - 1;
  }
}

async function readPresent(tx: Queries) {
  const clusters = await tx.selectFrom('clusters').select('doc').orderBy('name').execute();
  const tokens = await tx.selectFrom('tokens').select(['clusterId', 'id', 'hash', 'doc']).orderBy('seq').execute();
  const revocations = await tx.selectFrom('revokedTokens').select('id').execute();
  const newest = await tx.selectFrom('audit').select('seq').orderBy('seq', 'desc').limit(1).executeTakeFirst();
  const readers: Reader[] = [];
  for (const row of clusters) readers.push(...(await listHistory(tx, parseDocument<Cluster>(row))));
  const records: BackupRecord[] = [
    ...asRecords('cluster', clusters),
    ...asRecords('token', tokens),
    ...asRecords('revocation', revocations),
  ];
  return { records, readers, newestEntry: newest?.seq ?? 0 };
}

/**
 * Gives a reader for each record of a cluster's present history. One that is pruned before its turn reads as nothing.
 */
async function listHistory(tx: Queries, { id: clusterId, version }: Cluster): Promise<Reader[]> {
  const readMap =
    (age: number): Reader =>
    async (queries) => {
      const maps = queries.selectFrom('maps').selectAll().where('clusterId', '=', clusterId);
      return asRecords('map', await maps.where('version', '=', version - age).execute());
    };
  const readPlan =
    (id: string): Reader =>
    async (queries) =>
      asRecords(
        'plan',
        await queries.selectFrom('plans').select(['clusterId', 'id', 'doc']).where('id', '=', id).execute(),
      );

  const plans = await tx
    .selectFrom('plans')
    .select('id')
    .where('clusterId', '=', clusterId)
    .orderBy('seq', 'desc')
    .execute();
  const unlistedPlans = new Set(plans.map(({ id }) => id));
  const migrations = await tx
    .selectFrom('migrations')
    .select((eb) => ['id', 'planId', eb.case().when('ended', '=', 0).then(eb.ref('doc')).end().as('unfinished')])
    .where('clusterId', '=', clusterId)
    .orderBy('seq', 'desc')
    .execute();
  const readMigrations = migrations.flatMap(({ id, planId, unfinished }) => {
    const read: Reader = async (queries) => {
      const stored = queries.selectFrom('migrations').select('doc').where('id', '=', id);
      const rows = unfinished ? [{ doc: unfinished }] : await stored.execute();
      return rows.map(({ doc }) => ({ kind: 'migration', clusterId, id, planId, ended: !unfinished, doc }));
    };
    return unlistedPlans.delete(planId) ? [readPlan(planId), read] : [read];
  });
  const maps = Array.from({ length: MAPS_IN_A_BACKUP }, (_, age) => readMap(age));
  return [...maps, ...readMigrations, ...Array.from(unlistedPlans, readPlan)];
}
