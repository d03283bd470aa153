import { rotatePassword, switchOver } from '@slotwise/coordinator/for-simulator';
import { propagate } from './replication.ts';
import { LEASE_MS, shutDown } from './coordinator.ts';
import { CLUSTER, promote, randomChange, startMigration, startRemap } from './operator.ts';

const LONGEST_FAULT_MS = 2500;
/** Long enough for a failover to begin. */
const ISOLATION_MS = 2200;
/** Long enough for a replica that has restarted to be cut off, linked again and counted. */
const CATCH_UP_MS = 2400;
/** Long enough for a replica that is out of reach to be given up. */
const OUT_OF_REACH_MS = 2000;
const LONGEST_LOAD_MS = 600;
const HOLD_UP_MS = 1400;
const HOLD_UP_WITHIN_MS = 100;

/** Asks something of the latest leader, which may be deposed or dead. A refusal is an ordinary answer. */
function ask(world, request) {
  const { coordinator, loop } = world;
  coordinator.process.at(loop.time, () => {
    const cluster = coordinator.controller.of(CLUSTER);
    request(cluster, coordinator)?.catch((error) => loop.trace?.(`refused: ${error.message}`));
  });
}

function restart(world, server, ms) {
  if (!server.up || server.replicaOf === 'elsewhere') return;
  server.kill();
  world.invariants.serverLostData(server, 'failure');
  const { loop } = world;
  loop.after(ms, () => {
    if (world.hasReplicas && loop.chance(0.2)) server.loadingUntil = loop.time + loop.between(0, LONGEST_LOAD_MS);
    server.start(world);
  });
}

const serversOfNode = (world, server) =>
  world.record.nodes
    .map(({ primary, replicas = [] }) => [primary, ...replicas].map(({ url }) => world.serverAt(url)))
    .find((servers) => servers.includes(server)) ?? [server];

/** Each server saves at a time of its own while clients write. Then all die at once, and come back in any order. */
function losePower(world, servers, ms, alongside) {
  const { loop } = world;
  for (const server of servers) loop.after(loop.between(0, 2 * ms), () => server.up && server.save());
  callBetween(world, loop.time, loop.time + ms, 15);
  loop.after(ms, () => {
    loop.trace?.('the power fails');
    for (const server of servers) restart(world, server, loop.between(0, ms));
    alongside?.();
  });
}

function callBetween({ loop, clients }, from, until, calls) {
  for (let call = 0; call < calls; call++) loop.at(loop.between(from, until), () => loop.pick(clients).call());
}

/** Picks a coordinator, most often the latest leader. */
function someMember({ members, coordinator, loop }) {
  const leader = members.find(({ process }) => process === coordinator.process);
  return leader && loop.chance(0.8) ? leader : loop.pick(members);
}

function migrate(world) {
  ask(world, (cluster, coordinator) => {
    if (cluster.migration) return;
    if (world.changesMapping && world.loop.chance(0.7)) return startRemap(world, coordinator);
    return startMigration(world, coordinator, randomChange(world, cluster.record), 'operator');
  });
}

/** Each takes the world, a server of the cluster, and how long the fault lasts. */
const FAULTS = {
  migrate,
  /** A run that draws this kind makes most of its migrations so. */
  'change the key mapping': migrate,
  abort: (world) => ask(world, ({ migration }, { migrations }) => migration && migrations.abort(CLUSTER, migration.id)),
  'rotate password': (world) => ask(world, (cluster) => rotatePassword(cluster, 0.2)),
  'crash coordinator'(world, _, ms) {
    const { process } = someMember(world);
    if (!process.alive) return;
    process.alive = false;
    world.loop.after(ms, () => world.startMember());
  },
  'pause coordinator': (world, _, ms) => (someMember(world).process.pausedUntil = world.loop.time + ms),
  'fail commits'(world, _, ms) {
    world.database.failureRate = 0.5;
    world.loop.after(ms, () => void (world.database.failureRate = 0));
  },
  'delay messages'(world, _, ms) {
    world.stallRate = 0.1;
    world.loop.after(ms, () => void (world.stallRate = 0));
  },
  /** The command times out, and arrives once its sender has had time to try again and go on. */
  'hold up a new user'(world, _, ms) {
    world.heldUp = { type: world.loop.pick(['create-data-user', 'create-worker-user']), ms: HOLD_UP_MS + ms };
    world.loop.after(HOLD_UP_WITHIN_MS, () => void (world.heldUp = undefined));
  },
  'cut off server': (world, server, ms) => (server.cutOffUntil = world.loop.time + ms),
  'close connections': (_, server) => server.closeConnections(),
  'save snapshot': (_, server) => server.up && server.save(),
  'save users': (_, server) => server.up && server.saveUsers(),
  'load users': (_, server) => server.up && server.loadUsers(),
  'restart server from its snapshot': restart,
  'restart server cleanly'(world, server, ms) {
    if (server.up) server.save();
    restart(world, server, ms);
  },
  /** It comes back as a primary under the same run_id, with other keys. */
  'make server a replica'(world, server, ms) {
    if (!server.up || server.replicaOf || world.hasReplicas) return;
    Object.assign(server, { replicaOf: 'elsewhere', hasUnnoticedLoss: true, blocked: [] }).rollBack();
    world.invariants.serverLostData(server, 'operator');
    world.loop.after(ms, () => void Object.assign(server, { replicaOf: undefined, promotionId: world.loop.hex() }));
  },
  /** A server answers a worker during a freeze and then loses its data, while that answer is still on its way. */
  'lose data behind a late answer'(world, _, ms) {
    const { loop } = world;
    const lose = FAULTS[loop.pick(['make server a replica', 'restart server from its snapshot'])];
    world.onAnswerInFreeze = (server) => {
      if (loop.chance(0.5)) return 0;
      world.onAnswerInFreeze = undefined;
      loop.after(0, () => lose(world, server, ms));
      return loop.between(100, 900);
    };
    loop.after(HOLD_UP_WITHIN_MS, () => void (world.onAnswerInFreeze = undefined));
  },
  'fail over by Sentinel'(world) {
    const named = world.sentinels.get('n1');
    if (!named) return;
    const [former, promoted] = [world.serverAt(named.url), world.addServer()];
    if (!former.stored) return;
    Object.assign(promoted, {
      values: [...former.values],
      stored: former.stored,
      promotionId: world.loop.hex(),
    }).save();
    Object.assign(former, { hasUnnoticedLoss: true, deposed: true });
    world.sentinels.set('n1', { url: promoted.url, epoch: named.epoch + 1 });
  },
};

/** The faults that only a shared database has. Those that depose a leader outlast its lease. */
const STANDBY_FAULTS = {
  'pause coordinator past its lease': (world, _, ms) => FAULTS['pause coordinator'](world, _, LEASE_MS + 200 + ms),
  'cut coordinator off from the database': (world, _, ms) =>
    (someMember(world).process.cutOffUntil = world.loop.time + LEASE_MS + 200 + ms),
  /** The server forgets the successor's user, so nothing on it tells the former leader that it is deposed. */
  'wake a deposed leader as a server restarts'(world, server, ms) {
    const { process } = world.coordinator;
    process.pausedUntil = world.loop.time + 2 * LEASE_MS;
    process.cutOffUntil = process.pausedUntil + LEASE_MS + ms;
    world.loop.at(process.pausedUntil, () => restart(world, server, 1));
  },
  'stop the database': (world, _, ms) => (world.database.downUntil = world.loop.time + ms),
  'shut coordinator down'(world) {
    const member = someMember(world);
    member.process.at(world.loop.time, () => void shutDown(member));
    world.startMember();
  },
};

/** The faults that only managed replicas meet. */
const REPLICA_FAULTS = {
  'switch over': (world) =>
    ask(world, async (cluster) => switchOver(cluster, world.loop.pick(cluster.record.nodes).id)),
  'kill primary in a switchover'(world, _, ms) {
    const { id, primary } = world.loop.pick(world.database.cluster.nodes);
    ask(world, async (cluster) => switchOver(cluster, id));
    world.loop.after(world.loop.between(20, 80), () => {
      restart(world, world.serverAt(primary.url), ms);
      if (world.loop.chance(0.5)) FAULTS['crash coordinator'](world, _, ms);
    });
  },
  'save configuration': (_, server) => server.up && server.saveConfiguration(),
  'lose power in a node': (world, server, ms) => losePower(world, serversOfNode(world, server), ms),
  'lose power in the whole site'(world, _, ms) {
    losePower(world, world.servers, ms, () => {
      for (const { process } of world.members.filter((member) => member.process.alive)) {
        process.alive = false;
        world.loop.after(world.loop.between(0, ms), () => world.startMember());
      }
    });
  },
  'promote a server'(world, _, ms) {
    world.loop.after(ms, () => ask(world, (cluster) => promote(world, cluster, world.loop.pick(cluster.record.nodes))));
  },
  'evict the position'(world, server) {
    if (!server.up || server.replicaOf || !server.position) return;
    server.position = undefined;
    world.hasLostPosition = true;
    propagate(server);
  },
  /** The replica still reaches the primary, and would copy whatever that comes back with if it could sign in. */
  'restart primary from saved users while a replica is out of reach'(world, server, ms) {
    const replica = world.loop.pick(server.links)?.replica;
    if (!replica || !server.up) return;
    replica.cutOffUntil = world.loop.time + OUT_OF_REACH_MS + ms;
    server.saveUsers();
    world.loop.after(world.loop.between(0, OUT_OF_REACH_MS), () => restart(world, server, ms));
  },
  'cut replica off from its primary': (world, server, ms) => (server.replicationCutUntil = world.loop.time + ms),
  /** Clients still reach it, on the wrong side of the partition. */
  'isolate primary'(world, server, ms) {
    server.cutOffUntil = world.loop.time + ISOLATION_MS + ms;
    for (const { replica } of server.links) replica.replicationCutUntil = server.cutOffUntil;
  },
  'kill primary while a replica lags'(world, server, ms) {
    const lagging = world.loop.pick(server.links)?.replica;
    if (lagging) lagging.replicationCutUntil = world.loop.time + ms;
    world.loop.after(world.loop.between(0, ms), () => restart(world, server, ms));
  },
  /** The replica starts again behind a slow link, so it is connected long before it has every acknowledged write. */
  'kill primary while a replica catches up'(world, server, ms) {
    const { loop } = world;
    const replica = loop.pick(server.links)?.replica;
    if (!replica) return;
    restart(world, replica, 1);
    replica.lagMs = loop.between(100, 600);
    const killAt = loop.time + loop.between(CATCH_UP_MS / 2, CATCH_UP_MS);
    callBetween(world, killAt - replica.lagMs, killAt, 20);
    loop.at(killAt, () => {
      replica.lagMs = 0;
      restart(world, server, ms);
    });
  },
};

/** How much longer than its given duration a kind of fault has an effect. */
const EXTRA_MS = {
  'hold up a new user': HOLD_UP_WITHIN_MS + HOLD_UP_MS,
  'lose data behind a late answer': HOLD_UP_WITHIN_MS,
  'kill primary in a switchover': 80,
  'isolate primary': ISOLATION_MS,
  'restart primary from saved users while a replica is out of reach': OUT_OF_REACH_MS,
  'kill primary while a replica catches up': CATCH_UP_MS,
};

const longestEffectOf = (kind, ms) =>
  (kind in REPLICA_FAULTS ? 2 * ms : ms) + (kind in STANDBY_FAULTS ? 3 * LEASE_MS : (EXTRA_MS[kind] ?? 0));

const someServer = ({ database, loop }) => {
  const node = loop.pick(database.cluster.nodes);
  return node.replicas && loop.chance(0.4) ? loop.pick(node.replicas) : node.primary;
};

export const FAULT_KINDS = Object.keys({ ...FAULTS, ...STANDBY_FAULTS, ...REPLICA_FAULTS });

/** Schedules a run's faults, of `only` those kinds if given, and its calls. Gives the time by which all have ended. */
export function scheduleFaults(world, only) {
  const { loop } = world;
  // A run draws on only some kinds, so that those meet each other often.
  const faults = { ...FAULTS, ...(world.isShared && STANDBY_FAULTS), ...(world.hasReplicas && REPLICA_FAULTS) };
  const isDrawn = (kind) => only?.includes(kind) ?? loop.chance(kind in REPLICA_FAULTS ? 0.8 : 0.4);
  const kinds = Object.keys(faults).filter((kind) => kind === 'migrate' || isDrawn(kind));
  world.changesMapping = kinds.includes('change the key mapping');
  let faultsEndAt = loop.time;
  const scheduleFaultAt = (time) => {
    const kind = loop.pick(kinds);
    const ms = loop.chance(0.6) ? loop.between(1, 30) : loop.between(30, LONGEST_FAULT_MS);
    faultsEndAt = Math.max(faultsEndAt, time + longestEffectOf(kind, ms));
    loop.at(time, () => {
      const server = world.serverAt(someServer(world).url);
      loop.trace?.(`FAULT ${kind} (${server.url}, ${ms.toFixed(0)} ms)`);
      faults[kind](world, server, ms);
    });
  };
  // A migration takes about 100 ms, so faults come in a burst around it. Another may follow while those last.
  for (let start = loop.time + 20; ; start += loop.between(50, 1500)) {
    loop.at(start, () => migrate(world));
    for (let left = loop.between(1, 6); left > 1; left--) scheduleFaultAt(start + loop.between(-20, 120));
    callBetween(world, start, start + 150, 25);
    faultsEndAt = Math.max(faultsEndAt, start + 150);
    if (loop.chance(0.8)) break;
  }
  callBetween(world, loop.time, faultsEndAt, world.hasReplicas ? 40 : 10);
  return faultsEndAt;
}
