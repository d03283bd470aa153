import type { Backup, RestoreReport } from '@slotwise/protocol';
import pLimit from 'p-limit';
import type { BackupRecords } from '../../model/backup-records.ts';
import type { Store } from '../../model/store.ts';
import type { Access } from '../access/access.ts';
import type { Cluster } from '../../model/records.ts';
import type { Controller } from '../../controller/controller.ts';
import { detectStaleDatabase } from '../../decide/stale-database.ts';
import { type BackedUpCluster, readContents } from './contents.ts';

type Outcome = Pick<RestoreReport['clusters'][number], 'outcome' | 'detail'>;

/** Backs up and restores a running coordinator. */
export class Backups {
  /** Backups and restores take turns, so that no backup holds half of a restore. */
  readonly #oneAtATime = pLimit(1);

  constructor(
    private readonly controller: Controller,
    private readonly store: Pick<Store, 'backups'>,
    private readonly access: Pick<Access, 'endRevoked'>,
  ) {}

  make(): Promise<Backup> {
    const clusters: Backup['clusters'] = [];
    async function* listingClusters(records: BackupRecords): BackupRecords {
      for await (const batch of records) {
        for (const record of batch) {
          if (record.kind !== 'cluster') continue;
          const { name, version } = JSON.parse(record.doc) as Cluster;
          clusters.push({ name, version });
        }
        yield batch;
      }
    }
    return this.#oneAtATime(async () => ({
      format: 'slotwise-backup' as const,
      createdAt: new Date().toISOString(),
      clusters,
      database: await this.store.backups.encodeArchive(listingClusters(this.store.backups.export())),
    }));
  }

  /** Restores a backup. A cluster is never set back to an earlier state, since its nodes would not go back with it. */
  restore(backup: Backup): Promise<RestoreReport> {
    return this.#oneAtATime(async () => {
      const contents = await readContents(this.store.backups.decodeArchive(backup.database));
      const { controller } = this;
      const { backups } = this.store;
      const report: RestoreReport = { clusters: [], tokensRestored: 0 };
      const importTokensOf = async (id: string | null) => {
        report.tokensRestored += await backups.importTokens(
          contents.tokens.filter(({ clusterId }) => clusterId === id),
        );
      };
      // These come before any cluster, so that a restore which is cut short can be run again.
      await backups.importRevocations(contents.revokedTokenIds);
      this.access.endRevoked(new Set(contents.revokedTokenIds));
      if (controller.clusters().length === 0) {
        await backups.importAudit(contents.audit);
        await importTokensOf(null);
      }
      for (const backedUp of contents.clusters) {
        const { id, name, version } = backedUp.cluster;
        report.clusters.push({ name, version, ...(await this.#restoreCluster(backedUp)) });
        if (!controller.has(name) || controller.cluster(name).id !== id) continue;
        await importTokensOf(id);
        for (const batch of backedUp.history.slice(1)) await backups.importOlderHistory(batch);
      }
      return report;
    });
  }

  /** Commits a cluster together with its newest history. The rest could make one transaction last for seconds. */
  async #restoreCluster({ history: [history = []], wasMigrating, cluster }: BackedUpCluster): Promise<Outcome> {
    const skipped = this.#reasonToSkip(cluster);
    if (skipped) return skipped;
    const outdated = await this.#checkAgainstNodes(cluster, wasMigrating);
    const isRestored = await this.controller.restore({ ...cluster, outdated }, { history });
    if (!isRestored) return this.#reasonToSkip(cluster)!;
    if (!outdated) return { outcome: 'restored', detail: `Its nodes hold map ${cluster.version} too.` };
    return { outcome: 'outdated', detail: `${outdated.reason} Run: slotwise catch-up ${cluster.name}` };
  }

  #reasonToSkip({ id, name, version }: Cluster): Outcome | undefined {
    const { controller } = this;
    if (!controller.has(name)) return undefined;
    const present = controller.cluster(name);
    if (present.id !== id) return { outcome: 'skipped', detail: 'This coordinator has another cluster of that name.' };
    if (present.version < version) return undefined;
    const age =
      present.version > version
        ? `The backup is older: this coordinator is at map ${present.version}`
        : 'This coordinator has the same map';
    return { outcome: 'skipped', detail: `${age}, and keeps it.` };
  }

  /** Gives the reason why a restored cluster is outdated, unless its nodes show that the backup is current. */
  async #checkAgainstNodes(cluster: Cluster, wasMigrating: boolean): Promise<Cluster['outdated']> {
    const { id, name, version } = cluster;
    const survey = await this.controller.survey(cluster);
    const lags = survey.flatMap(({ node, seen }) => detectStaleDatabase(cluster, node, seen) ?? []);
    const [lag] = lags.sort((a, b) => b.version - a.version);
    if (lag ?? cluster.outdated) return lag ?? cluster.outdated;
    if (wasMigrating) {
      return { version, reason: `The backup of cluster ${name} was made during a migration, which may have gone on.` };
    }
    if (survey.some(({ seen: { head } }) => head?.clusterId === id && head.version === version)) return undefined;
    return { version, reason: `No node of cluster ${name} that answers holds the backup's map ${version}.` };
  }
}
