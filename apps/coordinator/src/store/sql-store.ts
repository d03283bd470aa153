import type { Store } from '../model/store.ts';
import { accessStore } from './access-store.ts';
import { auditStore } from './audit-store.ts';
import { backupStore } from './backup-store.ts';
import { clusterStore } from './cluster-store.ts';
import { Database } from './database.ts';
import type { Driver } from './driver.ts';
import { historyStore } from './history-store.ts';
import { idempotencyStore } from './idempotency-store.ts';
import { leaseStore } from './lease-store.ts';

/** Brings a database's schema up to date, and gives the store on it. */
export async function openStore(driver: Driver): Promise<Store> {
  const db = await Database.open(driver);
  const { secret } = await db.read((queries) =>
    queries.selectFrom('leadership').select('secret').executeTakeFirstOrThrow(),
  );
  return {
    clusters: clusterStore(db),
    history: historyStore(db),
    access: accessStore(db),
    idempotencyKeys: idempotencyStore(db),
    audit: auditStore(db),
    backups: backupStore(db),
    leases: leaseStore(db),
    secret,
    listen: (listener) => driver.sharing?.listen(listener),
    isFull: () => driver.isFull(),
    close: () => driver.close(),
  };
}
