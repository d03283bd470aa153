// The keys, channels and function libraries that Slotwise keeps on every node.

/** Keys with this prefix belong to Slotwise: never copied, purged or counted, and refused by the SDK. */
export const RESERVED_PREFIX = 'slotwise:';
/** Each node keeps the newest map that concerns it here, as JSON. Best effort: it can be evicted. */
export const MAP_KEY = 'slotwise:map';
/** A node with managed replicas keeps its position in this hash, so that it replicates and persists in order with the data. */
export const POSITION_KEY = 'slotwise:position';
/** The field of the position that each batch of writes increments. */
export const POSITION_COUNT_FIELD = 'count';
/** On a node with managed replicas, this sorted set has a mark for each connection that tells how far its writes got. */
export const MARKS_KEY = 'slotwise:marks';
/** A node announces the version of each map that it stores on this channel. */
export const MAP_CHANNEL = 'slotwise:maps';
/** A node publishes each SlotNotice here as JSON, in order with its keyspace events. */
export const SLOTS_CHANNEL = 'slotwise:slots';
/** Nobody listens here. A message is replicated, so a WAIT after it covers all that the node has run until then. */
export const REPLICATION_CHANNEL = 'slotwise:replication';
/** The SDK keeps each script that it loads as a function library with this prefix, so that it reaches new nodes. */
export const SCRIPT_COPY_PREFIX = 'slotwise_script_';
/** A library with a guard has each function a second time under this prefix, in a form that checks the slots of its keys. */
export const CHECKED_FUNCTION_PREFIX = 'slotwise_checked_';
/** These Lua comments enclose the guard that a client puts after the first line of a library. */
export const [GUARD_START, GUARD_END] = ['--[[slotwise]]', '--[[/slotwise]]'];

/** Returns a library's code as it was given. */
export function withoutGuard(code: string): string {
  const start = code.indexOf('\n') + 1;
  const end = code.startsWith(GUARD_START, start) ? code.indexOf(GUARD_END) : -1;
  return end < 0 ? code : code.slice(0, start) + code.slice(end + GUARD_END.length);
}
