import { randomBytes } from 'node:crypto';
import { type ClusterMap, MAP_CHANNEL, MAP_KEY, mapSchema, type SlotNotice, SLOTS_CHANNEL } from '@slotwise/protocol';
import type { MapHead, ServerEffect } from '../model/servers.ts';
import type { Connection } from './connection.ts';
import { MAP_HEAD_END, RELEASED_KEY } from './key-list.ts';
import { inOneWrite } from './one-write.ts';
import { COUNT_WRITE } from './position.ts';

// A map's text begins with these fields, so neither side parses the rest to compare two of them.
const HEAD = /^\{"format":\d+,"clusterId":"(\w+)","version":(\d+),"name":"([^"]*)"(?:,"storedOn":"([^"]*)")?/;

// A map takes over the stamp of the one that it replaces, and gets a new stamp only where there was no map.
const STORE = `#!lua flags=allow-oom
local former = redis.call('GETRANGE', KEYS[1], 0, ${MAP_HEAD_END})
local id, version = string.match(former, '"clusterId":"(%w+)","version":(%d+)')
if id == ARGV[1] and tonumber(version) >= tonumber(ARGV[2]) then return 0 end
if id and id ~= ARGV[1] and redis.call('EXISTS', KEYS[2]) == 0 then return 0 end
local stamp = former == '' and ARGV[6] or string.match(former, ',"stamp":"%x+"') or ''
redis.call('SET', KEYS[1], ARGV[3] .. stamp .. ARGV[7])
if ARGV[4] == 'released' then redis.call('SET', KEYS[2], 1) else redis.call('DEL', KEYS[2]) end
${COUNT_WRITE}
redis.call('PUBLISH', '${SLOTS_CHANNEL}', ARGV[5])
redis.call('PUBLISH', '${MAP_CHANNEL}', ARGV[2])
return 1`;

/** Stores a map on a node, even a full one, but never over a later one or that of a cluster which it still serves. */
export async function storeMap(
  admin: Connection,
  { clusterId, version, text, released, slots, frozen, mapping }: Extract<ServerEffect, { type: 'store-map' }>,
): Promise<void> {
  const [head] = HEAD.exec(text)!;
  const notice = JSON.stringify({ version, slots, frozen, mapping } satisfies SlotNotice);
  await admin.call(
    'EVAL',
    STORE,
    2,
    MAP_KEY,
    RELEASED_KEY,
    clusterId,
    version,
    `${head},"storedOn":"${admin.node}"`,
    released ? 'released' : 'member',
    notice,
    `,"stamp":"${randomBytes(8).toString('hex')}"`,
    text.slice(head.length),
  );
}

/**
 * Tells a target's subscribers that its keyspace events for these slots no longer come from the copy. It must come
 * between the last write of the copy and the commit, since clients may write before the target has the new map.
 */
export async function announceHandover(target: Connection, version: number, incoming: string): Promise<void> {
  await target.call('PUBLISH', SLOTS_CHANNEL, JSON.stringify({ version, incoming } satisfies SlotNotice));
}

export async function readMapHead(admin: Connection): Promise<MapHead | undefined> {
  const [start, released] = await inOneWrite(admin, () => [
    admin.call('GETRANGE', MAP_KEY, 0, MAP_HEAD_END),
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
