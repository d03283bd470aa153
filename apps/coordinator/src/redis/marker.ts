import { RESERVED_PREFIX } from '@slotwise/protocol';
import type { Connection } from './connection.ts';
import { COUNT_WRITE } from './position.ts';

const WRITE_MARKER = `#!lua flags=allow-oom
redis.call('MSET', KEYS[1], 1)
redis.call('UNLINK', KEYS[1])
${COUNT_WRITE}`;

/**
 * Writes a reserved key and deletes it again, even on a full node. Whoever follows the node's writes sees it pass.
 * It also counts in the node's position, for the writes of a mover that came before it.
 */
export const writeMarker = (connection: Connection, name: string): Promise<unknown> =>
  connection.call('EVAL', WRITE_MARKER, 1, RESERVED_PREFIX + name);
