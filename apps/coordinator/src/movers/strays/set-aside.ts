// Before a slot is given to a node, the held keys of that slot there are renamed. Otherwise the copy would overwrite
// them, or clients would see them.
import { RESERVED_PREFIX } from '@slotwise/protocol';
import type { Connection } from '../../redis/connection.ts';
import { packKeys } from '../../redis/key-list.ts';

const PREFIX = Buffer.from(`${RESERVED_PREFIX}held:`);

// Where an earlier key of the same name is still set aside, the prefix is repeated.
const SET_ASIDE = `#!lua flags=allow-oom
for _, key in ipairs(cmsgpack.unpack(ARGV[1])) do
  local name = ARGV[2] .. key
  while redis.call('EXISTS', key) == 1 and redis.call('RENAMENX', key, name) == 0 do name = ARGV[2] .. name end
end`;

export async function setAside(worker: Connection, keys: Buffer[]): Promise<void> {
  if (keys.length > 0) await worker.call('EVAL', SET_ASIDE, 0, packKeys(keys), PREFIX);
}

export const isSetAside = (key: Buffer): boolean =>
  key[0] === PREFIX[0] && PREFIX.equals(key.subarray(0, PREFIX.length));

/** The name by which clients know a key, whether or not it is set aside. */
export const originalName = (key: Buffer): Buffer =>
  isSetAside(key) ? originalName(key.subarray(PREFIX.length)) : key;
