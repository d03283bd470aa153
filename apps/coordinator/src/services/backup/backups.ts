import type { Backup, RestoreReport } from '@slotwise/protocol';
import type { Access } from '../access/access.ts';
import { Archive, type BackupStore } from '../../store/backup-store.ts';
import type { Cluster } from '../../model/records.ts';
import { type Context, takeOver } from '../../recover/context.ts';
import { lagBehind, surveyMaps } from '../../recover/outdated.ts';

type Outcome = Pick<RestoreReport['clusters'][number], 'outcome' | 'detail'>;

/** Backs up and restores a running coordinator. */
export class Backups {
  constructor(
    private readonly context: Context,
    private readonly store: BackupStore,
    private readonly access: Access,
  ) {}

  async make(): Promise<Backup> {
    const clusters = this.context.core.publisher.clusters().map(({ name, version }) => ({ name, version }));
    return {
      format: 'slotwise-backup',
      createdAt: new Date().toISOString(),
      clusters,
      database: await this.store.export(),
    };
  }

  /** It never goes back to an earlier state of a cluster, since it could not take its nodes back with it. */
  async restore(backup: Backup): Promise<RestoreReport> {
    const archive = await Archive.open(backup.database);
    try {
      const { publisher } = this.context.core;
      const report: RestoreReport = { clusters: [], tokensRestored: 0 };
      // Before any cluster, so that a restore which is cut short can be run again.
      this.access.endRevoked(this.store.importRevocations(archive));
      if (publisher.clusters().length === 0) {
        this.store.importAudit(archive);
        report.tokensRestored += this.store.importTokens(archive, null);
      }
      for (const cluster of archive.clusters()) {
        const { id, name, version } = cluster;
        report.clusters.push({ name, version, ...(await this.#restore(archive, cluster)) });
        const isHere = publisher.has(name) && publisher.cluster(name).id === id;
        if (isHere) report.tokensRestored += this.store.importTokens(archive, id);
      }
      return report;
    } finally {
      archive.close();
    }
  }

  async #restore(archive: Archive, cluster: Cluster): Promise<Outcome> {
    const { core } = this.context;
    const skipped = this.#reasonToSkip(cluster);
    if (skipped) return skipped;
    return takeOver(this.context, cluster.name, 'A newer state of the cluster was restored.', () =>
      core.locks.admission(async (): Promise<Outcome> => {
        const outdated = await this.#doubtAbout(archive, cluster);
        const overtaken = this.#reasonToSkip(cluster);
        if (overtaken) return overtaken;
        core.publisher.restore({ ...cluster, outdated }, () => this.store.importHistory(archive, cluster));
        if (!outdated) return { outcome: 'restored', detail: `Its nodes hold map ${cluster.version} too.` };
        return { outcome: 'outdated', detail: `${outdated.reason} Run: slotwise catch-up ${cluster.name}` };
      }),
    );
  }

  #reasonToSkip({ id, name, version }: Cluster): Outcome | undefined {
    const { publisher } = this.context.core;
    if (!publisher.has(name)) return undefined;
    const present = publisher.cluster(name);
    if (present.id !== id) return { outcome: 'skipped', detail: 'This coordinator has another cluster of that name.' };
    if (present.version < version) return undefined;
    const age =
      present.version > version
        ? `The backup is older: this coordinator is at map ${present.version}`
        : 'This coordinator has the same map';
    return { outcome: 'skipped', detail: `${age}, and keeps it.` };
  }

  /** A backup is trusted only where the nodes bear it out. */
  async #doubtAbout(archive: Archive, cluster: Cluster): Promise<Cluster['outdated']> {
    const { id, name, version } = cluster;
    const heads = (await surveyMaps(this.context.core, cluster)).sort((a, b) => b.head.version - a.head.version);
    const lag = heads.map(({ node, head }) => lagBehind(cluster, node, head)).find(Boolean);
    if (lag ?? cluster.outdated) return lag ?? cluster.outdated;
    if (archive.wasMigrating(cluster)) {
      return { version, reason: `The backup of cluster ${name} was made during a migration, which may have gone on.` };
    }
    if (heads.some(({ head }) => head.clusterId === id && head.version === version)) return undefined;
    return { version, reason: `No node of cluster ${name} that answers holds the backup's map ${version}.` };
  }
}
