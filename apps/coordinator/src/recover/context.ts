import type { Migration, Plan, PlanRequest, StartMigration } from '@slotwise/protocol';
import type { Health } from '../observe/health.ts';
import type { Core } from '../publish/core.ts';

/** What acting on failures needs of the rest of the coordinator. */
export interface Context {
  core: Core;
  health: Health;
  planner: { create(name: string, request: PlanRequest, actor: string): Promise<Plan> };
  migrations: {
    active(name: string): Migration | undefined;
    get(name: string, id: string): Migration;
    start(name: string, request: StartMigration, actor: string): Migration;
    interrupt(name: string, reason: string): Promise<void>;
  };
}

/** Something that the coordinator did unasked, for the log and the audit log. */
export interface Deed {
  action: string;
  detail: string;
}

export const SELF = 'coordinator';

/** Fails the cluster's migration, if any, and works under the data lock once that has tidied up. */
export async function takeOver<T>(context: Context, name: string, reason: string, work: () => Promise<T>): Promise<T> {
  const { core, migrations } = context;
  await migrations.interrupt(name, reason);
  return core.locks.data(name, work);
}
