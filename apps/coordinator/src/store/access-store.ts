import type { Token } from '@slotwise/protocol';
import type { AccessStore, StoredToken } from '../model/store.ts';
import type { Database } from './database.ts';
import { pageOf, parseDocument } from './documents.ts';
import { prepare } from './prepared-query.ts';
import { NO_LIMIT, type Queries } from './tables.ts';

const SESSIONS_KEPT_PER_TOKEN = 100;

const storedToken = (row: { hash: string; doc: string }): StoredToken => ({
  token: parseDocument(row),
  hash: row.hash,
});

const prepareLookup = (queries: Queries, by: 'id' | 'hash') =>
  prepare<{ value: string }, { hash: string; doc: string }>((parameter) =>
    queries.selectFrom('tokens').select(['hash', 'doc']).where(by, '=', parameter('value')),
  );

export function accessStore(db: Database): AccessStore {
  const findToken = { id: prepareLookup(db.driver.queries, 'id'), hash: prepareLookup(db.driver.queries, 'hash') };
  return {
    addToken: ({ token, hash }, clusterId) =>
      db.write(async (tx) => {
        await tx
          .insertInto('tokens')
          .values({ id: token.id, hash, clusterId, doc: JSON.stringify(token) })
          .execute();
      }),

    token: (by, value) =>
      db.readCached(`token ${by} ${value}`, async (queries) => {
        const [row] = await findToken[by](queries, { value });
        return row && storedToken(row);
      }),

    tokens: (query) =>
      db.read((queries) =>
        pageOf(queries.selectFrom('tokens').select(['seq', 'doc']), 'seq', query, parseDocument<Token>),
      ),

    revokeToken: (id) => db.write((tx) => revokeTokens(tx, [id])),

    addSession: (hash, tokenId, expiresAt) =>
      db.write(async (tx) => {
        await tx.insertInto('sessions').values({ hash, tokenId, expiresAt }).execute();
        const surplus = tx
          .selectFrom('sessions')
          .select('hash')
          .where('tokenId', '=', tokenId)
          .orderBy('expiresAt', 'desc')
          .limit(NO_LIMIT)
          .offset(SESSIONS_KEPT_PER_TOKEN);
        await tx
          .deleteFrom('sessions')
          .where((eb) => eb('expiresAt', '<', Date.now()).or('hash', 'in', surplus))
          .execute();
      }),

    sessionExpiry: (hash) =>
      db.read(async (queries) => {
        const row = await queries
          .selectFrom('sessions')
          .select('expiresAt')
          .where('hash', '=', hash)
          .executeTakeFirst();
        return row?.expiresAt;
      }),

    deleteSession: (hash) =>
      db.write(async (tx) => void (await tx.deleteFrom('sessions').where('hash', '=', hash).execute())),

    loadAccess: (known) =>
      db.read(async (queries) => {
        // A row is only ever added with a new highest value, or deleted, so any change shows in these figures.
        const figures = (table: 'tokens' | 'sessions', column: 'seq' | 'expiresAt') =>
          queries
            .selectFrom(table)
            .select(({ fn }) => [fn.countAll().as('count'), fn.max(column).as('highest')])
            .execute();
        const fingerprint = JSON.stringify([await figures('tokens', 'seq'), await figures('sessions', 'expiresAt')]);
        if (fingerprint === known) return undefined;
        const tokens = await queries.selectFrom('tokens').select(['hash', 'doc']).execute();
        const sessions = await queries.selectFrom('sessions').select(['hash', 'expiresAt']).execute();
        return { fingerprint, tokens: tokens.map(storedToken), sessions };
      }),
  };
}

export async function revokeTokens(tx: Queries, ids: string[]): Promise<void> {
  await tx
    .insertInto('revokedTokens')
    .values(ids.map((id) => ({ id })))
    .onConflict((conflict) => conflict.doNothing())
    .execute();
  await tx.deleteFrom('sessions').where('tokenId', 'in', ids).execute();
  await tx.deleteFrom('tokens').where('id', 'in', ids).execute();
}
