// Making a cluster of servers that were started from another cluster's snapshots. Each snapshot contains the map that its
// node had, which says whose data it is and which slots it had then.
import { formatSlots, parseSlots, SLOT_COUNT } from '@slotwise/placement';
import { type ClusterMap, SlotwiseError, tableOf } from '@slotwise/protocol';

/** A server that was started from a node's snapshot, as it was observed. */
export interface Copy {
  host: string;
  port: number;
  runId: string;
  replicas: number;
  /** The node whose snapshot it has loaded. */
  id: string;
  map: ClusterMap;
}

/** The run_ids and addresses of all the servers that belong to a cluster now. */
export interface LiveServers {
  runIds: ReadonlySet<string>;
  /** As `host:port`. */
  addresses: ReadonlySet<string>;
}

export const placeOf = ({ host, port }: { host: string; port: number }): string => `${host}:${port}`;

const refuse = (message: string) => new SlotwiseError('invalid-request', `${message} Nothing was changed.`);

/** Throws unless each server is certainly no part of a live cluster, whether this coordinator or another runs it. */
export function assertOnlyCopies(copies: readonly Copy[], live: LiveServers): void {
  const named = copies.flatMap(({ map }) => map.nodes);
  const runIds = new Set([...live.runIds, ...named.map(({ runId }) => runId)]);
  const addresses = new Set([...live.addresses, ...named.map(placeOf)]);
  for (const copy of copies) {
    const sign =
      (runIds.has(copy.runId) && "is a node's own server") ||
      (addresses.has(placeOf(copy)) && "has a node's address") ||
      (copy.replicas > 0 && 'has replicas');
    if (!sign) continue;
    throw new SlotwiseError(
      'node-foreign',
      `The server at ${placeOf(copy)} ${sign}, so it may be part of a live cluster. Nothing was changed. Start each copy as a new server on an address of its own.`,
    );
  }
}

/** The key mapping, and each copy's slots. Where two snapshots both have a slot, the one with the later map keeps it. */
export function layoutOfCopies(copies: readonly Copy[]): { map: ClusterMap; slots: Map<string, string> } {
  const oldestFirst = [...copies].sort((a, b) => a.map.version - b.map.version);
  const newest = oldestFirst.at(-1)!.map;
  const table = new Array<string | undefined>(SLOT_COUNT).fill(undefined);
  const seen = new Map<string, Copy>();
  for (const copy of oldestFirst) {
    const { id, map } = copy;
    if (map.clusterId !== newest.clusterId) {
      throw refuse(`These are copies of two clusters, ${map.name} and ${newest.name}.`);
    }
    if (seen.has(id)) throw refuse(`${placeOf(seen.get(id)!)} and ${placeOf(copy)} are both copies of node ${id}.`);
    seen.set(id, copy);
    const owned = parseSlots(map.nodes.find((node) => node.id === id)?.slots ?? '');
    if (owned.length > 0 && JSON.stringify(map.keyMapping) !== JSON.stringify(newest.keyMapping)) {
      throw refuse(`The snapshot of node ${id} is from before the key mapping changed.`);
    }
    for (const slot of owned) table[slot] = id;
  }

  const lacking = new Set(tableOf(newest).filter((_, slot) => table[slot] === undefined));
  const [absent, early] = [false, true].map((isGiven) =>
    [...lacking].filter((id) => seen.has(id) === isGiven).join(', '),
  );
  if (absent) throw refuse(`There is no copy of ${absent}. Give a copy of every node that has slots.`);
  if (early) {
    throw refuse(
      `The snapshot of ${early} is from before a migration and others are from after it, so some slots are in none.`,
    );
  }
  const slotsOf = (id: string) => formatSlots(table.flatMap((owner, slot) => (owner === id ? slot : [])));
  return { map: newest, slots: new Map(copies.map(({ id }) => [id, slotsOf(id)])) };
}
