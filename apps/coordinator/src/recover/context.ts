import type { Migration, Plan, PlanRequest, StartMigration } from '@slotwise/protocol';
import type { Health } from '../services/diagnosis/health.ts';
import type { Core } from '../publish/core.ts';
import type { Scans } from './scans.ts';

/** What acting on failures needs of the rest of the coordinator. */
export interface Context {
  core: Core;
  health: Health;
  scans: Scans;
  planner: { create(name: string, request: PlanRequest, actor: string): Promise<Plan> };
  migrations: {
    active(name: string): Migration | undefined;
    get(name: string, id: string): Promise<Migration>;
    start(name: string, request: StartMigration, actor: string): Promise<Migration>;
    interrupt(name: string, reason: string): Promise<void>;
  };
}

/** Something that the coordinator did unasked, for the log and the audit log. */
export interface Deed {
  action: string;
  detail: string;
}

export const SELF = 'coordinator';

/** Fails the cluster's migration and scans, if any, and works under the data lock once they have tidied up. */
export async function takeOver<T>(context: Context, name: string, reason: string, work: () => Promise<T>): Promise<T> {
  const { core, migrations, scans } = context;
  // The migration may be waiting for the lock behind a scan, and another scan may begin while it ends.
  scans.interrupt(name, reason);
  await migrations.interrupt(name, reason);
  scans.interrupt(name, reason);
  return core.locks.data(name, work);
}
