import { Controller, Election, Migrations, NotLeaderError } from '@slotwise/coordinator/for-simulator';
import { serversPort } from './connections.ts';
import { CoordinatorProcess } from './coordinator-process.ts';
import { modelTasks } from './model-tasks.ts';
import { startMigration } from './operator.ts';

const TIMINGS = { intervalMs: 400, downAfterMs: 400, failoverAfterMs: 500 };
export const LEASE_MS = 600;
/** The controller logs a failure and tries again, which would hide a TypeError. */
const PROGRAMMING_ERROR = /Cannot (read|set|destructure) propert|is not (a function|iterable|defined)/;

/** Starts the real election in a simulated process, as the coordinator's `coordinator.ts` does. */
export function startMember(world) {
  const process = new CoordinatorProcess(world);
  const { runtime } = process;
  const id = world.loop.hex();
  const { leases, ...stores } = world.database.portsFor(process);
  const write = (...args) => {
    world.loop.trace?.(`${id} logs: ${args.at(-1)}`);
    if (PROGRAMMING_ERROR.test(args.at(-1))) world.invariants.violate('programming-error', args.at(-1));
  };
  const log = { debug() {}, info: write, warn: write, error: write };
  const election = new Election({ leases, leaseMs: LEASE_MS, runtime, log, progress: () => [] }, { id });
  const member = { process, election };
  election.on('term', (term) => {
    if (world.coordinator && world.coordinator.process !== process && world.isShared) world.count('takeover');
    member.leading = lead(world, process, { ...stores, term, log }).catch((error) => {
      if (!term.ended.aborted && error.code !== 'database-unavailable' && error.code !== 'storage-failed') {
        world.invariants.violate('start-failed', error.message);
      }
      term.end(new NotLeaderError(error.message));
    });
  });
  process.at(world.loop.time, () => void election.refresh());
  return member;
}

/** Runs the real controller for one term, as the coordinator's `main.ts` does. */
async function lead(world, process, { store, history, term, log }) {
  const coordinator = { process };
  const servers = serversPort(process, term);
  const tasks = {
    ...modelTasks(process, term, servers),
    startFailback: (_, to, slots) => startMigration(world, coordinator, { moves: [{ slots, to }] }, 'coordinator'),
  };
  const ports = {
    term,
    store,
    servers,
    tasks,
    runtime: process.runtime,
    timings: TIMINGS,
    log,
  };
  const stored = await store.loadClusters();
  term.ended.throwIfAborted();
  const controller = new Controller(ports, stored);
  const migrations = new Migrations(controller, history);
  controller.on('map', ({ mapText }) => {
    const map = world.parseMap(mapText);
    for (const client of world.clients)
      if (!client.missesEvents) world.loop.after(world.latency(), () => client.learn(map));
  });
  await controller.detectStaleDatabase();
  await migrations.recover();
  controller.start();
  if (term.id.number === world.database.term.number) world.coordinator = coordinator;
  return Object.assign(coordinator, { controller, migrations });
}

/** What a coordinator does on SIGTERM. */
export async function shutDown({ process, election, leading }) {
  election.withdraw();
  await (await leading)?.migrations.close();
  await election.resign().catch(() => {});
  process.alive = false;
}
