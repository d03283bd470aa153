import { Controller, Migrations } from '@slotwise/coordinator/core';
import { modelTasks } from './model-tasks.ts';
import { startMigration } from './operator.ts';
import { Process, serversPort } from './process.ts';

export const TIMINGS = { intervalMs: 400, downAfterMs: 400, failoverAfterMs: 500 };

/** Starts the real controller in a simulated process, as the coordinator's `main.ts` does. */
export function startCoordinator(world) {
  const process = new Process(world);
  const { store, history } = world.database.portsFor(process);
  const write = (_, message) => world.loop.trace?.(`log: ${message}`);
  const log = { debug() {}, info: write, warn: write, error: write };
  const coordinator = { process };
  const tasks = {
    ...modelTasks(process),
    startFailback: async (_, to, slots) =>
      (await startMigration(world, coordinator, { moves: [{ slots, to }] }, 'coordinator')).id,
  };
  const ports = { store, servers: serversPort(process), tasks, runtime: process.runtime, timings: TIMINGS, log };

  async function start() {
    const controller = new Controller(ports, await store.loadClusters());
    const migrations = new Migrations(controller, history);
    controller.on('map', ({ mapText }) => {
      const map = world.parseMap(mapText);
      for (const client of world.clients) if (!client.deaf) world.loop.after(world.latency(), () => client.learn(map));
    });
    await controller.detectStaleDatabase();
    await migrations.recover();
    controller.start();
    Object.assign(coordinator, { controller, migrations });
  }
  process.at(world.loop.time, () => start().catch((error) => world.promises.break('start-failed', error.message)));
  return coordinator;
}
