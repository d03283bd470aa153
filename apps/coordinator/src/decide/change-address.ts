// An operator's change to how a node is reached, which may lead to another server.
import { counted, SlotwiseError, type UpdateNode } from '@slotwise/protocol';
import { addressOf, privateAddress, serverOf, shownAddress } from '../model/address.ts';
import type { Change } from '../model/change.ts';
import { nodeOf, withNode, withPrimary } from '../model/cluster.ts';
import { assertMayBecome, isCopyOf, type OwnerOfServer } from '../model/identity.ts';
import { hasSameMap } from '../model/map-document.ts';
import type { Cluster, ClusterNode } from '../model/records.ts';
import type { Observation } from '../model/servers.ts';
import { withLossAccepted } from './data-loss.ts';
import { replacePrimary } from './replace-primary.ts';

export function addressChangeOf(node: ClusterNode, request: UpdateNode) {
  const { primary } = node;
  const given = <T>(value: T | null | undefined, present: T | undefined) =>
    value === null ? undefined : (value ?? present);
  // A password in the URL replaces `passwordFrom`, and `passwordFrom` replaces a password in the URL.
  const bare = request.passwordFrom ? privateAddress({ ...addressOf(primary), password: undefined }) : primary.url;
  const hasPassword = request.url !== undefined && /:.+@/s.test(request.url.replace(/^.*?\/\//s, ''));
  return {
    id: node.id,
    url: request.url ?? bare,
    passwordFrom: given(request.passwordFrom, hasPassword ? undefined : primary.passwordFrom),
    advertise: given(request.advertise, primary.advertise),
    sentinel: given(request.sentinel, node.sentinel),
    sentinelEpoch: request.sentinel === undefined ? node.sentinelEpoch : undefined,
  };
}

/** `server` is what answers at the new address, and its `keys` leave ours out. */
export function changeAddress(
  cluster: Cluster,
  change: ReturnType<typeof addressChangeOf>,
  server: Pick<Observation, 'runId' | 'head' | 'keys'>,
  request: UpdateNode,
  ownerOf: OwnerOfServer,
  now: number,
): Change {
  const { id, sentinel, sentinelEpoch } = change;
  const { runId, head, keys } = server;
  const node = nodeOf(cluster, id);
  const place = shownAddress(change);
  const updated = withNode(cluster, id, { sentinel, sentinelEpoch });
  // It is the same server. If it has restarted meanwhile, the node's next check deals with that.
  if (runId === node.primary.runId || place === shownAddress(node.primary)) {
    const next = withPrimary(updated, id, serverOf(change));
    return {
      cluster: request.acceptDataOf === id ? withLossAccepted(next, id) : next,
      reason: hasSameMap(cluster, next) ? undefined : `Node ${id} has a new address`,
    };
  }

  assertMayBecome(cluster, id, server, ownerOf);
  const isCopy = isCopyOf(head, cluster, id);
  if (keys > 0 && !isCopy) {
    throw new SlotwiseError(
      'node-not-empty',
      `${place} holds ${counted(keys, 'key')} and is no replica or snapshot of node ${id}. It was left untouched.`,
    );
  }
  if (cluster.purpose === 'store' && request.acceptDataOf !== id) {
    throw new SlotwiseError(
      'confirmation-needed',
      `${place} is another server than node ${id} was, and holds ${counted(keys, 'key')}. Whatever it lacks is lost. To go on, {needs}.`,
      { needs: { field: 'acceptDataOf', value: id } },
    );
  }
  if (keys > 0 && request.acceptDataOf !== id) {
    const outcome =
      node.lentSlots === undefined ? 'serve them' : 'have them deleted, as its slots have been lent out since';
    throw new SlotwiseError(
      'confirmation-needed',
      `${place} is another server than node ${id} was, and its ${counted(keys, 'key')} may have old values. To ${outcome}, {needs}. Otherwise empty it first.`,
      { needs: { field: 'acceptDataOf', value: id } },
    );
  }
  const replaced = replacePrimary(updated, id, change, node.lentSlots === undefined ? runId : undefined, now);
  if (request.acceptDataOf !== id) return replaced;
  const accepted = withNode(replaced.cluster, id, { keysLost: undefined, lossAcceptedAt: cluster.version + 1 });
  return { ...replaced, cluster: withPrimary(accepted, id, { isSuccessorAccepted: true }) };
}
