// Stands in for the movers. It takes their steps in their order, through the port that they have and the real deletion rules.
import * as core from '@slotwise/coordinator/for-simulator';
import { parseSlots } from '@slotwise/placement';
import { changedKeys, KEY_COUNT, KEYS, keysOfSlots, slotOf } from './keys.ts';
import { SLOT_COUNT } from './slot-count.ts';
import { afterReplication, propagate, replicate } from './replication.ts';
import { Connection } from './connections.ts';

/** The workers of one task, opened as they are needed. Each has the identity that its server had then. */
class Workers {
  runIds = new Map();
  #opened = new Map();
  #logins = [];

  constructor({ process, term }, cluster) {
    Object.assign(this, { process, term, cluster });
  }

  static async use(leader, cluster, work) {
    const workers = new Workers(leader, cluster);
    try {
      return await work(workers);
    } finally {
      await Promise.allSettled(workers.#opened.values());
      for (const login of workers.#logins) await login.release();
    }
  }

  of(node) {
    if (!this.#opened.has(node)) this.#opened.set(node, this.#open(node));
    return this.#opened.get(node);
  }

  async #open(node) {
    const login = await this.cluster.createWorker(node);
    this.#logins.push(login);
    const connection = await connectAs(this.process, login);
    this.runIds.set(node, login.runId);
    const state = () => connection.send(stateOf);
    const { identity, runId } = await state();
    if (runId !== login.runId) throw new Error(`Node ${node} has just restarted.`);
    return { login, identity, state, send: (command) => connection.send(command) };
  }

  /** Throws unless the node is as it was when its worker was opened, and otherwise gives its identity. */
  async confirm(node) {
    const worker = await this.of(node);
    if ((await worker.state()).identity === worker.identity) return worker.identity;
    throw new Error(`Node ${node} changed role during the copy.`);
  }
}

async function connectAs(process, { server, user, confirmTerm }) {
  const connection = new Connection(process, process.world.serverAt(server.url), server.id, user);
  await confirmTerm();
  return connection;
}

const stateOf = ({ identity, runId, values, changes, stored }) => ({
  identity,
  runId,
  mapVersion: stored?.map.version ?? 0,
  values: [...values],
  changes: [...changes],
});

function setKey(workers, server, key, value) {
  const { world } = workers.process;
  if (server.replicaOf) return;
  world.loop.trace?.(`coordinator sets key ${key} to ${value} on ${server.url}`);
  world.invariants.changesInTerm(server, workers.term);
  world.invariants.coordinatorChanges(server, key);
  server.values[key] = value;
  server.writes++;
  propagate(server);
}

/** Deletes each stray key that `reasonToDelete` allows, and holds the others. */
async function sweep(workers, node, { only, incoming, ownersAreDead } = {}) {
  const { cluster, process } = workers;
  const worker = await workers.of(node);
  const { values } = await worker.state();
  const [inPlace, setAside] = [new Map(), new Map()];
  for (const key of KEYS) {
    const slot = slotOf(cluster.published.cluster.keyMapping, key);
    const ownerId = cluster.published.table[slot];
    if (!values[key] || ownerId === node) continue;
    const held = core.heldSlotsOf(cluster.published.cluster, node).has(slot);
    const isInScope = only?.has(slot) ?? true;
    const { purpose } = cluster.published.cluster;
    const owner =
      isInScope && purpose === 'store' && !ownersAreDead ? await (await workers.of(ownerId)).state() : undefined;
    const leftover = core.leftoversBySlot(cluster.published.cluster, node).get(slot);
    const ownerIntact =
      leftover?.kind === 'copied' ? owner?.identity === leftover.sourceIdentity : owner?.mapVersion >= leftover?.until;
    const facts = {
      purpose,
      held,
      origin: core.originOf(leftover, (mapping) => slotOf(mapping, key)),
      ownerIntact,
      untouched: true,
      ownerHasSameValue: owner?.values[key] === values[key],
    };
    const reason = isInScope && core.reasonToDelete(facts);
    if (reason)
      process.world.invariants.writes.deletesStray(
        process.world.serverAt(worker.login.server.url),
        key,
        values[key],
        owner?.values[key],
      );
    if (reason || incoming?.has(slot)) await worker.send((server) => setKey(workers, server, key, 0));
    if (!reason && (isInScope || held))
      (incoming?.has(slot) ? setAside : inPlace).set(slot, { count: 1, examples: [] });
  }
  if (inPlace.size + setAside.size > 0) process.world.count('held');
  await cluster.report({
    type: 'swept',
    settlement: { node, inPlace, setAside, coversAll: !only },
    runId: worker.login.runId,
  });
}

async function persist(workers, node) {
  await workers.cluster.confirmPrimary(node);
  return (await workers.of(node)).send((server) => (server.count(), propagate(server), server.save(), stateOf(server)));
}

async function cleanUp(job, workers, tolerate = (error) => Promise.reject(error)) {
  const { handovers } = job;
  const { version, purpose } = job.cluster;
  if (handovers.length === 0) return;
  await job.reconcile(handovers.flatMap(({ from, to }) => [from, to]));
  const targets = new Map();
  for (const to of new Set(handovers.map((handover) => handover.to))) {
    const persisting = workers.of(to).then(async () => {
      const target = await persist(workers, to);
      return purpose === 'cache' || target.mapVersion >= version ? target : `Node ${to} has not taken the map.`;
    });
    targets.set(to, await persisting.catch(tolerate));
  }
  await job.report({ type: 'persisted', targets, version });
  for (const node of new Set(handovers.map(({ from }) => from))) {
    const only = new Set(handovers.flatMap(({ from, slots }) => (from === node ? parseSlots(slots) : [])));
    const failure = await sweep(workers, node, { only }).then(() => undefined, tolerate);
    await job.report({ type: 'cleaned-up', node, version, failure });
  }
}

/** WAIT 1, with a time-out. */
const awaitReplica = (process, worker) =>
  new Promise((resolve, reject) => {
    const { loop } = process.world;
    process.at(loop.time + 1000, () => reject(new Error('No replica took the last changes.')));
    worker.send((server) => afterReplication(server, () => process.at(loop.time, resolve))).catch(reject);
  });

/** Makes a target ready for a move, and copies these keys to it. Gives a function that copies some again if they have changed. */
async function copy(job, workers, { from, to, slots }, keys) {
  const [source, target] = [await workers.of(from), await workers.of(to)];
  await sweep(workers, to, { only: new Set(slots), incoming: new Set(slots) });
  await job.report({ type: 'copies-begun', moves: [{ from, to, slots, sourceIdentity: source.identity }] });
  const copied = [];
  const copyChanges = async (some = keys) => {
    const { values, changes } = await source.state();
    const changed = some.filter((key) => copied[key] !== changes[key]);
    for (const key of changed) copied[key] = changes[key];
    if (changed.length > 0)
      await target.send((server) => changed.forEach((key) => setKey(workers, server, key, values[key])));
  };
  await copyChanges();
  await persist(workers, to);
  return copyChanges;
}

/** The last look at both ends before a commit. Gives the targets' identities. */
async function confirm(job, workers, sources, targets) {
  const confirmTarget = async (to) => {
    const target = await workers.of(to);
    if (core.nodeOf(job.cluster, to).countsWrites)
      target.send((server) => (server.count(), propagate(server))).catch(() => {});
    const replicated = core.nodeOf(job.cluster, to).waitsForReplica && awaitReplica(workers.process, target);
    return [to, (await Promise.all([workers.confirm(to), replicated]))[0]];
  };
  const [identities] = await Promise.all([
    Promise.all(targets.map(confirmTarget)),
    ...sources.map((node) => workers.confirm(node)),
  ]);
  return new Map(identities);
}

/** Copies the slots of one source, and hands them over a few at a time. */
async function moveSlots(job, workers, { from, to, slots }) {
  const { loop } = workers.process.world;
  const keysOf = (some) => keysOfSlots(job.cluster.keyMapping, some);
  const copyChanges = await copy(job, workers, { from, to, slots }, keysOf(slots));
  for (let left = slots, overruns = 0; left.length > 0;) {
    await job.proceed();
    const group = left.slice(0, loop.pick([1, SLOT_COUNT, SLOT_COUNT]));
    const steps = {
      signal: job.stopped,
      runIds: workers.runIds,
      drain: () => copyChanges(keysOf(group)).then(() => new Set()),
      confirm: () => confirm(job, workers, [from], [to]),
    };
    if (await job.handOver({ from, gains: new Map([[to, group]]) }, steps)) left = left.slice(group.length);
    else if (++overruns === 3) throw new core.FatalError('The slots could not be handed over in time.');
  }
  await cleanUp(job, workers);
}

/** Copies the keys that the new mapping takes from their one slot, or sees that there are none, and commits it. */
async function changeMapping(job, workers) {
  const { remap, moves } = job;
  const { table } = job.published;
  const keys = changedKeys(remap);
  const sources = [...core.slotsToFreeze(job.cluster, table, remap).keys()];
  const lastSteps = [];
  for (const node of sources) {
    const worker = await workers.of(node);
    const assertUnused = async () => {
      const { values } = await worker.state();
      if (keys.some((key) => values[key])) throw new core.FatalError(`A key on ${node} stands in the way.`);
    };
    if (remap.mustBeUnused) lastSteps.push(await assertUnused().then(() => assertUnused));
  }
  for (const move of moves) {
    const incoming = keys.filter((key) => table[slotOf(remap.after, key)] === move.to);
    lastSteps.push(await copy(job, workers, move, incoming));
  }
  const steps = {
    signal: job.stopped,
    runIds: workers.runIds,
    drain: () => Promise.all(lastSteps.map((step) => step())).then(() => new Set()),
    confirm: () =>
      confirm(
        job,
        workers,
        sources,
        moves.map(({ to }) => to),
      ),
  };
  await job.proceed();
  if (!(await job.changeMapping(steps))) throw new core.FatalError('The mapping could not be changed in time.');
  await cleanUp(job, workers);
}

export function modelTasks(process, term, servers) {
  const { world } = process;
  const leader = { process, term };
  return {
    async attempt(job) {
      if (job.remainingMoves().some(({ from, slots }) => slots.some((slot) => job.published.table[slot] !== from))) {
        throw new core.FatalError('A source no longer owns its slots.');
      }
      if (!job.isChecked) await job.report({ type: 'checked' });
      await job.admitNodes((nodes) =>
        Promise.all(nodes.map(async (node) => (await servers.connect(node)).readVitals())),
      );
      await Workers.use(leader, job, async (workers) => {
        await cleanUp(job, workers);
        if (job.remap) await changeMapping(job, workers);
        for (const move of job.remainingMoves()) await moveSlots(job, workers, move);
      });
    },
    tidy: (job) =>
      Workers.use(leader, job, async (workers) => {
        await cleanUp(job, workers, String);
        for (const { to, slots } of job.remainingMoves()) {
          if (!job.cluster.nodes.some(({ id }) => id === to)) continue;
          await sweep(workers, to, { only: new Set(slots) }).catch(() => job.report({ type: 'copies-left', node: to }));
        }
      }),
    sweep: (cluster, node) => Workers.use(leader, cluster, (workers) => sweep(workers, node)),
    purgeSlots: (cluster, node, slots) =>
      Workers.use(leader, cluster, (workers) =>
        sweep(workers, node, { only: slots, incoming: slots, ownersAreDead: true }),
      ),
    empty: async (login) =>
      (await connectAs(process, login)).send((server) => {
        world.invariants.changesInTerm(server, term);
        world.loop.trace?.(`coordinator empties ${server.url}`);
        for (const key of KEYS) world.invariants.coordinatorChanges(server, key);
        Object.assign(server, { values: new Array(KEY_COUNT).fill(0), stored: undefined, position: undefined });
        propagate(server);
      }),
    replicate: async (login, source) =>
      (await connectAs(process, login)).send((server) => {
        world.invariants.changesInTerm(server, term);
        replicate(world, server, source);
      }),
    async inheritSlots({ nodes, current, dead }) {
      const heirs = nodes.filter(({ id, weight }) => weight > 0 && !dead.includes(id));
      return current.map((owner) => (dead.includes(owner) ? world.loop.pick(heirs).id : owner));
    },
  };
}
