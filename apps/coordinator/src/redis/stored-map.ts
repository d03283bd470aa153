import {
  type ClusterMap,
  MAP_CHANNEL,
  MAP_KEY,
  mapSchema,
  RESERVED_PREFIX,
  type SlotNotice,
  SLOTS_CHANNEL,
  SlotwiseError,
} from '@slotwise/protocol';
import type { Connection } from './connection.ts';

/** On a node that has left its cluster. Its map stays for stale clients to follow, but any cluster may take it. */
const RELEASED_KEY = `${RESERVED_PREFIX}released`;

/** The reserved keys that outlive a command. */
export const OUR_KEYS = [MAP_KEY, RELEASED_KEY];

// A map's text begins with these fields, so neither side parses the rest to compare two of them.
const HEAD = /^\{"format":\d+,"clusterId":"(\w+)","version":(\d+),"name":"([^"]*)"(?:,"storedOn":"([^"]*)")?/;

const STORE = `#!lua flags=allow-oom
local id, version = string.match(redis.call('GETRANGE', KEYS[1], 0, 99), '"clusterId":"(%w+)","version":(%d+)')
if id == ARGV[1] and tonumber(version) >= tonumber(ARGV[2]) then return 0 end
if id and id ~= ARGV[1] and redis.call('EXISTS', KEYS[2]) == 0 then return 0 end
redis.call('SET', KEYS[1], ARGV[3])
if ARGV[4] == 'released' then redis.call('SET', KEYS[2], 1) else redis.call('DEL', KEYS[2]) end
redis.call('PUBLISH', '${SLOTS_CHANNEL}', ARGV[5])
redis.call('PUBLISH', '${MAP_CHANNEL}', ARGV[2])
return 1`;

export interface MapHead {
  clusterId: string;
  version: number;
  name: string;
  /** The node that this copy was written to, which tells whose data a restarted server has loaded. */
  storedOn?: string;
  released: boolean;
}

/** Stores a map on a node, even a full one, but never over a later one or that of a cluster which it still serves. */
export async function storeMap(
  admin: Connection,
  cluster: { id: string; version: number; frozen: string; nodes: readonly { id: string; slots: string }[] },
  text: string,
  standing: 'member' | 'released' = 'member',
): Promise<void> {
  const copy = text.replace(HEAD, (head) => `${head},"storedOn":"${admin.node}"`);
  const { version, frozen } = cluster;
  const notice: SlotNotice = { version, slots: cluster.nodes.find(({ id }) => id === admin.node)?.slots ?? '', frozen };
  await admin.call('EVAL', STORE, 2, ...OUR_KEYS, cluster.id, version, copy, standing, JSON.stringify(notice));
}

/**
 * Tells a target's subscribers that its keyspace events for these slots no longer come from the copy. It must come
 * between the last write of the copy and the commit, since clients may write before the target has the new map.
 */
export async function announceHandover(target: Connection, version: number, incoming: string): Promise<void> {
  await target.call('PUBLISH', SLOTS_CHANNEL, JSON.stringify({ version, incoming } satisfies SlotNotice));
}

export async function readMapHead(admin: Connection): Promise<MapHead | undefined> {
  const [start, released] = await Promise.all([
    admin.call('GETRANGE', MAP_KEY, 0, 699),
    admin.call('EXISTS', RELEASED_KEY),
  ]);
  const [, clusterId, version, name = '', storedOn] = HEAD.exec(start) ?? [];
  return clusterId ? { clusterId, version: Number(version), name, storedOn, released: released === '1' } : undefined;
}

/** The whole map that a node carries for a cluster, if any. */
export async function readMap(admin: Connection, clusterId: string): Promise<ClusterMap | undefined> {
  if ((await readMapHead(admin))?.clusterId !== clusterId) return undefined;
  return mapSchema.parse(JSON.parse(await admin.call('GET', MAP_KEY)));
}

/** Throws unless this coordinator's idea of the cluster may act on a node that carries `head`. */
export function assertOurs(node: string, head: MapHead | undefined, cluster?: { id: string; version: number }): void {
  if (!head) return;
  if (head.clusterId !== cluster?.id && !head.released) {
    throw new SlotwiseError(
      'node-foreign',
      `Node ${node} belongs to another cluster, named ${head.name}. Remove it from that one first; if that cluster is gone, delete the key ${MAP_KEY} on the node.`,
    );
  }
  if (head.clusterId === cluster?.id && head.version > cluster.version) {
    throw new SlotwiseError(
      'node-map-newer',
      `Node ${node} holds map ${head.version}, but this coordinator's file ends at ${cluster.version}, so the file is out of date.`,
    );
  }
}
