import { RESERVED_PREFIX } from '@slotwise/protocol';
import type { Connection } from './connection.ts';

// A payload ends with two bytes of version and eight of checksum.
const FORMAT_VERSION = `#!lua flags=allow-oom
redis.call('SET', KEYS[1], 'probe')
local payload = redis.call('DUMP', KEYS[1])
redis.call('DEL', KEYS[1])
return (struct.unpack('<I2', payload, #payload - 9))`;

/** One connection only ever reaches one server process. */
const known = new WeakMap<Connection, number>();

/** The version of the format in which a server writes snapshots and DUMP payloads. INFO does not tell it. */
export async function readFormatVersion(connection: Connection): Promise<number> {
  if (!known.has(connection)) {
    known.set(connection, Number(await connection.call('EVAL', FORMAT_VERSION, 1, `${RESERVED_PREFIX}probe`)));
  }
  return known.get(connection)!;
}
