import type { ClusterMap, MapVersion, Page, PageQuery } from '@slotwise/protocol';
import type { Database } from './database.ts';
import type { Cluster } from '../model/records.ts';

const MAPS_KEPT = 1000;

export class ClusterStore {
  constructor(private readonly db: Database) {}

  all(): Cluster[] {
    return this.db.documents('SELECT doc FROM clusters');
  }

  /** Stores a cluster, its new map if it has one, and whatever `alongside` writes, all or nothing. */
  save(cluster: Cluster, map?: { text: string; reason: string }, alongside?: () => void): void {
    const { id, name, version } = cluster;
    this.db.transaction(() => {
      this.db.run(
        'INSERT INTO clusters VALUES (?, ?, ?) ON CONFLICT (id) DO UPDATE SET doc = excluded.doc',
        id,
        name,
        JSON.stringify(cluster),
      );
      if (map) {
        const now = new Date().toISOString();
        this.db.run('INSERT INTO maps VALUES (?, ?, ?, ?, ?)', id, version, now, map.reason, map.text);
        this.db.run('DELETE FROM maps WHERE cluster_id = ? AND version <= ?', id, version - MAPS_KEPT);
      }
      alongside?.();
    });
  }

  delete(clusterId: string): void {
    this.db.run('DELETE FROM clusters WHERE id = ?', clusterId);
  }

  versions(clusterId: string, query: PageQuery): Page<MapVersion> {
    const sql = 'SELECT version AS seq, version, created_at AS createdAt, reason FROM maps WHERE cluster_id = ?';
    return this.db.page(sql, [clusterId], query);
  }

  map(clusterId: string, version: number): ClusterMap | undefined {
    return this.db.documents<ClusterMap>(
      'SELECT doc FROM maps WHERE cluster_id = ? AND version = ?',
      clusterId,
      version,
    )[0];
  }
}
