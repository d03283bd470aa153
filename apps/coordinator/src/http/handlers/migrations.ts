import type { Coordinator } from '../../main.ts';
import { withCurrentVerdicts } from '../../services/diagnosis/removed-nodes.ts';
import type { Handlers } from '../handler.ts';

export const migrationHandlers = ({ planner, migrations, ...sources }: Coordinator) =>
  ({
    createPlan: ({ name, body, actor }) => planner.create(name, body, actor),
    getPlan: ({ name, id }) => planner.get(name, id),
    startMigration: ({ name, body, actor }) => migrations.start(name, body, actor),
    async listMigrations({ name, query }) {
      const page = await migrations.list(name, query);
      // Servers that left long ago may be anyone's by now, so a list asks only those of its first migration.
      const items = page.items.map((item, index) => withCurrentVerdicts(sources, item, index === 0));
      return { ...page, items: await Promise.all(items) };
    },
    getMigration: async ({ name, id }) => withCurrentVerdicts(sources, await migrations.get(name, id)),
    pauseMigration: ({ name, id }) => migrations.pause(name, id),
    resumeMigration: ({ name, id, body }) => migrations.resume(name, id, body.window),
    abortMigration: ({ name, id }) => migrations.abort(name, id),
    throttleMigration: ({ name, id, body }) => migrations.throttle(name, id, body.maxBytesPerSecond),
  }) satisfies Partial<Handlers>;
