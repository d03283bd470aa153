import { type RestoreCopies, SlotwiseError } from '@slotwise/protocol';
import pMap from 'p-map';
import type { Controller } from '../../controller/controller.ts';
import { assertOnlyCopies, type Copy, layoutOfCopies, type LiveServers, placeOf } from '../../decide/restore-copies.ts';
import { addressOf, allServersOf } from '../../model/address.ts';
import type { Cluster } from '../../model/records.ts';
import { SERVERS_AT_ONCE } from '../../model/servers.ts';
import type { Admins } from '../../redis/admins.ts';
import { inspect } from '../../redis/inspect.ts';
import { readMap, readMapHead } from '../../redis/stored-map.ts';
import { createCluster } from '../clusters/create-cluster.ts';

type Server = RestoreCopies['nodes'][number];

async function readCopy(admins: Admins, server: Server): Promise<Copy & { server: Server }> {
  const { host, port } = addressOf({ id: 'of a copy', ...server });
  const admin = await admins.get({ id: placeOf({ host, port }), ...server });
  const head = await readMapHead(admin);
  if (!head?.storedOn) {
    throw new SlotwiseError(
      'node-unsupported',
      `The server at ${placeOf({ host, port })} holds no map, so it has not loaded a node's snapshot. Check its dir and dbfilename, and that appendonly is off.`,
    );
  }
  const { runId, info } = await inspect(admin, () => ({ id: head.clusterId, version: head.version }));
  const map = (await readMap(admin, head.clusterId))!;
  return { server, host, port, runId, replicas: Number(info.connected_slaves), id: head.storedOn, map };
}

/**
 * Lists the servers in use, which a copy must not be. The original's nodes are asked too, since one that has just
 * restarted has a run_id that no record knows yet.
 */
async function liveServers(controller: Controller, original: Cluster | undefined): Promise<LiveServers> {
  const clusters = controller.clusters();
  const observed = original ? await controller.survey(original) : [];
  return {
    runIds: new Set(
      [
        ...clusters.flatMap(({ nodes }) => nodes.map(({ primary }) => primary)),
        ...observed.map(({ seen }) => seen),
      ].map(({ runId }) => runId),
    ),
    addresses: new Set(clusters.flatMap(allServersOf).map(addressOf).map(placeOf)),
  };
}

/**
 * Makes a new cluster of servers that were started from snapshots of another's nodes. It changes only those servers.
 */
export async function restoreCopies(
  dependencies: Parameters<typeof createCluster>[0],
  { name, nodes: servers }: RestoreCopies,
): Promise<Cluster> {
  const { controller, admins } = dependencies;
  controller.assertNameFree(name);
  const copies = await pMap(servers, (server) => readCopy(admins, server), { concurrency: SERVERS_AT_ONCE });
  const original = controller.clusters().find(({ id }) => id === copies[0]!.map.clusterId);
  assertOnlyCopies(copies, await liveServers(controller, original));
  const { map, slots } = layoutOfCopies(copies);

  await controller.admission.releaseCopies(copies.map(({ server, id, map }) => ({ server: { id, ...server }, map })));
  const weights = new Map(original?.nodes.map(({ id, weight }) => [id, weight]));
  const nodes = copies.map(({ server, id }) => ({
    ...server,
    id,
    slots: slots.get(id),
    weight: weights.get(id) || undefined,
  }));
  const request = { name, nodes, purpose: map.purpose, keyMapping: map.keyMapping, acceptStrays: true };
  await createCluster(dependencies, request, { fromSnapshots: true });
  return dependencies.controller.cluster(name);
}
