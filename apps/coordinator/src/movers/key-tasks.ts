import type { Tasks } from '../controller/ports.ts';
import { removeOurLua } from '../redis/libraries.ts';
import { replicate } from '../redis/replicate.ts';
import { Worker } from '../redis/worker.ts';
import { attempt, tidy } from './attempt.ts';
import type { MoverEnvironment } from './attempt-workers.ts';
import { checkPlan } from './checks.ts';
import { sweep, withWorkers } from './strays/sweep.ts';

/** The controller's tasks that change keys on real servers. */
export function keyTasks(environment: MoverEnvironment): Omit<Tasks, 'inheritSlots' | 'startFailback'> {
  const { admins } = environment;
  return {
    checkPlan: (cluster, plan) => checkPlan(cluster, admins, plan, 'start'),
    attempt: (job) => attempt(job, environment),
    tidy: (job, signal) => tidy(job, environment, signal),
    flush: (login, databases) => Worker.use(admins, login, (worker) => worker.flush(databases)),
    replicate: (login, source) => Worker.use(admins, login, ({ connection }) => replicate(connection, source)),
    removeOurLua: (login) => Worker.use(admins, login, removeOurLua),
    async sweep(cluster, node, signal) {
      const { waitingFor } = await withWorkers(cluster, admins, signal, (workerOf) => sweep(cluster, workerOf, node));
      if (waitingFor) throw waitingFor;
    },
    async purgeSlots(cluster, node, slots, ordered) {
      const options = {
        only: slots,
        incoming: slots,
        ownersAreDead: true,
        order: ordered ? ('delete' as const) : undefined,
      };
      await withWorkers(cluster, admins, undefined, (workerOf) => sweep(cluster, workerOf, node, options));
    },
    empty: (login, databases) => Worker.use(admins, login, (worker) => worker.empty(databases)),
  };
}
