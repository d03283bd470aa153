import { SlotwiseError } from '@slotwise/protocol';
import type { HistoryStore } from '../model/store.ts';
import type { Database } from './database.ts';

const UNSTARTED_PLANS_KEPT = 100;
const MIGRATIONS_KEPT = 500;

export function historyStore(db: Database): HistoryStore {
  const find = <T>(missing: string, sql: string, ...values: unknown[]) =>
    db.read(() => {
      const [found] = db.documents<T>(sql, ...values);
      if (!found) throw new SlotwiseError('not-found', missing);
      return found;
    });

  return {
    mapVersions: ({ id }, query) =>
      db.read(() => {
        const sql = 'SELECT version AS seq, version, created_at AS createdAt, reason FROM maps WHERE cluster_id = ?';
        return db.page(sql, [id], query);
      }),

    map: ({ id, name }, version) =>
      find(
        `Cluster ${name} keeps no map of version ${version}.`,
        'SELECT doc FROM maps WHERE cluster_id = ? AND version = ?',
        id,
        Number(version),
      ),

    savePlan: ({ id }, plan) =>
      db.write(() => {
        db.run('INSERT INTO plans VALUES (NULL, ?, ?, ?)', plan.view.id, id, JSON.stringify(plan));
        db.run(
          `DELETE FROM migrations WHERE seq IN
             (SELECT seq FROM migrations WHERE cluster_id = ? AND ended ORDER BY seq DESC LIMIT -1 OFFSET ?)`,
          id,
          MIGRATIONS_KEPT,
        );
        db.run(
          `DELETE FROM plans WHERE seq IN
             (SELECT seq FROM plans WHERE cluster_id = ? AND id NOT IN (SELECT plan_id FROM migrations)
              ORDER BY seq DESC LIMIT -1 OFFSET ?)`,
          id,
          UNSTARTED_PLANS_KEPT,
        );
      }),

    plan: (cluster, id) =>
      find(
        `Cluster ${cluster.name} has no plan ${id}.`,
        'SELECT doc FROM plans WHERE cluster_id = ? AND id = ?',
        cluster.id,
        id,
      ),

    migration: (cluster, id) =>
      find(
        `Cluster ${cluster.name} has no migration ${id}.`,
        'SELECT doc FROM migrations WHERE cluster_id = ? AND id = ?',
        cluster.id,
        id,
      ),

    migrations: ({ id }, query) =>
      db.read(() =>
        db.documentPage("SELECT seq, doc ->> 'view' AS doc FROM migrations WHERE cluster_id = ?", [id], query),
      ),
  };
}
