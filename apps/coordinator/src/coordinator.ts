import type { Logger } from 'pino';
import { Admins } from './nodes/admins.ts';
import type { Core } from './publish/core.ts';
import { Locks } from './publish/locks.ts';
import { Publisher } from './publish/publisher.ts';
import { ClusterStore } from './store/cluster-store.ts';
import { Database } from './store/database.ts';

export interface CoordinatorOptions {
  dataDir: string;
  log: Logger;
}

/** Opens the data folder and wires the parts together. */
export function openCoordinator({ dataDir, log }: CoordinatorOptions) {
  const db = new Database(dataDir);
  const clusterStore = new ClusterStore(db);
  const admins = new Admins();
  const core: Core = { publisher: new Publisher(clusterStore, admins, log), admins, locks: new Locks(), log };

  return {
    core,
    clusterStore,
    close(): void {
      admins.close();
      db.close();
    },
  };
}

export type Coordinator = ReturnType<typeof openCoordinator>;
