import { isDeepStrictEqual } from 'node:util';
import { SlotwiseError, type UpdateNode } from '@slotwise/protocol';
import { assertWellFormed } from '../services/clusters/admission.ts';
import { privateAddress, publicAddress } from '../model/address.ts';
import { addressOf } from '../redis/admins.ts';
import { inspect } from '../redis/inspect.ts';
import { assertMonitored } from '../redis/sentinel.ts';
import { readMapHead } from '../redis/stored-map.ts';
import type { Core } from '../publish/core.ts';
import { rearm } from '../publish/fence.ts';
import { mapNodeOf } from '../publish/map-document.ts';
import { assertUpToDate, nodeOf, withNode } from '../publish/publisher.ts';
import type { Cluster, ClusterNode } from '../model/records.ts';
import { assertNoOtherNode } from './mend-node.ts';
import { succeed } from './succession.ts';

function changeOf(node: ClusterNode, request: UpdateNode) {
  const given = <T>(value: T | null | undefined, present: T | undefined) =>
    value === null ? undefined : (value ?? present);
  // A password given one way takes the place of one given the other way.
  const bare = request.passwordFrom ? privateAddress({ ...addressOf(node), password: undefined }) : node.url;
  const hasPassword = request.url !== undefined && /:.+@/s.test(request.url.replace(/^.*?\/\//s, ''));
  return {
    id: node.id,
    url: request.url ?? bare,
    passwordFrom: given(request.passwordFrom, hasPassword ? undefined : node.passwordFrom),
    advertise: given(request.advertise, node.advertise),
    sentinel: given(request.sentinel, node.sentinel),
    sentinelEpoch: request.sentinel === undefined ? node.sentinelEpoch : undefined,
  };
}

/** Changes how a node is reached, once the new way is seen to work. */
export function updateNode(core: Core, name: string, id: string, request: UpdateNode): Promise<Cluster> {
  const { publisher, admins, locks } = core;
  return locks.server(name, id, async () => {
    assertUpToDate(publisher.cluster(name));
    const node = nodeOf(publisher.cluster(name), id);
    const change = changeOf(node, request);
    assertWellFormed([change]);
    const admin = await admins.get(change);
    const { runId, keys } = await inspect(admin, publisher.cluster(name));
    const head = await readMapHead(admin);
    await assertMonitored(admins, change, runId);
    const cluster = publisher.cluster(name);
    const place = publicAddress(addressOf(change));

    if (runId === node.runId || place === publicAddress(addressOf(node))) {
      const changed = (latest: Cluster) => withNode(latest, id, change);
      // A server that has restarted as well is left to the health check, which knows what that calls for.
      if (isDeepStrictEqual(mapNodeOf(node), mapNodeOf({ ...node, ...change }))) return publisher.amend(name, changed);
      publisher.publish(name, `Node ${id} has a new address`, changed);
      if (runId === node.runId) await rearm(core, name, id, runId);
      return publisher.cluster(name);
    }

    assertNoOtherNode(core, cluster, id, runId, head);
    const isCopy = head?.clusterId === cluster.id && head.storedOn === id;
    if (keys > 0 && !isCopy) {
      throw new SlotwiseError(
        'node-not-empty',
        `${place} holds ${keys.toLocaleString('en')} keys and is no replica or snapshot of node ${id}. They were left untouched.`,
      );
    }
    if (cluster.purpose === 'store' && request.acceptDataOf !== id) {
      throw new SlotwiseError(
        'confirmation-needed',
        `${place} is another server than node ${id} was, and holds ${keys.toLocaleString('en')} keys. Whatever it lacks is lost. To go on, give acceptDataOf: ${id}.`,
      );
    }
    await succeed(core, name, { ...change, runId }, cluster.purpose === 'cache' ? 'empty' : 'keep');
    return publisher.cluster(name);
  });
}
