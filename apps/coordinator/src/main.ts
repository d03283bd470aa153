import type { Logger } from 'pino';
import { Controller } from './controller/controller.ts';
import { Migrations } from './controller/migrations.ts';
import type { Tasks } from './controller/ports.ts';
import { COORDINATOR_ACTOR } from './model/change.ts';
import type { Cluster } from './model/records.ts';
import { readSettings } from './model/settings.ts';
import { keyTasks } from './movers/key-tasks.ts';
import { Admins } from './redis/admins.ts';
import { Newcomers } from './redis/newcomers.ts';
import { redisServers } from './redis/servers.ts';
import { Access } from './services/access/access.ts';
import { IdempotencyKeys } from './services/access/idempotency-keys.ts';
import { Trials } from './services/adoption/trials.ts';
import { Backups } from './services/backup/backups.ts';
import { Clients } from './services/diagnosis/clients.ts';
import { clusterView } from './services/diagnosis/cluster-view.ts';
import { Health } from './services/diagnosis/health.ts';
import { Load } from './services/diagnosis/load.ts';
import { isLight, offload } from './services/planning/offload.ts';
import { Planner } from './services/planning/planner.ts';
import { readDatabaseImage } from './store/database-image.ts';
import { Database } from './store/database.ts';
import { sqliteStore } from './store/sqlite-store.ts';
import { systemRuntime as runtime } from './system-runtime.ts';

export interface CoordinatorOptions {
  dataDir: string;
  log: Logger;
  adminToken: string;
}

/** Opens the data folder and wires the parts together. */
export async function openCoordinator({ dataDir, log, adminToken }: CoordinatorOptions) {
  const { access: accessSettings, timings, spoolBytes } = readSettings(process.env);
  const admins = new Admins(accessSettings);
  const store = sqliteStore(new Database(dataDir));
  const { audit, history } = store;
  const servers = redisServers(admins, log);
  const newcomers = new Newcomers(admins, servers, (runId) => controller.ownerOf(runId));
  const tasks: Tasks = {
    ...keyTasks({ admins, newcomers, dataDir, spoolBytes }),
    inheritSlots: (question) =>
      offload('inheritSlots', question, { light: isLight(question.strategy, question.nodes) }),
    async startFailback(name, to, slots) {
      const plan = await planner.create(name, { moves: [{ slots, to }] }, COORDINATOR_ACTOR);
      return (await migrations.start(name, { planId: plan.id }, COORDINATOR_ACTOR)).id;
    },
  };
  const ports = { store: store.clusters, servers, tasks, runtime, timings, log };
  const controller: Controller = new Controller(ports, await store.clusters.loadClusters());
  const migrations = new Migrations(controller, history);
  const health = new Health(controller);
  const clients = new Clients();
  const load = new Load(controller, admins, health, clients);
  const planner = new Planner(controller, admins, newcomers, history, load);
  const access = new Access(store.access, adminToken);
  await controller.detectStaleDatabase();
  await migrations.recover();
  controller.start();

  return {
    dataDir,
    log,
    controller,
    admins,
    newcomers,
    history,
    isDiskFull: store.isFull,
    migrations,
    health,
    clients,
    load,
    planner,
    trials: new Trials(admins),
    backups: new Backups(controller, store, access, readDatabaseImage),
    access,
    idempotencyKeys: new IdempotencyKeys(store.idempotencyKeys, log),
    audit,
    viewOf: (cluster: Cluster) =>
      clusterView(cluster, health, store.isFull(), controller.of(cluster.name).migration?.id),
    async close(): Promise<void> {
      health.close();
      await migrations.close();
      controller.stop();
      admins.close();
      await store.close();
    },
  };
}

export type Coordinator = Awaited<ReturnType<typeof openCoordinator>>;
