import { sql } from 'kysely';
import type { AuditEvent, AuditStore, RequestRecord } from '../model/store.ts';
import type { Database } from './database.ts';
import { pageOf } from './documents.ts';
import { putIdempotencyKey } from './idempotency-store.ts';
import { nextSeq, type Queries } from './tables.ts';

export const AUDIT_ENTRIES_KEPT = 100_000;
const DETAIL_KEPT = 2000;

const shorten = (detail: string) => (detail.length > DETAIL_KEPT ? `${detail.slice(0, DETAIL_KEPT)}…` : detail);

export async function addAuditEntry(tx: Queries, event: AuditEvent): Promise<void> {
  const { at = new Date().toISOString(), actor, action, cluster, detail } = event;
  const { seq } = await tx
    .insertInto('audit')
    .values({ seq: nextSeq('audit'), at, actor, action, cluster, detail: shorten(detail) })
    .returning('seq')
    .executeTakeFirstOrThrow();
  if (seq > AUDIT_ENTRIES_KEPT)
    await tx
      .deleteFrom('audit')
      .where('seq', '<=', seq - AUDIT_ENTRIES_KEPT)
      .execute();
}

/** Finds an entry by its content, because a restore may have renumbered it. */
const findEntry = (tx: Queries, { at = '', actor, action, detail }: AuditEvent) =>
  tx
    .selectFrom('audit')
    .select('seq')
    .where((eb) => eb.and({ at, actor, action, detail: shorten(detail) }))
    .orderBy('seq', 'desc')
    .limit(1);

const mentions = (word: string) =>
  sql<boolean>`lower(actor || ' ' || action || ' ' || coalesce(cluster, '') || ' ' || detail)
    LIKE lower(${`%${word.replace(/[%_!]/g, '!$&')}%`}) ESCAPE '!'`;

export const auditStore = (db: Database): AuditStore => ({
  record: (event) => db.write((tx) => addAuditEntry(tx, event)),

  replaceDetail: (event, detail) =>
    db.write(async (tx) => {
      const update = tx
        .updateTable('audit')
        .set({ detail: shorten(detail) })
        .where('seq', '=', findEntry(tx, event));
      return (await update.executeTakeFirst()).numUpdatedRows > 0;
    }),

  entries: ({ cluster, search = '', ...query }) =>
    db.read((queries) => {
      const words = search.match(/\S+/g) ?? [];
      const all = words.reduce((rows, word) => rows.where(mentions(word)), queries.selectFrom('audit').selectAll());
      return pageOf(cluster ? all.where('cluster', '=', cluster) : all, 'seq', query, ({ seq, ...entry }) => ({
        ...entry,
        id: seq,
        cluster: entry.cluster ?? undefined,
      }));
    }),

  withAuditEntry(record, work, actor) {
    let made: RequestRecord | undefined;
    return db.withFirstTransaction(
      async (tx, mayBeStored) => {
        const { audit, idempotencyKey } = (made ??= record());
        const isStored = audit && mayBeStored && (await findEntry(tx, audit).executeTakeFirst());
        if (audit && !isStored) await addAuditEntry(tx, audit);
        if (idempotencyKey) await putIdempotencyKey(tx, idempotencyKey);
      },
      work,
      actor,
    );
  },
});
