// What to do about a server that has left its cluster, or has lost its place to another.
import type { Transition } from '../model/change.ts';
import type { Published } from '../model/published.ts';
import type { Tombstone } from '../model/records.ts';
import { type Observation, SIGN_OUT } from '../model/servers.ts';
import { applying, type ServerAction } from './actions.ts';
import { assertOurs, isCopyOf, isForeign } from '../model/identity.ts';
import { restorePsync } from './psync.ts';
import { offerMap, offerStamps } from './stored-map.ts';
import { dataUsersThrough, deleteWorkerUsers, deleteUnused, retire, type ServerMemory } from './users.ts';

/** How long a server that has just left waits for its clients to hang up, so that their users can be deleted. */
const HANG_UP_MS = { each: 25, inAll: 250 };

export interface TombstoneContext {
  published: Published;
  tombstone: Tombstone;
  seen: Observation;
  memory: ServerMemory;
  now: number;
}

/**
 * Shuts clients and tasks out of the server, and then forgets it. It keeps a map and the observer, so that a client
 * which is cut off from the coordinator can still learn there where its slots went.
 */
export function decideTombstone({ published, tombstone, seen, memory, now }: TombstoneContext): ServerAction[] {
  const { cluster } = published;
  const { head } = seen;
  if (cluster.outdated) return [];
  // Users that are later than the tombstone's stay, since the server may have come back into the cluster.
  const itsUsers = dataUsersThrough(seen.users, cluster.id, tombstone.user);
  const effects = retire(itsUsers, memory);
  const isBack = cluster.nodes.some(({ primary }) => primary.runId === seen.runId || primary.url === tombstone.url);
  if (!isBack) effects.push(...deleteWorkerUsers(seen.users, cluster.id));
  if (!isBack && !seen.replicaOf && isCopyOf(head, cluster, tombstone.id)) {
    assertOurs(tombstone.id, head, cluster);
    const hasLeft = !cluster.nodes.some(({ id }) => id === tombstone.id);
    effects.unshift(...offerMap(published, head, memory, { slots: '', released: hasLeft }));
    if (hasLeft) effects.push(...offerStamps([0], seen, memory));
  }
  if (effects.length > 0) return applying(effects);
  const restoring = isBack || isForeign(head, cluster) ? [] : restorePsync(seen.acl);
  if (restoring.length > 0) return restoring;

  const deletions = applying(deleteUnused(itsUsers));
  const isFresh = now - Date.parse(tombstone.since) < HANG_UP_MS.inAll;
  const hasSuccessor = cluster.nodes.some(({ id }) => id === tombstone.id);
  return itsUsers.length > 0 && isFresh && !hasSuccessor
    ? [...deletions, { type: 'wait', ms: HANG_UP_MS.each }]
    : [...deletions, ...applying(isBack ? [] : [SIGN_OUT]), { type: 'commit', transition: forgetTombstone(tombstone) }];
}

export const isSameTombstone = (a: Tombstone, b: Tombstone): boolean => a.url === b.url && a.user === b.user;

export const forgetTombstone =
  (tombstone: Tombstone): Transition =>
  (cluster) => ({
    cluster: { ...cluster, tombstones: cluster.tombstones.filter((other) => !isSameTombstone(other, tombstone)) },
  });
