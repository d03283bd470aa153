import { setImmediate } from 'node:timers/promises';
import type { BackupRecord, BackupRecords, RecordOf } from '../model/backup-records.ts';

const MAPS_IN_A_BACKUP = 20;
const AUDIT_ENTRIES_PER_BATCH = 500;

export type Select = <Row>(sql: string, ...values: unknown[]) => Row[];

/**
 * Reads a database as backup records. The first batch fixes the clusters, tokens and unfinished migrations at one
 * instant. The rest never changes once written, so it is read a little at a time while other work goes on.
 */
export async function* exportRecords(select: Select): BackupRecords {
  for (const batch of batches(select)) {
    yield batch;
    await setImmediate();
  }
}

function* batches(select: Select): Generator<BackupRecord[]> {
  const clusters = select<{ id: string; version: number; doc: string }>(
    "SELECT id, doc ->> 'version' AS version, doc FROM clusters ORDER BY name",
  );
  const histories = clusters.map(({ id, version }) => listHistory(select, id, version));
  const [newest] = select<{ seq: number | null }>('SELECT max(seq) AS seq FROM audit');
  yield [
    ...clusters.map(({ doc }) => ({ kind: 'cluster' as const, doc })),
    ...select<BackupRecord>("SELECT 'token' AS kind, cluster_id AS clusterId, id, hash, doc FROM tokens ORDER BY seq"),
    ...select<BackupRecord>("SELECT 'revocation' AS kind, id FROM revoked_tokens"),
  ];
  for (const read of histories.flat()) yield read();

  for (let last = newest!.seq ?? 0; ;) {
    const sql = "SELECT 'audit' AS kind, * FROM audit WHERE seq <= ? ORDER BY seq DESC LIMIT ?";
    const rows = select<RecordOf<'audit'> & { seq: number }>(sql, last, AUDIT_ENTRIES_PER_BATCH);
    if (rows.length === 0) return;
    yield rows.map(({ seq, ...entry }) => entry);
    last = rows.at(-1)!.seq - 1;
  }
}

/** Gives a reader for each record of a cluster's present history. One that is pruned before its turn reads as nothing. */
function listHistory(select: Select, clusterId: string, version: number): (() => BackupRecord[])[] {
  const readMap = (age: number) => () =>
    select<BackupRecord>(
      `SELECT 'map' AS kind, cluster_id AS clusterId, version, created_at AS createdAt, reason, doc
       FROM maps WHERE cluster_id = ? AND version = ?`,
      clusterId,
      version - age,
    );
  const readPlan = (id: string) => () =>
    select<BackupRecord>("SELECT 'plan' AS kind, cluster_id AS clusterId, id, doc FROM plans WHERE id = ?", id);

  const plans = select<{ id: string }>('SELECT id FROM plans WHERE cluster_id = ? ORDER BY seq DESC', clusterId);
  const unlistedPlans = new Set(plans.map(({ id }) => id));
  const migrations = select<{ id: string; planId: string; unfinished: string | null }>(
    `SELECT id, plan_id AS planId, CASE WHEN NOT ended THEN doc END AS unfinished
     FROM migrations WHERE cluster_id = ? ORDER BY seq DESC`,
    clusterId,
  ).flatMap(({ id, planId, unfinished }) => {
    const read = (): BackupRecord[] => {
      const rows = unfinished
        ? [{ doc: unfinished }]
        : select<{ doc: string }>('SELECT doc FROM migrations WHERE id = ?', id);
      return rows.map(({ doc }) => ({ kind: 'migration', clusterId, id, planId, ended: !unfinished, doc }));
    };
    return unlistedPlans.delete(planId) ? [readPlan(planId), read] : [read];
  });
  const maps = Array.from({ length: MAPS_IN_A_BACKUP }, (_, age) => readMap(age));
  return [...maps, ...migrations, ...Array.from(unlistedPlans, readPlan)];
}
