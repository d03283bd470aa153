import type { Cluster, StoredMigration } from '../model/records.ts';
import type { Commit } from '../model/store.ts';
import { mayUseReserve, saveCluster, saveMigration } from './cluster-store.ts';
import type { Database } from './database.ts';

/** The writes of the publisher and of migration jobs, which rely on nothing else running until they return. */
export class SynchronousWrites {
  constructor(private readonly db: Database) {}

  /** Stores a cluster, its new map if it has one, and whatever `alongside` writes, all or nothing. */
  save(cluster: Cluster, map?: Commit['map'], alongside?: () => void): void {
    this.db.transaction(
      () => {
        saveCluster(this.db, cluster, map);
        alongside?.();
      },
      () => mayUseReserve(this.db, { clusterId: cluster.id, map }),
    );
  }

  delete(clusterId: string): void {
    this.db.transaction(() => this.db.run('DELETE FROM clusters WHERE id = ?', clusterId));
  }

  saveMigration(migration: StoredMigration): void {
    this.db.transaction(() => saveMigration(this.db, migration));
  }
}
