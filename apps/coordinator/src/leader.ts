import type { Check, CheckedCluster } from '@slotwise/protocol';
import type { Logger } from 'pino';
import { Controller } from './controller/controller.ts';
import { Migrations } from './controller/migrations.ts';
import type { Tasks } from './controller/ports.ts';
import type { Term } from './controller/term.ts';
import { COORDINATOR_ACTOR } from './model/change.ts';
import type { Cluster } from './model/records.ts';
import type { Settings } from './model/settings.ts';
import type { Store } from './model/store.ts';
import { systemRuntime as runtime } from './model/system-runtime.ts';
import { keyTasks } from './movers/key-tasks.ts';
import { Admins } from './redis/admins.ts';
import { Newcomers } from './redis/newcomers.ts';
import { redisServers } from './redis/servers.ts';
import type { Access } from './services/access/access.ts';
import { IdempotencyKeys } from './services/access/idempotency-keys.ts';
import { Trials } from './services/adoption/trials.ts';
import { Backups } from './services/backup/backups.ts';
import { ClientReports } from './services/diagnosis/client-reports.ts';
import { clusterView } from './services/diagnosis/cluster-view.ts';
import { Health } from './services/diagnosis/health.ts';
import { LoadEstimator } from './services/diagnosis/load-estimator.ts';
import { isQuick, runPlacement } from './services/planning/placement-pool.ts';
import { Planner } from './services/planning/planner.ts';

interface LeaderOptions {
  dataDir: string;
  log: Logger;
  settings: Settings;
  store: Store;
  access: Access;
  term: Term;
  /** How many coordinators are running, this one included. */
  countCoordinators: () => number;
}

/** Wires the parts that only the leader has. They start from the stored state, and stop when the term ends. */
export async function openLeader({ dataDir, log, settings, store, access, term, countCoordinators }: LeaderOptions) {
  const stored = await store.clusters.loadClusters();
  term.ended.throwIfAborted();
  const { timings, spoolBytes } = settings;
  const admins = new Admins(settings.access);
  const { audit, history } = store;
  const servers = redisServers(admins, log);
  const newcomers = new Newcomers(admins, servers, (runId) => controller.ownerOf(runId));
  const tasks: Tasks = {
    ...keyTasks({ admins, newcomers, log, dataDir, spoolBytes }),
    inheritSlots: (question) =>
      runPlacement('inheritSlots', question, { inline: isQuick(question.strategy, question.nodes) }),
    async startFailback(name, to, slots) {
      const plan = await planner.create(name, { moves: [{ slots, to }] }, COORDINATOR_ACTOR);
      await migrations.start(name, { planId: plan.id }, COORDINATOR_ACTOR);
    },
  };
  const ports = { term, store: store.clusters, servers, tasks, runtime, timings, log };
  const controller: Controller = new Controller(ports, stored);
  const migrations = new Migrations(controller, history);
  const health = new Health(controller);
  const clients = new ClientReports();
  const load = new LoadEstimator(controller, admins, health, clients);
  const planner = new Planner(controller, admins, newcomers, history, load);
  term.ended.addEventListener('abort', () => (health.close(), admins.close()));
  await controller.detectStaleDatabase();
  await migrations.recover();
  controller.start();

  const viewOf = (cluster: Cluster) =>
    clusterView(cluster, health, store.isFull(), controller.of(cluster.name).migration?.id);
  return {
    term,
    dataDir,
    log,
    controller,
    admins,
    newcomers,
    history,
    isDiskFull: store.isFull,
    countCoordinators,
    migrations,
    health,
    clients,
    load,
    planner,
    trials: new Trials(admins, load, clients),
    backups: new Backups(controller, store, access),
    access,
    idempotencyKeys: new IdempotencyKeys(store.idempotencyKeys, log),
    audit,
    viewOf,
    /** A cluster after a change, with the warnings of that change's checks. */
    checkedViewOf: (name: string, checks: Check[]): CheckedCluster => ({
      ...viewOf(controller.cluster(name)),
      checks: checks.length > 0 ? checks : undefined,
    }),
  };
}

export type Leader = Awaited<ReturnType<typeof openLeader>>;
