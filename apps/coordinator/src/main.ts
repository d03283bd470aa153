import type { Logger } from 'pino';
import { Access } from './services/access/access.ts';
import { auditMigrationEnds } from './services/access/migration-ends.ts';
import { Replays } from './services/access/replays.ts';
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
import { AccessStore } from './store/access-store.ts';
import { AuditStore } from './store/audit-store.ts';
import { BackupStore } from './store/backup-store.ts';
import { ClusterStore } from './store/cluster-store.ts';
import { Database } from './store/database.ts';
import { MigrationStore } from './store/migration-store.ts';
import type { Cluster } from './model/records.ts';
import { ReplayStore } from './store/replay-store.ts';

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
  const clusterStore = new ClusterStore(db);
  const core: Core = { publisher: new Publisher(clusterStore, admins, log), admins, locks: new Locks(), log };
  const migrationStore = new MigrationStore(db);
  const migrations = new Migrations(core, migrationStore);
  const audit = new AuditStore(db);
  auditMigrationEnds(migrations, audit, log);
  const health = new Health(core, settings.timings);
  const clients = new Clients();
  const load = new Load(core, health, clients);
  const planner = new Planner(core, migrationStore, load);
  const access = new Access(new AccessStore(db), adminToken);
  const scans = new Scans();
  const context = { core, health, planner, migrations, scans };
  const recovery = new Recovery(context, audit);
  await recovery.vet();
  migrations.recover();
  health.start(recovery);

  return {
    dataDir,
    core,
    clusterStore,
    migrations,
    health,
    clients,
    load,
    recovery,
    planner,
    scans,
    backups: new Backups(context, new BackupStore(db), access),
    access,
    witnessed: db.witnessed.bind(db),
    replays: new Replays(new ReplayStore(db), log),
    audit,
    viewOf: (cluster: Cluster) => clusterView(cluster, health, migrations.active(cluster.name)?.id),
    async close(): Promise<void> {
      health.close();
      await migrations.close();
      admins.close();
      db.close();
    },
  };
}

export type Coordinator = Awaited<ReturnType<typeof openCoordinator>>;
