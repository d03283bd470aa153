// What to do about one node's server, given a fresh observation of it.
import { primaryAddress } from '../model/address.ts';
import type { Transition } from '../model/change.ts';
import { assertUpToDate, withNode, withPrimary } from '../model/cluster.ts';
import { assertNoneMissing } from '../model/databases.ts';
import type { Published } from '../model/published.ts';
import type { Cluster, ClusterNode } from '../model/records.ts';
import { type Observation, showsFlush } from '../model/servers.ts';
import { observerName, passwordRules, replicaUserPrefix } from '../model/user-names.ts';
import { applying, type ServerAction } from './actions.ts';
import { assertOurs, isSamePrimary, isUnchanged, type OwnerOfServer } from '../model/identity.ts';
import { withFlush } from './data-loss.ts';
import { decideLinks, type LinkContext } from './replica-links.ts';
import { countOtherWrites, keepReign } from './reign.ts';
import { decideReturn } from './returning-server.ts';
import { keepSealed } from './seal/keep-sealed.ts';
import { usersToSeal } from './seal/rights.ts';
import { decidePsync } from './psync.ts';
import { detectStaleDatabase, markOutdated } from './stale-database.ts';
import { offerMap, offerStamps } from './stored-map.ts';
import type { SuccessionContext } from './succession.ts';
import {
  createObserver,
  dataUsersBefore,
  deleteWorkerUsers,
  deleteUnused,
  retire,
  type ServerMemory,
} from './users.ts';

export interface NodeContext {
  published: Published;
  node: ClusterNode;
  seen: Observation;
  memory: ServerMemory;
  ownerOf: OwnerOfServer;
  now: number;
  replication: Pick<LinkContext, 'isUnacknowledged' | 'downAfterMs' | 'elapsed'> & SuccessionContext;
}

/** The next steps that bring a server in line with the record, or none if it is. Throws if it cannot serve the node. */
export function decideNode(context: NodeContext): ServerAction[] {
  const { published, node, seen, memory } = context;
  const { cluster } = published;
  const { primary } = node;
  const outdated = detectStaleDatabase(cluster, node.id, seen);
  if (outdated) return [{ type: 'commit', transition: markOutdated(outdated) }];
  // While the database is outdated the server is left alone, since clients may be using it with a later map.
  if (cluster.outdated && seen.runId === primary.runId) return [];
  assertUpToDate(cluster);
  if (!isUnchanged(primary, seen)) return decideReturn(context);
  assertOurs(node.id, seen.head, cluster);
  // A missing map or stamp is the only sign of a flush, so the loss is recorded before the server gets it again.
  const afterFlush = (latest: Cluster) => withFlush(latest, node.id, seen, memory.databasesBefore, context.now);
  if (showsFlush(seen) && afterFlush(cluster) !== cluster) {
    return [{ type: 'commit', transition: (latest) => ({ cluster: afterFlush(latest) }) }];
  }

  const formerUsers = dataUsersBefore(seen.users, cluster.id, primary.user);
  const urgent = [
    ...offerStamps(published.databases, seen, memory),
    // The map goes before the users, so that a client refused by a retired user finds it.
    ...offerMap(published, seen.head, memory, node),
    ...retire(formerUsers, memory),
    ...deleteWorkerUsers(seen.users, cluster.id, memory.workerUser),
  ];
  if (urgent.length > 0) return applying(urgent);

  const sealing = keepSealed(cluster, primaryAddress(node), seen, memory);
  if (sealing.length > 0) {
    // Whoever had rights meanwhile may have left keys of any slot.
    if (!node.sweepBehindSeal || usersToSeal(cluster, seen.acl).length === 0) return sealing;
    const transition = (latest: Cluster) => ({ cluster: withNode(latest, node.id, { sweepBehindSeal: undefined }) });
    return [{ type: 'commit', transition }, ...sealing];
  }
  assertNoneMissing(node.id, seen);
  const repairs = repairUsers(cluster, node, seen);
  if (repairs.length > 0) return repairs;
  if (!memory.observerIsCurrent)
    return applying([{ type: 'allow-bookkeeping', user: primary.user }, createObserver(cluster)]);
  if (primary.promotionId === undefined) return [{ type: 'commit', transition: notePromotionId(node, seen) }];
  const reigning = keepReign(cluster, node, seen);
  if (reigning.length > 0) return reigning;
  const psync = decidePsync(cluster, node, seen.acl);
  if (psync.length > 0) return psync;
  const linking = decideLinks({ cluster, node, seen, now: context.now, ...context.replication });
  if (linking.length > 0 || cluster.freezes.length > 0) return linking;
  const counting = countOtherWrites(cluster, node, seen, memory);
  if (counting.length > 0 || !memory.mayListClients) return counting;
  const current = node.replicas?.map(({ link }) => link?.user) ?? [];
  const replaced = seen.users.filter(
    ({ name }) => name.startsWith(replicaUserPrefix(cluster.id)) && !current.includes(name),
  );
  return applying(deleteUnused([...formerUsers, ...replaced]));
}

/** Recreates a lost data user or observer, and gives both exactly the passwords that the cluster accepts now. */
function repairUsers(cluster: Cluster, node: ClusterNode, seen: Observation): ServerAction[] {
  const names = [node.primary.user, observerName(cluster.id)];
  const [data, observer] = names.map((name) => seen.users.find((user) => user.name === name));
  if (!data?.enabled || !observer?.enabled) return [renewUsers(node.id, 'lost its ACL users')];

  const wanted = passwordRules(cluster);
  // Redis checks a password only at sign-in, so only a fence ends the connections made with a withdrawn one.
  if (data.passwords.some((rule) => !wanted.includes(rule))) return [renewUsers(node.id, 'had a withdrawn password')];
  const isAligned = [data, observer].every(
    ({ passwords }) => passwords.length === new Set(wanted).size && passwords.every((rule) => wanted.includes(rule)),
  );
  return isAligned ? [] : applying([{ type: 'set-passwords', users: names, passwords: wanted }]);
}

const renewUsers = (id: string, cause: string): ServerAction => ({
  type: 'fence',
  transition: (cluster) => ({
    cluster,
    reason: `Node ${id} has a new user`,
    audit: { action: 'rearmNode', detail: `Node ${id} ${cause}, and has new ones.` },
  }),
});

const notePromotionId =
  (node: ClusterNode, { promotionId }: Observation): Transition =>
  (cluster) =>
    cluster.nodes.some((latest) => latest.id === node.id && isSamePrimary(node.primary, latest.primary))
      ? { cluster: withPrimary(cluster, node.id, { promotionId }) }
      : undefined;
