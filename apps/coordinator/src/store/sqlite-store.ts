import type { Store } from '../model/store.ts';
import { accessStore } from './access-store.ts';
import { auditStore } from './audit-store.ts';
import { backupStore } from './backup-store.ts';
import { clusterStore } from './cluster-store.ts';
import type { Database } from './database.ts';
import { historyStore } from './history-store.ts';
import { idempotencyStore } from './idempotency-store.ts';

export const sqliteStore = (db: Database): Store => ({
  clusters: clusterStore(db),
  history: historyStore(db),
  access: accessStore(db),
  idempotencyKeys: idempotencyStore(db),
  audit: auditStore(db),
  backups: backupStore(db),
  isFull: () => db.isFull(),
  close: () => Promise.resolve(db.close()),
});
