import { EventLoop } from './event-loop.ts';
import { scheduleFaults } from './faults.ts';
import { BUSY_KEYS } from './keys.ts';
import { ModelClient } from './model-client.ts';
import { createCluster, emptyUnknownServers, settleReplicas } from './operator.ts';
import { World } from './world.ts';

/** Several times the patience of a migration. */
const SETTLE_WITHIN_MS = 400_000;

/** Makes a cluster, strikes it with faults under traffic, and then waits for it to settle. One seed fixes all of it. */
export async function simulate(seed, { trace, faults }) {
  const loop = new EventLoop(seed, trace);
  const world = new World(loop);
  const { invariants } = world;
  loop.trace?.(`a ${world.purpose}, on ${world.isShared ? 'a shared database' : 'a database of its own'}`);

  for (let left = world.isShared ? loop.pick([2, 2, 3]) : 1; left > 0; left--) world.startMember();
  await loop.runUntil(1000, () => world.coordinator);
  let isMade = false;
  void createCluster(world, world.coordinator, world.hasReplicas ? 2 : loop.pick([2, 2, 3])).then(
    () => (isMade = true),
  );
  await loop.runUntil(1000, () => isMade);
  // Most runs let the replicas get in sync before the first fault.
  const isInSync = () =>
    world.database.cluster.nodes.every(({ replicas = [] }) => replicas.every(({ link }) => link?.inSync));
  if (loop.chance(0.8)) await loop.runUntil(5000, isInSync);
  world.clients = [false, false, true].map((missesEvents) => new ModelClient(world, world.map, missesEvents));
  const { owners } = world.map;
  for (const key of BUSY_KEYS) world.clients[0].write(world.serverAt(owners[key].url), key, owners[key]);
  for (const server of world.map.nodes.map(({ url }) => world.serverAt(url))) {
    // Some servers begin with a stray copy of each key that they do not own, holding a value older than any other.
    if (loop.chance(0.3))
      server.values = server.values.map((value, key) => (owners[key].url === server.url ? value : -1));
    if (loop.chance(0.5)) server.save();
  }

  const faultsEndAt = scheduleFaults(world, faults);
  await loop.runUntil(faultsEndAt, () => invariants.violation);

  let isSettled = false;
  const look = () => {
    emptyUnknownServers(world);
    settleReplicas(world);
    invariants.checkOneOwner();
    isSettled = invariants.unsettled() === undefined;
    loop.after(200, look);
  };
  look();
  await loop.runUntil(faultsEndAt + SETTLE_WITHIN_MS, () => isSettled || invariants.violation);
  if (isSettled) invariants.readAll();
  else invariants.violate('not-settled', `Long after the last fault, ${invariants.unsettled()}.`);
  return { violation: invariants.violation, digest: loop.digest, steps: loop.steps, tally: world.tally };
}
