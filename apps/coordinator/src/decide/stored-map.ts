import type { ObservedDatabase } from '../model/databases.ts';
import { frozenSlots } from '../model/map-document.ts';
import type { Published } from '../model/published.ts';
import type { MapHead, Observation, ServerEffect } from '../model/servers.ts';
import type { ServerMemory } from './users.ts';

/** Gives a server the current map, for clients that cannot hear the coordinator, unless it has it or has just refused it. */
export function offerMap(
  { cluster, mapText }: Published,
  head: MapHead | undefined,
  memory: ServerMemory,
  { slots, released = false }: { slots: string; released?: boolean },
): ServerEffect[] {
  const { id: clusterId, version } = cluster;
  const mapping = { groups: cluster.keyMapping.groups, spread: cluster.keyMapping.spread };
  const hasIt = head?.clusterId === clusterId && head.version >= version;
  return hasIt || memory.mapOffered === version
    ? []
    : [
        {
          type: 'store-map',
          clusterId,
          version,
          text: mapText,
          released,
          slots,
          frozen: frozenSlots(cluster),
          mapping,
        },
      ];
}

/** Has exactly these databases stamped, unless they are or the server has just refused it. */
export function offerStamps(databases: number[], seen: Observation, memory: ServerMemory): ServerEffect[] {
  const isDue = ({ database, state }: ObservedDatabase) =>
    database !== 0 &&
    (databases.includes(database) ? ['new', 'flushed'] : ['stamped', 'flushed', 'unlisted']).includes(state);
  return !memory.hasStamped && seen.databases?.some(isDue) ? [{ type: 'stamp-databases', databases }] : [];
}
