import { POSITION_COUNT_FIELD, POSITION_KEY } from '@slotwise/protocol';
import { total } from '../model/figures.ts';
import { countOf, type Position, type Reign, wasFlushed } from '../model/position.ts';
import type { ServerEffect } from '../model/servers.ts';
import { type Connection, ignoreRefusal } from './connection.ts';
import { despiteSettings } from './despite-settings.ts';
import { NOTE_COUNTS, type OwnKeys } from './stamps.ts';

/** A line of Lua that counts a write on a node which keeps a position. */
export const COUNT_WRITE = `if redis.call('HMGET', '${POSITION_KEY}', '${POSITION_COUNT_FIELD}')[1] then redis.pcall('HINCRBY', '${POSITION_KEY}', '${POSITION_COUNT_FIELD}', 1) end`;

// The stored reign is compared, so that a command which timed out cannot replace a later one when it arrives.
const BEGIN_REIGN = `#!lua flags=allow-oom
local stored = redis.call('HGET', KEYS[1], 'reign')
if stored and cjson.decode(stored).runId ~= ARGV[1] then return redis.error_reply('ERR the position has changed') end
redis.call('HSET', KEYS[1], 'reign', ARGV[2])
redis.call('HSETNX', KEYS[1], '${POSITION_COUNT_FIELD}', 0)`;

export function positionOf({ count, reign, others }: OwnKeys): Position | undefined {
  if (!count && !others.some((other) => other.count)) return undefined;
  return {
    count: Number(count ?? 0) + total(others.map(countOf)),
    reign: reign ? (JSON.parse(reign) as Reign) : undefined,
    isLowerBound: others.some(wasFlushed),
  };
}

export const beginReign = (admin: Connection, { after, reign }: Extract<ServerEffect, { type: 'begin-reign' }>) =>
  despiteSettings(admin, () => admin.call('EVAL', BEGIN_REIGN, 1, POSITION_KEY, after ?? '', JSON.stringify(reign)));

/** A server that refuses it takes no other write either. */
export const advancePosition = (admin: Connection) =>
  admin.call('EVAL', `#!lua flags=allow-oom\n${COUNT_WRITE}\n${NOTE_COUNTS}`, 1, POSITION_KEY, '').catch(ignoreRefusal);
