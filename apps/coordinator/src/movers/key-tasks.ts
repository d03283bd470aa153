import type { Tasks } from '../controller/ports.ts';
import { ReplyError } from '../redis/connection.ts';
import { deleteScriptCopies } from '../redis/libraries.ts';
import { Worker } from '../redis/worker.ts';
import { attempt, tidy } from './attempt.ts';
import type { MoverEnvironment } from './crew.ts';
import { sweep } from './sweep.ts';

/** The controller's tasks that change keys on real servers. */
export function keyTasks(environment: MoverEnvironment): Omit<Tasks, 'inheritSlots' | 'startFailback'> {
  const { admins } = environment;
  return {
    attempt: (job) => attempt(job, environment),
    tidy: (job) => tidy(job, environment),
    deleteScriptCopies: (login) => Worker.use(admins, login, deleteScriptCopies),
    async sweep(cluster, node) {
      await sweep(cluster, admins, node);
    },
    async purgeSlots(cluster, node, slots) {
      const { mapper } = cluster.published;
      const login = await cluster.createWorker(node);
      await Worker.use(admins, login, (worker) => worker.purge((key) => slots.has(mapper.slotOf(key))));
    },
    empty: (login) =>
      Worker.use(admins, login, async (worker) => {
        await worker.connection.call('FLUSHDB', 'ASYNC').catch((error) => {
          // Careful operators rename it away.
          if (error instanceof ReplyError) return worker.purge(() => true);
          throw error;
        });
      }),
  };
}
