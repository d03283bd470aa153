import { sql } from 'kysely';
import type { LeaderReport, LeaseStore, Member } from '../model/lease.ts';
import type { Database } from './database.ts';
import { parseDocument } from './documents.ts';
import { type SharedFeatures, transact } from './driver.ts';
import type { Queries } from './tables.ts';

export function leaseStore(db: Database): LeaseStore {
  const { driver } = db;
  const { sharing } = driver;
  const read = <T>(work: (queries: Queries) => Promise<T>) => db.read(work, sharing?.leaseQueries);
  const readLeadership = (queries: Queries) =>
    queries.selectFrom('leadership').select(['term', 'holder', 'writes']).executeTakeFirstOrThrow();

  return {
    isShared: sharing !== undefined,

    renew: (member, report) =>
      read(async (queries) => {
        if (sharing) await extendLease(sharing, member, report);
        // The term is read before the members. Its holder had a lease when it took the term, so it cannot be missed
        // among them.
        const { term: number, holder, writes } = await readLeadership(queries);
        const rows = sharing ? await liveMembers(sharing) : [{ ...member, progress: '[]', isCutOff: 0 }];
        const leader = rows.find(({ id }) => id === holder);
        return {
          term: { number, holder },
          writes,
          members: rows.map(({ id, url, adminTokenHash }) => ({ id, url, adminTokenHash })),
          progress: parseDocument({ doc: leader?.progress ?? '[]' }),
          isLeaderCutOff: leader?.isCutOff === 1,
        };
      }),

    async take(previous, next) {
      const begin = async (tx: Queries) => {
        if (sharing)
          await tx.deleteFrom('coordinators').where('expiresAt', '<', sql.raw<number>(sharing.now)).execute();
        // The holder may have renewed its lease, or found a server again, since the caller last looked.
        const rival = tx
          .selectFrom('coordinators')
          .select('id')
          .where('id', '=', previous.holder)
          .where('id', '!=', next.holder)
          .where('isCutOff', '=', 0);
        return tx
          .updateTable('leadership')
          .set({ term: next.number, holder: next.holder })
          .where((eb) => eb.and({ term: previous.number, holder: previous.holder }))
          .where((eb) => eb.not(eb.exists(rival)))
          .returning('writes')
          .executeTakeFirst();
      };
      // This may use the disk reserve, since only a leader can end a freeze that the last coordinator left.
      const taken = await driver.withDiskSpace(
        () => transact(driver, driver.begin.write, begin),
        () => Promise.resolve(true),
      );
      if (taken) db.leadership = { term: next, writes: taken.writes };
      return taken !== undefined;
    },

    async confirm({ number, holder }) {
      const acknowledged = db.leadership.writes;
      const stored = await read(readLeadership);
      return stored.term === number && stored.holder === holder && stored.writes >= acknowledged;
    },

    resign: ({ id }) =>
      read(async (queries) => {
        if (!sharing) return;
        await queries.deleteFrom('coordinators').where('id', '=', id).execute();
        await sql.raw(sharing.notify('resignation')).execute(queries);
      }),
  };
}

/** A slow disk must not cost a leader its lease, and nothing is lost if a crash takes a renewal back. */
function extendLease({ leaseQueries, now, leaseMs, skipFlush }: SharedFeatures, member: Member, report?: LeaderReport) {
  const lease = {
    expiresAt: sql<number>`${sql.raw(now)} + ${leaseMs}`,
    progress: JSON.stringify(report?.progress ?? []),
    isCutOff: Number(report?.isCutOff ?? false),
  };
  return leaseQueries
    .insertInto('coordinators')
    .values({ ...member, ...lease })
    .onConflict((conflict) => conflict.column('id').doUpdateSet(lease))
    .returning(sql.raw(skipFlush).as('setting'))
    .execute();
}

const liveMembers = ({ leaseQueries, now }: SharedFeatures) =>
  leaseQueries.selectFrom('coordinators').selectAll().where('expiresAt', '>', sql.raw<number>(now)).execute();
