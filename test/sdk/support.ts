import { afterAll, beforeAll } from 'vitest';
import { Bed, TestCluster } from '../harness/bed.ts';
import { Relay } from '../harness/relay.ts';

/** One coordinator for a file. The object is filled in before the first test. */
export function useBed() {
  const shared = {};
  beforeAll(async () => void (shared.bed = await Bed.start()));
  afterAll(() => shared.bed.stop());
  return shared;
}

export const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));

/** The first key of the form `stem0`, `stem1`, … that a node owns. */
export function keyOn(client, node, stem = 'key') {
  for (let i = 0; ; i++) if (client.locate(stem + i).node === node) return stem + i;
}

/** Moves a key's slot to another node, by default one that does not have it, and gives that node's id. */
export async function moveKey(cluster, key, to) {
  const { slot, node } = await cluster.locate(key);
  to ??= node === 'n1' ? 'n2' : 'n1';
  await cluster.migrate({ moves: [{ slots: String(slot), to }] });
  return to;
}

/** Swaps the slots of a cluster's two nodes, so that every key and channel changes its owner. */
export async function moveEverySlot(cluster) {
  const [first, second] = (await cluster.map()).nodes;
  await cluster.migrate({
    moves: [
      { slots: first.slots, to: second.id },
      { slots: second.slots, to: first.id },
    ],
  });
}

/** Calls `step` over and over, from some callers side by side, for as long as `change` runs. */
export async function during(change, step, callers = 1) {
  let isOver = false;
  const loop = async (caller) => {
    while (!isOver) await step(caller);
    await step(caller);
  };
  await Promise.all([change().finally(() => (isOver = true)), ...times(callers, loop)]);
}

export async function relayTo(bed, port) {
  const relay = await Relay.start(port);
  bed.onStop(() => relay.stop());
  return relay;
}

/** A client that the coordinator can no longer reach. */
export async function cutOffClient(cluster, options) {
  const relay = await relayTo(cluster.bed, cluster.bed.coordinator.port);
  const client = await cluster.connect({ coordinator: `http://127.0.0.1:${relay.port}`, ...options });
  relay.refusing = true;
  relay.cut();
  return client;
}

/** A cluster whose clients reach each node through `server.relay`, while the coordinator goes direct. */
export async function relayedCluster(bed, name, count = 2) {
  const servers = await Promise.all(times(count, (i) => bed.server(`n${i + 1}`)));
  for (const server of servers) server.relay = await relayTo(bed, server.port);
  const nodes = servers.map(({ node, relay }) => ({ ...node, advertise: `127.0.0.1:${relay.port}` }));
  await bed.api.createCluster({ body: { name, nodes } });
  return new TestCluster(bed, name, servers);
}

export const failureOf = (promise) =>
  promise.then(
    (reply) => Promise.reject(new Error(`Expected a rejection, got ${JSON.stringify(reply)}`)),
    (error) => error,
  );

export const blockedOn = async (server) => Number(/blocked_clients:(\d+)/.exec(await server.admin.info('clients'))[1]);

export const callsOf = async (server, command) =>
  Number(new RegExp(`cmdstat_${command}:calls=(\\d+)`).exec(await server.admin.info('commandstats'))?.[1] ?? 0);

/** A deadline that an overloaded machine cannot reach, for tests that are not about deadlines. */
export const PATIENT = { commandTimeout: 100_000, connectTimeout: 100_000 };
