import type { Logger } from 'pino';
import { Access } from './services/access/access.ts';
import { auditMigrationEnds } from './services/access/migration-ends.ts';
import { IdempotencyKeys } from './services/access/idempotency-keys.ts';
import { Migrations } from './movers/migrations.ts';
import { Admins } from './redis/admins.ts';
import { Clients } from './services/diagnosis/clients.ts';
import { clusterView } from './services/diagnosis/cluster-view.ts';
import { Health } from './services/diagnosis/health.ts';
import { Load } from './services/diagnosis/load.ts';
import { Planner } from './services/planning/planner.ts';
import type { Core } from './publish/core.ts';
import { Locks } from './publish/locks.ts';
import { Publisher } from './publish/publisher.ts';
import { Backups } from './services/backup/backups.ts';
import { Recovery } from './recover/recovery.ts';
import { Scans } from './recover/scans.ts';
import { readSettings } from './model/settings.ts';
import { readDatabaseImage } from './store/database-image.ts';
import { Database } from './store/database.ts';
import { sqliteStore } from './store/sqlite-store.ts';
import { SynchronousWrites } from './store/synchronous-writes.ts';
import type { Cluster } from './model/records.ts';

export interface CoordinatorOptions {
  dataDir: string;
  log: Logger;
  adminToken: string;
}

/** Opens the data folder and wires the parts together. */
export async function openCoordinator({ dataDir, log, adminToken }: CoordinatorOptions) {
  const settings = readSettings(process.env);
  const admins = new Admins(settings.access);
  const db = new Database(dataDir);
  const store = sqliteStore(db);
  const { audit, history } = store;
  const writes = new SynchronousWrites(db);
  const publisher = new Publisher(writes, await store.clusters.loadClusters(), admins, log);
  const core: Core = { publisher, admins, locks: new Locks(), log };
  const migrations = new Migrations(core, writes, history);
  migrations.on('progress', auditMigrationEnds(audit, log));
  const health = new Health(core, settings.timings);
  const clients = new Clients();
  const load = new Load(core, health, clients);
  const planner = new Planner(core, history, load);
  const access = new Access(store.access, adminToken);
  const scans = new Scans();
  const context = { core, health, planner, migrations, scans };
  const recovery = new Recovery(context, audit);
  await recovery.vet();
  await migrations.recover(await store.clusters.loadUnfinishedMigrations());
  health.start(recovery);

  return {
    dataDir,
    core,
    history,
    isDiskFull: store.isFull,
    migrations,
    health,
    clients,
    load,
    recovery,
    planner,
    scans,
    backups: new Backups(context, store, access, readDatabaseImage),
    access,
    idempotencyKeys: new IdempotencyKeys(store.idempotencyKeys, log),
    audit,
    viewOf: (cluster: Cluster) => clusterView(cluster, health, store.isFull(), migrations.active(cluster.name)?.id),
    async close(): Promise<void> {
      health.close();
      await migrations.close();
      admins.close();
      await store.close();
    },
  };
}

export type Coordinator = Awaited<ReturnType<typeof openCoordinator>>;
