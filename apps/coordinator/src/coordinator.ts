import { mkdirSync } from 'node:fs';
import { messageOf } from '@slotwise/protocol';
import type { Logger } from 'pino';
import { Election } from './controller/election.ts';
import { ReachWatch } from './controller/reach-watch.ts';
import type { Term } from './controller/term.ts';
import { type Leader, openLeader } from './leader.ts';
import { NotLeaderError } from './model/lease.ts';
import { resultWithin } from './model/runtime.ts';
import { readSettings } from './model/settings.ts';
import { systemRuntime as runtime } from './model/system-runtime.ts';
import { Admins } from './redis/admins.ts';
import { Access } from './services/access/access.ts';
import { LastKnownAccess } from './services/access/last-known-access.ts';
import { hashOf } from './services/access/secrets.ts';
import { ClusterMaps } from './services/cluster-maps.ts';
import { SharedProgress } from './services/shared-progress.ts';
import { openStore } from './store/sql-store.ts';
import { openSqlite } from './store/sqlite.ts';

/** How long a read of a map waits for the database, before the last map known is served. */
const MAP_REFRESH_MS = { usually: 3000, inOutage: 300 };
/** How long a shutdown waits for each of its steps that need the database. */
const CLOSING_STEP_MS = 5000;
const LEAD_RETRY_MS = 1000;

export interface CoordinatorOptions {
  dataDir: string;
  /** The URL of a PostgreSQL database. Without one, the data folder holds a SQLite file. */
  database?: string;
  log: Logger;
  adminToken: string;
}

/** Opens the database, and wires the parts that a coordinator has whether or not it leads. */
export async function openCoordinator({ dataDir, database, log, adminToken }: CoordinatorOptions) {
  const settings = readSettings(process.env);
  const { leaseMs } = settings;
  // A leader that could not read its certificates would fail in every term, so they are read now.
  const admins = new Admins(settings.access);
  mkdirSync(dataDir, { recursive: true, mode: 0o700 });
  const postgres = database && (await import('./store/postgres.ts')).openPostgres(database, leaseMs);
  const store = await openStore(postgres || openSqlite(dataDir));
  const { leases } = store;
  const maps = new ClusterMaps(store.clusters);
  const progress = new SharedProgress();
  const member = { id: runtime.randomHex(8), url: '', adminTokenHash: hashOf(adminToken) };
  const election = new Election({ leases, leaseMs, runtime, log, progress: () => progress.latest() }, member);
  const lastKnown = new LastKnownAccess(store.access, () => election.outage);
  const access = new Access(leases.isShared ? lastKnown.store : store.access, adminToken, () =>
    (election.roster?.members ?? []).map(({ adminTokenHash }) => adminTokenHash),
  );
  const reach = new ReachWatch(
    {
      runtime,
      leaseMs,
      intervalMs: settings.timings.intervalMs,
      clusters: () => maps.all().map(({ cluster }) => cluster),
      signIn: async (server) => (await admins.open(server)).close(),
    },
    election,
  );
  let leading: Promise<Leader> | undefined;

  async function lead(term: Term): Promise<Leader> {
    const countCoordinators = () => election.roster?.members.length ?? 1;
    const leader = await openLeader({ dataDir, log, settings, store, access, term, countCoordinators });
    term.ended.throwIfAborted();
    maps.follow(leader.controller);
    leader.controller.on('probe', () => reach.heardServer());
    leader.migrations.on('progress', (migration) => term.ended.aborted || progress.publish(migration));
    return leader;
  }

  election.on('term', (term) => {
    leading = lead(term);
    leading.catch((error) => {
      const reason = new NotLeaderError(`It failed to start leading. ${messageOf(error)}`);
      runtime.setTimer(LEAD_RETRY_MS, () => term.end(reason));
    });
  });

  async function readChanges(): Promise<void> {
    await maps.refresh();
    const hasEnded = await lastKnown.refresh();
    if (hasEnded) access.emit('ended', hasEnded);
  }

  function followDatabase(): void {
    let writesSeen: number | undefined;
    // After a failure, the next election round reads the changes again.
    const read = () => void readChanges().catch(() => (writesSeen = undefined));
    store.listen((news) => (news === 'write' ? read() : void election.refresh()));
    // A leader skips reading maps from the database, and its last commit may have been stored unconfirmed. So they are
    // read when its term ends.
    election.on('term', ({ ended }) => ended.addEventListener('abort', read));
    election.on('round', () => {
      const { roster, term, outage } = election;
      if (!roster || outage) return;
      if (!term) progress.receive(roster.progress);
      if (roster.writes === writesSeen) return;
      writesSeen = roster.writes;
      read();
    });
  }

  return {
    log,
    store,
    access,
    maps,
    progress,
    election,
    leaseMs,

    /** The leader's parts, if this coordinator leads. They take a moment to open when a term begins. */
    leader: (): Promise<Leader> | undefined => election.term && leading,

    /** Takes part in the election. If this coordinator wins at once, it resolves when recovery has begun. */
    async join(url: string): Promise<void> {
      member.url = url;
      if (leases.isShared) {
        await readChanges();
        followDatabase();
        reach.start();
      }
      await election.refresh();
      await leading?.catch((error) => {
        if (!leases.isShared && !(error instanceof NotLeaderError)) throw error;
      });
    },

    /** Resolves once `maps` has every change that was acknowledged before the call, unless the database is away. */
    async refreshMaps(): Promise<void> {
      // The database is asked even in an outage, which may just have ended.
      const ms = election.outage ? MAP_REFRESH_MS.inOutage : MAP_REFRESH_MS.usually;
      const isLapsed = election.term && !election.hasLease;
      await resultWithin(runtime, ms, isLapsed ? election.refresh().then(maps.refresh) : maps.refresh());
    },

    /** Undoes any freeze, and resigns so that a standby can take over at once. */
    async close(): Promise<void> {
      const step = (work: Promise<unknown>) => resultWithin(runtime, election.outage ? 0 : CLOSING_STEP_MS, work);
      election.withdraw();
      reach.stop();
      if (election.term) await step(leading!.then(({ migrations }) => migrations.close()));
      await step(election.resign());
      await step(store.close());
    },
  };
}

export type Coordinator = Awaited<ReturnType<typeof openCoordinator>>;
