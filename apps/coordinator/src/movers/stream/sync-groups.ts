import { keyOfId } from '../../redis/db-key.ts';
import { packKeys } from '../../redis/key-list.ts';
import { BIG_KEY_BYTES } from '../copy/batch.ts';
import { GROUPED, LUA_FIELDS } from '../copy/stream-state.ts';
import type { Transfer } from '../transfer.ts';

const STREAMS_PER_QUESTION = 500;
const PENDING_ENTRIES_PER_GROUP = 1000;

// XCLAIM would drop a pending entry that has been deleted from its stream, so such a one is left as it is.
const READ_GROUPS = `#!lua flags=no-writes${LUA_FIELDS}
local small, commands = {}, {}
local function add(...) commands[#commands + 1] = { ... } end
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
for _, key in ipairs(cmsgpack.unpack(ARGV[1])) do
  local bytes = redis.call('TYPE', key).ok == 'stream' and redis.call('MEMORY', 'USAGE', key)
  if bytes and bytes <= ${BIG_KEY_BYTES} then small[#small + 1] = key end
  for _, group in ipairs(bytes and bytes > ${BIG_KEY_BYTES} and redis.call('XINFO', 'GROUPS', key) or {}) do
    group = fields(group)
    add('XGROUP', 'SETID', key, group.name, group['last-delivered-id'], 'ENTRIESREAD', group['entries-read'] or -1)
    for _, consumer in ipairs(redis.call('XINFO', 'CONSUMERS', key, group.name)) do
      add('XGROUP', 'CREATECONSUMER', key, group.name, fields(consumer).name)
    end
    for _, entry in ipairs(redis.call('XPENDING', key, group.name, '-', '+', ${PENDING_ENTRIES_PER_GROUP})) do
      if entry[4] > 1 and redis.call('XRANGE', key, entry[1], entry[1])[1] then
        add('XCLAIM', key, group.name, entry[2], 0, entry[1], 'TIME', now - entry[3], 'RETRYCOUNT', entry[4], 'JUSTID')
      end
    end
  end
end
return { small, cmsgpack.pack(commands) }`;

// A stream may have expired on the target since it was read.
const APPLY = `#!lua
for _, command in ipairs(cmsgpack.unpack(ARGV[1])) do redis.pcall(unpack(command)) end`;

/**
 * A source does not replicate all that a consumer group changes: not how many entries it has read, not a consumer that has
 * got nothing yet, and not a second delivery of a pending entry. So in a freeze a small stream with groups is listed for
 * a new copy, and a big one is sent just those things.
 */
export async function syncGroups(transfer: Transfer, slots: readonly number[]): Promise<void> {
  const keys = transfer.streams
    .entries(slots)
    .flatMap(([slot, id, { state }]) =>
      state === GROUPED && !transfer.awaitsCopy(keyOfId(id), slot) ? keyOfId(id) : [],
    );
  for (const { target, db, names } of transfer.shipmentsOf(keys)) {
    for (let from = 0; from < names.length; from += STREAMS_PER_QUESTION) {
      const asked = packKeys(names.slice(from, from + STREAMS_PER_QUESTION));
      const [small, commands] = await transfer.source.connection
        .in(db)
        .bytes<[Buffer[], Buffer]>('EVAL', READ_GROUPS, 0, asked);
      for (const name of small) transfer.markStale({ db, name });
      await target.connection.in(db).call('EVAL', APPLY, 0, commands);
    }
  }
}
