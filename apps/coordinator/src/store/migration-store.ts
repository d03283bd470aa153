import { hasEnded, type Migration, type Page, type PageQuery, SlotwiseError } from '@slotwise/protocol';
import type { Database } from './database.ts';
import type { Cluster, StoredMigration, StoredPlan } from '../model/records.ts';

const UNSTARTED_PLANS_KEPT = 100;
const MIGRATIONS_KEPT = 500;

/** Plans, and the migrations that run them. */
export class MigrationStore {
  constructor(private readonly db: Database) {}

  savePlan(cluster: Cluster, plan: StoredPlan): void {
    this.db.transaction(() => {
      this.db.run('INSERT INTO plans VALUES (NULL, ?, ?, ?)', plan.view.id, cluster.id, JSON.stringify(plan));
      this.db.run(
        `DELETE FROM migrations WHERE seq IN
           (SELECT seq FROM migrations WHERE cluster_id = ? AND ended ORDER BY seq DESC LIMIT -1 OFFSET ?)`,
        cluster.id,
        MIGRATIONS_KEPT,
      );
      this.db.run(
        `DELETE FROM plans WHERE seq IN
           (SELECT seq FROM plans WHERE cluster_id = ? AND id NOT IN (SELECT plan_id FROM migrations)
            ORDER BY seq DESC LIMIT -1 OFFSET ?)`,
        cluster.id,
        UNSTARTED_PLANS_KEPT,
      );
    });
  }

  plan(cluster: Cluster, id: string): StoredPlan {
    return this.#one('plan', cluster, id);
  }

  migration(cluster: Cluster, id: string): StoredMigration {
    return this.#one('migration', cluster, id);
  }

  #one<T>(kind: 'plan' | 'migration', cluster: Cluster, id: string): T {
    const [found] = this.db.documents<T>(`SELECT doc FROM ${kind}s WHERE cluster_id = ? AND id = ?`, cluster.id, id);
    if (!found) throw new SlotwiseError('not-found', `Cluster ${cluster.name} has no ${kind} ${id}.`);
    return found;
  }

  saveMigration(migration: StoredMigration): void {
    this.db.run(
      `INSERT INTO migrations VALUES (NULL, ?, ?, ?, ?, ?)
       ON CONFLICT (id) DO UPDATE SET ended = excluded.ended, doc = excluded.doc`,
      migration.view.id,
      migration.clusterId,
      migration.view.planId,
      Number(hasEnded(migration.view)),
      JSON.stringify(migration),
    );
  }

  unfinished(): StoredMigration[] {
    return this.db.documents('SELECT doc FROM migrations WHERE NOT ended');
  }

  migrations(cluster: Cluster, query: PageQuery): Page<Migration> {
    const sql = "SELECT seq, doc ->> 'view' AS view FROM migrations WHERE cluster_id = ?";
    const { items, next } = this.db.page<{ view: string }>(sql, [cluster.id], query);
    return { items: items.map(({ view }) => JSON.parse(view) as Migration), next };
  }
}
