import { prepare } from './prepared-query.ts';
import { nextSeq, type Queries, type Tables } from './tables.ts';

/** The queries of an ordinary commit. They are built once, because clients wait for the commits of a freeze. */
export const prepareCommitQueries = (queries: Queries) => ({
  readRevision: prepare<{ id: string }, { revision: number }>((parameter) =>
    queries.selectFrom('clusters').select('revision').where('id', '=', parameter('id')),
  ),

  saveCluster: prepare<Tables['clusters']>((parameter) =>
    queries
      .insertInto('clusters')
      .values({ id: parameter('id'), name: parameter('name'), revision: parameter('revision'), doc: parameter('doc') })
      .onConflict((conflict) =>
        conflict
          .column('id')
          .doUpdateSet((eb) => ({ revision: eb.ref('excluded.revision'), doc: eb.ref('excluded.doc') })),
      ),
  ),

  addMap: prepare<Tables['maps']>((parameter) =>
    queries.insertInto('maps').values({
      clusterId: parameter('clusterId'),
      version: parameter('version'),
      createdAt: parameter('createdAt'),
      reason: parameter('reason'),
      author: parameter('author'),
      migrationId: parameter('migrationId'),
      doc: parameter('doc'),
    }),
  ),

  deleteMapsUpTo: prepare<{ clusterId: string; version: number }>((parameter) =>
    queries
      .deleteFrom('maps')
      .where('clusterId', '=', parameter('clusterId'))
      .where('version', '<=', parameter('version')),
  ),

  saveMigration: prepare<Omit<Tables['migrations'], 'seq'>>((parameter) =>
    queries
      .insertInto('migrations')
      .values({
        seq: nextSeq('migrations'),
        id: parameter('id'),
        clusterId: parameter('clusterId'),
        planId: parameter('planId'),
        ended: parameter('ended'),
        doc: parameter('doc'),
      })
      .onConflict((conflict) =>
        conflict.column('id').doUpdateSet((eb) => ({ ended: eb.ref('excluded.ended'), doc: eb.ref('excluded.doc') })),
      ),
  ),
});

export type CommitQueries = ReturnType<typeof prepareCommitQueries>;
