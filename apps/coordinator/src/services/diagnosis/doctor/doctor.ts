import { statfs } from 'node:fs/promises';
import {
  counted,
  type DatabaseView,
  type Diagnosis,
  type Finding,
  hasEnded,
  type Migration,
  type Page,
  type PageQuery,
  whole,
} from '@slotwise/protocol';
import { megabytes } from '../../../model/figures.ts';
import type { Controller } from '../../../controller/controller.ts';
import type { Admins } from '../../../redis/admins.ts';
import type { HistoryStore } from '../../../model/store.ts';
import type { Cluster } from '../../../model/records.ts';
import type { ClientReports } from '../client-reports.ts';
import type { Health } from '../health.ts';
import type { Detail, LoadEstimator } from '../load-estimator.ts';
import { databaseViews } from '../database-views.ts';
import { nodeView } from '../cluster-view.ts';
import { acknowledgeable, splitAcknowledged } from './acknowledgements.ts';
import { failoverFindings, oldClientFindings, replicaFindings, standbyFindings } from './replicas.ts';
import { replicaSettingFindings } from './replica-settings.ts';
import { balanceFindings } from './balance.ts';
import { dataSafetyFindings } from './data-safety.ts';
import { homeFindings } from './homes.ts';
import { groupFindings } from './key-groups.ts';
import { downFinding, examineNode, formerServerFinding } from './nodes.ts';
import { firstFew } from './wording.ts';
import { savedFileFindings } from './saved-files.ts';
import { unsealedFindings } from './seal-findings.ts';

const SEVERITIES = ['critical', 'warning', 'info'];
const LOW_DISK_BYTES = 100 * 2 ** 20;
/** An SDK reports a new map at once, so it counts as lagging after this long. */
const LAG_TOLERATED_MS = 2000;

export interface DoctorDependencies {
  controller: Controller;
  admins: Admins;
  health: Health;
  load: LoadEstimator;
  clients: ClientReports;
  history: HistoryStore;
  dataDir: string;
  isDiskFull: () => boolean;
  countCoordinators: () => number;
  migrations: { list(name: string, query: PageQuery): Promise<Page<Migration>> };
}

export interface Examination extends Diagnosis {
  /** How many clients use each node without Slotwise, for the nodes that answered. */
  outsideClients: Map<string, number | undefined>;
  lastMigration: Migration | undefined;
  databases: DatabaseView[];
}

/**
 * Finds what is wrong with a cluster, worst first. It changes nothing, and costs the nodes no more than a load sample.
 */
export async function diagnose(dependencies: DoctorDependencies, name: string, detail?: Detail): Promise<Examination> {
  const { controller, health, load } = dependencies;
  const samples = await load.samples(name, detail);
  const slotLoad = load.bySlot(name, [...samples.values()]);
  const published = controller.current(name);
  const { cluster } = published;
  const evidence = { published, load: slotLoad, samples, keyRates: dependencies.clients.keyRates(cluster) };
  const [migration] = (await dependencies.migrations.list(name, { limit: 1 })).items;
  const moving = migration !== undefined && !hasEnded(migration);
  const down = cluster.nodes.filter(({ id }) => health.liveness(cluster, id)?.isLive === false);
  const live = cluster.nodes.filter((node) => !down.includes(node));
  const settled =
    !moving && !cluster.outdated && down.length === 0 && cluster.nodes.every(({ lentSlots }) => !lentSlots);
  const results = await Promise.all(
    live.map((node) =>
      examineNode(dependencies, cluster, node, moving || cluster.outdated ? undefined : samples.get(node.id)?.strays),
    ),
  );
  const all = [
    ...outdatedFindings(cluster),
    ...dataSafetyFindings(cluster),
    ...unsealedFindings(cluster),
    ...savedFileFindings(controller.of(name)),
    ...(await diskFindings(dependencies)),
    ...down.map((node) => downFinding(cluster, node, nodeView(cluster, node, health))),
    ...cluster.nodes.flatMap((node) =>
      node.replicas ? replicaFindings(cluster, nodeView(cluster, node, health)) : [],
    ),
    ...controller.cluster(name).nodes.flatMap((node) => failoverFindings(controller.of(name), node)),
    ...standbyFindings(cluster, dependencies.countCoordinators()),
    ...(await replicaSettingFindings(controller.of(name), dependencies.admins)),
    ...oldClientFindings(cluster, dependencies.clients),
    ...Array.from(controller.of(name).blockedGoals(), troubleFinding),
    ...controller
      .of(name)
      .openFormerServers()
      .map((server) => formerServerFinding(cluster, server)),
    ...results.flatMap(({ findings }) => findings),
    ...balanceFindings(evidence, load.hotSpots(name, slotLoad.callsPerSecond), settled),
    ...(settled ? [...homeFindings(evidence), ...groupFindings(published, slotLoad)] : []),
    ...(await lagFindings(dependencies, cluster)),
    ...migrationFindings(migration),
  ].sort((a, b) => SEVERITIES.indexOf(a.severity) - SEVERITIES.indexOf(b.severity));
  return {
    ...splitAcknowledged(cluster, all),
    outsideClients: new Map(live.map(({ id }, index) => [id, results[index]!.outsideClients])),
    lastMigration: migration,
    databases: cluster.keyMapping.spread ? databaseViews(published, samples).items : [],
  };
}

function outdatedFindings({ name, outdated }: Cluster): Finding[] {
  if (!outdated) return [];
  return [
    {
      code: 'file-outdated',
      severity: 'critical',
      title: "The coordinator's database is behind the nodes",
      evidence: outdated.reason,
      remedy: `Nothing is repaired or moved meanwhile. Make sure that no other coordinator runs this cluster, then run: slotwise catch-up ${name}`,
    },
  ];
}

async function diskFindings({ dataDir, isDiskFull }: DoctorDependencies): Promise<Finding[]> {
  const { bavail, bsize } = await statfs(dataDir);
  const isFull = isDiskFull();
  if (!isFull && bavail * bsize >= LOW_DISK_BYTES) return [];
  return [
    {
      code: 'disk-low',
      severity: 'critical',
      title: `The coordinator's disk is ${isFull ? 'full or failing' : 'nearly full'}`,
      evidence: `It has ${megabytes(bavail * bsize)} free.`,
      remedy: 'Free some space. On a full disk no map can be published, so a node that restarts stays unused.',
    },
  ];
}

const troubleFinding = ([job, error]: [string, string]): Finding => ({
  code: 'recovery-waiting',
  severity: 'warning',
  title: `The coordinator cannot yet ${job}`,
  evidence: error,
  remedy: 'It keeps trying, and goes on by itself once the cause is removed.',
});

async function lagFindings({ clients, history }: DoctorDependencies, cluster: Cluster): Promise<Finding[]> {
  const { items } = await history.mapVersions(cluster, { limit: 100 });
  const due = items.find(({ createdAt }) => Date.now() - Date.parse(createdAt) > LAG_TOLERATED_MS)?.version ?? 0;
  const behind = clients.all(cluster, ({ mapVersion }) => mapVersion < due);
  if (behind.length === 0) return [];
  return [
    {
      code: 'client-lag',
      severity: 'warning',
      title: 'Some SDKs have an old map',
      evidence: `The map is at ${cluster.version}. ${firstFew(behind.map(({ name, address, mapVersion }) => `${name} at ${address} has ${mapVersion}`))}.`,
      remedy:
        'Their data is safe, since nodes refuse them and they then catch up. Look for a proxy that buffers or cuts the event stream.',
    },
  ];
}

function migrationFindings(migration: Migration | undefined): Finding[] {
  if (!migration) return [];
  const { id, state, slotsMoved, slotsTotal, keyMapping, reason = '' } = migration;
  const moved = keyMapping
    ? `The key mapping has ${keyMapping.version ? '' : 'not '}changed.`
    : `${whole(slotsMoved)} of its ${counted(slotsTotal, 'slot')} have moved.`;
  const evidence = `${moved} ${reason}`.trim();
  if (state === 'paused') {
    return [
      {
        code: 'migration-paused',
        severity: 'info',
        title: `Migration ${id} is paused`,
        evidence,
        remedy: 'Resume or abort it. No other can start meanwhile.',
      },
    ];
  }
  if (state !== 'failed' && !(state === 'aborted' && slotsMoved > 0)) return [];
  return [
    {
      ...acknowledgeable('migration-unfinished', id),
      severity: state === 'failed' ? 'warning' : 'info',
      title: `The last migration ${state === 'failed' ? 'failed' : 'was aborted part of the way'}`,
      evidence,
      remedy: 'Move the rest once the cause is removed, or plan its reverse.',
      plan: { finish: id },
    },
  ];
}
