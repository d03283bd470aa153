import { SlotwiseError } from '@slotwise/protocol';
import type { BackupRecords, HistoryRecord, RecordOf } from '../../model/backup-records.ts';
import type { Cluster, StoredMigration } from '../../model/records.ts';

/** About as much history as one transaction stores in a few milliseconds. */
const HISTORY_BATCH_BYTES = 1024 * 1024;

export interface BackedUpCluster {
  cluster: Cluster;
  /** Its history in batches, newest first. */
  history: HistoryRecord[][];
  /** Whether a migration had begun to change its nodes. */
  wasMigrating: boolean;
}

export interface BackupContents {
  clusters: BackedUpCluster[];
  tokens: RecordOf<'token'>[];
  revokedTokenIds: string[];
  audit: RecordOf<'audit'>[];
}

/** Reads a backup to its end, so that a damaged one is refused before anything is changed. */
export async function readContents(records: BackupRecords): Promise<BackupContents> {
  try {
    return await collect(records);
  } catch (error) {
    // Any other error may quote the backup, which holds passwords.
    const message = error instanceof SlotwiseError ? error.message : 'The backup is damaged or cut short.';
    throw new SlotwiseError('invalid-request', `${message} Nothing was changed.`);
  }
}

async function collect(records: BackupRecords): Promise<BackupContents> {
  const clusters = new Map<string, BackedUpCluster>();
  const contents: BackupContents = { clusters: [], tokens: [], revokedTokenIds: [], audit: [] };
  for await (const batch of records) {
    for (const record of batch) {
      if (record.kind === 'cluster') {
        const cluster = JSON.parse(record.doc) as Cluster;
        clusters.set(cluster.id, { cluster, history: [], wasMigrating: false });
      } else if (record.kind === 'token') contents.tokens.push(record);
      else if (record.kind === 'revocation') contents.revokedTokenIds.push(record.id);
      else if (record.kind === 'audit') contents.audit.push(record);
      else addHistory(clusters.get(record.clusterId)!, record);
    }
  }
  return { ...contents, clusters: [...clusters.values()] };
}

function addHistory(owner: BackedUpCluster, record: HistoryRecord): void {
  if (record.kind === 'migration' && !record.ended) {
    const migration = JSON.parse(record.doc) as StoredMigration;
    owner.wasMigrating ||= migration.checked === true;
    record = { ...record, ended: true, doc: JSON.stringify(asFailed(migration)) };
  }
  const batch = owner.history.at(-1);
  if (batch && batch.reduce((bytes, { doc }) => bytes + doc.length, 0) < HISTORY_BATCH_BYTES) batch.push(record);
  else owner.history.push([record]);
}

/** A migration that was under way cannot go on from a backup, since its record may be far behind the nodes. */
function asFailed(migration: StoredMigration): StoredMigration {
  const reason = 'It had not ended when the backup was made.';
  const finishedAt = new Date().toISOString();
  return { ...migration, view: { ...migration.view, state: 'failed', reason, finishedAt, report: migration.report } };
}
