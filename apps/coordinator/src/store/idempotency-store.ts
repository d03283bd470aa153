import type { IdempotencyStore, StoredIdempotencyKey } from '../model/store.ts';
import type { Database } from './database.ts';
import { nextSeq, type Queries } from './tables.ts';

const KEPT_MS = 24 * 3600_000;
const KEYS_KEPT = 10_000;

export async function putIdempotencyKey(tx: Queries, { id, encrypted }: StoredIdempotencyKey): Promise<void> {
  const row = { seq: nextSeq('replays'), id, expiresAt: Date.now() + KEPT_MS, sealed: encrypted };
  const { seq } = await tx
    .insertInto('replays')
    .values(row)
    .onConflict((conflict) => conflict.column('id').doUpdateSet(row))
    .returning('seq')
    .executeTakeFirstOrThrow();
  await tx
    .deleteFrom('replays')
    .where((eb) => eb('expiresAt', '<=', Date.now()).or('seq', '<=', seq - KEYS_KEPT))
    .execute();
}

export const idempotencyStore = (db: Database): IdempotencyStore => ({
  get: (id) =>
    db.read(async (queries) => {
      const kept = queries.selectFrom('replays').select('sealed').where('expiresAt', '>', Date.now());
      return (await kept.where('id', '=', id).executeTakeFirst())?.sealed;
    }),
  put: (key) => db.write((tx) => putIdempotencyKey(tx, key)),
  delete: (id) => db.write(async (tx) => void (await tx.deleteFrom('replays').where('id', '=', id).execute())),
});
