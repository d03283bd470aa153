import type { Coordinator } from '../../main.ts';
import type { Handlers } from '../handler.ts';

export const migrationHandlers = ({ planner, migrations }: Coordinator) =>
  ({
    createPlan: ({ name, body, actor }) => planner.create(name, body, actor),
    getPlan: ({ name, id }) => planner.get(name, id),
    startMigration: ({ name, body, actor }) => migrations.start(name, body, actor),
    listMigrations: ({ name, query }) => migrations.list(name, query),
    getMigration: ({ name, id }) => migrations.get(name, id),
    pauseMigration: ({ name, id }) => migrations.pause(name, id),
    resumeMigration: ({ name, id, body }) => migrations.resume(name, id, body.window),
    abortMigration: ({ name, id }) => migrations.abort(name, id),
    throttleMigration: ({ name, id, body }) => migrations.throttle(name, id, body.maxBytesPerSecond),
  }) satisfies Partial<Handlers>;
