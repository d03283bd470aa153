// What an operator asks of the coordinator. The planner is not simulated, so plans are made here.
import {
  decideRemap,
  layoutOf,
  promoteServer,
  promotionOf,
  whyKeptDetached,
  withLossAccepted,
} from '@slotwise/coordinator/for-simulator';
import { formatSlots, parseSlots } from '@slotwise/placement';
import { changedKeys, IDLE_KEYS, KEYS, keysOfSlots, mappingOf, slotOf } from './keys.ts';
import { SLOT_COUNT } from './slot-count.ts';

export const CLUSTER = 'simulated';
const ALL_SLOTS = Array.from({ length: SLOT_COUNT }, (_, slot) => slot);

function someReplicas(world) {
  const count = world.hasReplicas ? world.loop.pick([0, 1, 1, 2]) : 0;
  return count > 0 ? Array.from({ length: count }, () => ({ url: world.addServer().url })) : undefined;
}

export function createCluster(world, { controller }, size) {
  const { loop } = world;
  const nodes = Array.from({ length: size }, (_, ordinal) => {
    const { url, runId } = world.addServer();
    const slots = formatSlots(ALL_SLOTS.filter((slot) => slot % size === ordinal));
    return { id: `n${ordinal + 1}`, url, runId, weight: 1, ordinal, slots, replicas: someReplicas(world) };
  });
  if (!world.hasReplicas && loop.chance(0.2)) {
    nodes[0].sentinel = { name: 'main', urls: [] };
    world.sentinels.set('n1', { url: nodes[0].url, epoch: 0 });
  }
  const hasHome = loop.chance(0.5);
  const draft = {
    ...{
      id: 'c1',
      name: CLUSTER,
      purpose: world.purpose,
      keyMapping: mappingOf(KEYS.map((key) => (key < 4 && hasHome ? 0 : key % SLOT_COUNT))),
      strategy: { type: 'slots' },
    },
    ...{ revision: 0, version: 0, password: 'secret', passwordVersion: 1, nextOrdinal: size, createdAt: '' },
    acknowledge: world.acknowledge,
    ...{ nodes: [], freezes: [], tombstones: [], spares: [], holds: [], notes: [] },
    // The seal is not modelled, since no model client bypasses Slotwise.
    ...{ seal: { state: 'open', servers: [] } },
  };
  return controller.admission.admit(draft, nodes, (admitted) =>
    controller.create({ ...draft, version: 1, nodes: admitted }),
  );
}

/** A request to add a node, remove one, or move some slots between those that there are. */
export function randomChange(world, cluster) {
  const { loop } = world;
  const ids = cluster.nodes.map(({ id }) => id);
  const some = () => formatSlots(ALL_SLOTS.filter(() => loop.chance(0.4)));
  const kind = loop.pick(['add', 'move', 'move', 'remove']);
  if (kind === 'add') {
    const { url, port } = world.addServer();
    const node = {
      id: `n${port}`,
      url,
      weight: 1,
      ordinal: cluster.nextOrdinal,
      slots: '',
      replicas: someReplicas(world),
    };
    return { add: node, moves: [{ slots: some(), to: node.id }] };
  }
  const { id, slots } = loop.pick(cluster.nodes);
  if (kind === 'move' || ids.length < 3) return { moves: [{ slots: some(), to: id }] };
  const others = ids.filter((other) => other !== id);
  return { remove: id, moves: parseSlots(slots).map((slot) => ({ slots: String(slot), to: loop.pick(others) })) };
}

function start(world, { migrations }, work, { from, to }, actor) {
  const view = {
    id: world.loop.hex(),
    cluster: CLUSTER,
    summary: '',
    checks: [],
    nodes: [],
    load: { now: 0 },
    ...work,
  };
  world.database.plans.set(view.id, { view, from, to });
  return migrations.start(CLUSTER, { planId: view.id, maxFreezeMs: world.loop.pick([22, 40, 2000, 2000]) }, actor);
}

/** Gives other slots to the keys of one slot, or to the idle keys. */
export function startRemap(world, coordinator) {
  const { loop } = world;
  const { cluster, table } = coordinator.controller.current(CLUSTER);
  const before = cluster.keyMapping;
  const chosen = loop.chance(0.4) ? IDLE_KEYS : keysOfSlots(before, [slotOf(before, loop.pick(KEYS))]);
  const after = mappingOf(KEYS.map((key) => (chosen.includes(key) ? loop.pick(ALL_SLOTS) : slotOf(before, key))));
  const [from, to] = [before, after].map((mapping) => [
    ...new Set(changedKeys({ before, after }).map((key) => slotOf(mapping, key))),
  ]);
  const { remap, targets } = decideRemap(before, after, { from, to }, table);
  const moves = targets.map((id) => ({ from: table[remap.slot], to: id, slots: String(remap.slot) }));
  const work = { keyMapping: remap, slotsMoved: 0, moves, baseVersion: cluster.version };
  return start(world, coordinator, work, { from: layoutOf(cluster), to: layoutOf(cluster) }, 'operator');
}

export function startMigration(world, coordinator, { add, remove, moves }, actor) {
  const { cluster, table } = coordinator.controller.current(CLUSTER);
  const owners = [...table];
  for (const { slots, to } of moves) for (const slot of parseSlots(slots)) owners[slot] = to;
  const from = layoutOf(cluster);
  const nodes = [...from.nodes, ...(add ? [add] : [])]
    .filter(({ id }) => id !== remove)
    .map((node) => ({ ...node, slots: formatSlots(ALL_SLOTS.filter((slot) => owners[slot] === node.id)) }));
  const moved = ALL_SLOTS.filter((slot) => owners[slot] !== table[slot]);
  const work = {
    slotsMoved: moved.length,
    moves: moved.map((slot) => ({ from: table[slot], to: owners[slot], slots: String(slot) })),
  };
  return start(world, coordinator, work, { from, to: { ...from, nodes } }, actor);
}

/** The coordinator will not empty a cache server that has keys and no sign of the cluster, and asks the operator to. */
export function emptyUnknownServers(world) {
  for (const { id, url } of world.map.nodes) {
    const liveness = world.coordinator.controller.of(CLUSTER).livenessOf(id);
    if (liveness?.error?.includes('empty the server') && !world.serverAt(url).stored)
      world.serverAt(url).values.fill(0);
  }
}

/** Asks for the best server, and notes what the replicas had that answer. */
export function promote(world, cluster, { id, replicas = [] }) {
  const answers = (replica) =>
    cluster.replicaLoopOf(id, replica).state.seen?.runId === world.serverAt(replica.url).runId;
  const answering = replicas.filter(answers).map(({ url }) => world.serverAt(url));
  const isSteady = (server) => server.up && server.cutOffUntil < world.loop.time && world.stallRate === 0;
  world.choices = world.hasLostPosition ? [] : answering.filter(isSteady).map((server) => server.data());
  return promoteServer(cluster, id, { acceptLoss: true });
}

/** Does what the doctor advises where a lost position leaves a node waiting, or a replica detached. Nothing else may. */
export function settleReplicas(world) {
  const { coordinator, loop } = world;
  if (!world.hasLostPosition) return;
  coordinator.process.at(loop.time, () => {
    const cluster = coordinator.controller.of(CLUSTER);
    for (const node of cluster.record.nodes) {
      if (promotionOf(cluster, node)?.reason.startsWith('Nothing tells')) {
        world.count('operator ends a wait');
        promote(world, cluster, node).catch(() => {});
      } else if (node.replicas?.some((replica) => whyKeptDetached(cluster, node, replica))) {
        world.count('operator wipes a replica');
        cluster.update((record) => withLossAccepted(record, node.id)).catch(() => {});
      }
    }
  });
}
