import { setImmediate } from 'node:timers/promises';
import type { HistoryRecord, RecordOf } from '../model/backup-records.ts';
import type { BackupStore } from '../model/store.ts';
import { revokeTokens } from './access-store.ts';
import { decodeArchive, encodeArchive } from './archive.ts';
import { AUDIT_ENTRIES_KEPT } from './audit-store.ts';
import type { Database } from './database.ts';
import { exportRecords } from './export.ts';
import { type Queries, seqBeforeAll } from './tables.ts';

const ROWS_PER_TRANSACTION = 1000;

export function backupStore(db: Database): BackupStore {
  /** Stores many small rows without holding up other work, and gives what `store` gave for each batch. */
  async function inBatches<Row, T>(rows: Row[], store: (tx: Queries, batch: Row[]) => Promise<T>): Promise<T[]> {
    const results: T[] = [];
    for (let from = 0; from < rows.length; from += ROWS_PER_TRANSACTION) {
      results.push(await db.write((tx) => store(tx, rows.slice(from, from + ROWS_PER_TRANSACTION))));
      await setImmediate();
    }
    return results;
  }

  return {
    export: () => exportRecords(db),
    encodeArchive,
    decodeArchive,

    async importOlderHistory(records) {
      await setImmediate();
      await db.write((tx) => insertOlderHistory(tx, records));
    },

    importRevocations: async (ids) => void (await inBatches(ids, revokeTokens)),

    importTokens: async (tokens) => (await inBatches(tokens, insertTokens)).flat().length,

    async importAudit(entries) {
      const rest = await db.write((tx) => makeRoomForOlder(tx, entries));
      await inBatches(rest, (tx, batch) => tx.insertInto('audit').values(batch).execute());
    },
  };
}

/** Inserts the tokens that are neither stored nor revoked, and gives a row for each. */
async function insertTokens(tx: Queries, tokens: RecordOf<'token'>[]): Promise<unknown[]> {
  const ids = tokens.map(({ id }) => id);
  const revocations = await tx.selectFrom('revokedTokens').select('id').where('id', 'in', ids).execute();
  const revoked = new Set(revocations.map(({ id }) => id));
  const rows = tokens.flatMap(({ id, hash, clusterId, doc }) => (revoked.has(id) ? [] : { id, hash, clusterId, doc }));
  if (rows.length === 0) return [];
  return tx
    .insertInto('tokens')
    .values(rows)
    .onConflict((conflict) => conflict.doNothing())
    .returning('id')
    .execute();
}

/**
 * Renumbers the stored audit entries to make room for older ones before them. Gives the rows that are left to insert.
 */
async function makeRoomForOlder(tx: Queries, entries: RecordOf<'audit'>[]) {
  const { oldest, first, count } = await tx
    .selectFrom('audit')
    .select(({ fn }) => [fn.min('at').as('oldest'), fn.min('seq').as('first'), fn.countAll<number>().as('count')])
    .executeTakeFirstOrThrow();
  const wanted = entries.filter(({ at }) => count === 0 || at < oldest).slice(0, AUDIT_ENTRIES_KEPT - count);
  const [newest, ...rest] = wanted.map(({ kind, ...entry }, age) => ({ ...entry, seq: wanted.length - age }));
  if (!newest) return [];
  // The numbers are negated first, so that no two rows have the same one halfway through the update.
  await tx
    .updateTable('audit')
    .set((eb) => ({ seq: eb.neg('seq') }))
    .execute();
  await tx
    .updateTable('audit')
    .set((eb) => ({ seq: eb(eb.neg('seq'), '+', wanted.length + 1 - first) }))
    .execute();
  // The newest is stored now, so that an entry made meanwhile is numbered after all of them.
  await tx.insertInto('audit').values(newest).execute();
  return rest;
}

/** Stores each record as older than all that are there, unless it is there already. */
export async function insertOlderHistory(tx: Queries, records: HistoryRecord[]): Promise<void> {
  for (const record of records) await insertionOf(tx, record).execute();
}

function insertionOf(tx: Queries, record: HistoryRecord) {
  const { clusterId, doc } = record;
  if (record.kind === 'map') {
    const { version, createdAt, reason, author, migrationId } = record;
    const row = { clusterId, version, createdAt, reason, author, migrationId, doc };
    return tx
      .insertInto('maps')
      .values(row)
      .onConflict((conflict) => conflict.doNothing());
  }
  const table = record.kind === 'plan' ? 'plans' : 'migrations';
  const ofMigration = record.kind === 'migration' && { planId: record.planId, ended: Number(record.ended) };
  const row = { seq: seqBeforeAll(table), id: record.id, clusterId, doc, ...ofMigration };
  return tx
    .insertInto(table)
    .values(row)
    .onConflict((conflict) => conflict.doNothing());
}
