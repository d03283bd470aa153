import type { Leader } from '../../leader.ts';
import { withCurrentVerdicts } from '../../services/diagnosis/removed-nodes.ts';
import type { Handlers } from '../handler.ts';

export const migrationHandlers = ({ planner, migrations, ...sources }: Leader) =>
  ({
    createPlan: ({ name, body, actor }) => planner.create(name, body, actor),
    getPlan: ({ name, id }) => planner.get(name, id),
    startMigration: ({ name, body, actor }) => migrations.start(name, body, actor),
    async listMigrations({ name, query }) {
      const page = await migrations.list(name, query);
      // Servers that left long ago may have other uses by now, so only those of the newest migration are contacted.
      const items = page.items.map((item, index) => withCurrentVerdicts(sources, item, index === 0));
      return { ...page, items: await Promise.all(items) };
    },
    getMigration: async ({ name, id }) => withCurrentVerdicts(sources, await migrations.get(name, id)),
    pauseMigration: ({ name, id }) => migrations.pause(name, id),
    resumeMigration: ({ name, id, body }) => migrations.resume(name, id, body.window),
    abortMigration: ({ name, id }) => migrations.abort(name, id),
    throttleMigration: ({ name, id, body }) => migrations.throttle(name, id, body.maxBytesPerSecond),
  }) satisfies Partial<Handlers>;
