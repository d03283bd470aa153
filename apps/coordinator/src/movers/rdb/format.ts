import { appendCrc64 } from './crc64.ts';

/** The type bytes that Redis 7.0 and later, and Valkey, write. Each is one encoding of one of the users' types. */
export const TYPE = {
  string: 0,
  set: 2,
  hash: 4,
  zset: 5,
  module: 7,
  intset: 11,
  packedHash: 16,
  packedZset: 17,
  list: 18,
  stream: 19,
  packedSet: 20,
  streamWithActiveTimes: 21,
  valkeyExpiringHash: 22,
  redisExpiringHash: 24,
  redisPackedExpiringHash: 25,
} as const;

/** A server's format version is that of its snapshots and DUMP payloads. Valkey 9 began its own numbers here. */
const FIRST_VALKEY_VERSION = 80;
const FIRST_VERSION_WITH_FIELD_EXPIRIES = 12;
const FOOTER_BYTES = 10;

/** Redis 7.0; Redis 7.2 and Valkey 7 and 8; Redis 7.4 and 8; Valkey 9. */
export const isKnownVersion = (version: number): boolean => [10, 11, 12, FIRST_VALKEY_VERSION].includes(version);

/** What TYPE answers for the keys whose state Slotwise can read and write by commands. */
export const CORE_TYPES = ['string', 'list', 'set', 'zset', 'hash', 'stream'];

/**
 * Whether commands can rebuild all that a server of this version keeps in a key. Redis 8.6 and 8.8, whose versions are 13
 * and 14, gave streams more state and left the other core types as they were. Nothing is known of later collections.
 */
export const isRebuildable = (type: string, version: number): boolean =>
  CORE_TYPES.includes(type) && (isKnownVersion(version) || type === 'string' || (type !== 'stream' && version <= 14));

export const hasFieldExpiries = (version: number): boolean => version >= FIRST_VERSION_WITH_FIELD_EXPIRIES;

/** Whether servers of this format version read and write a type byte as it is described here. */
export function hasType(version: number, type: number): boolean {
  const isValkey = version >= FIRST_VALKEY_VERSION;
  if (type === TYPE.valkeyExpiringHash) return isValkey;
  if (type === TYPE.redisExpiringHash || type === TYPE.redisPackedExpiringHash)
    return !isValkey && hasFieldExpiries(version);
  if (type === TYPE.packedSet || type === TYPE.streamWithActiveTimes) return version > 10;
  return ALL_TYPES.has(type);
}

const ALL_TYPES = new Set<number>(Object.values(TYPE));

/** Whether a server takes another's DUMP payloads as they are. */
export const readsPayloadsOf = (target: number, source: number): boolean =>
  source === target ||
  (source < target && (source < FIRST_VERSION_WITH_FIELD_EXPIRIES || target < FIRST_VALKEY_VERSION));

/** What RESTORE takes: the type byte, the value's bytes, a format version and a checksum. */
export function payloadOf(type: number, value: Buffer, version: number): Buffer {
  const payload = Buffer.allocUnsafe(1 + value.length + FOOTER_BYTES);
  payload[0] = type;
  payload.set(value, 1);
  return appendCrc64(payload, payload.writeUInt16LE(version, 1 + value.length));
}

export const openPayload = (payload: Buffer): { type: number; value: Buffer; version: number } => ({
  type: payload[0]!,
  value: payload.subarray(1, -FOOTER_BYTES),
  version: payload.readUInt16LE(payload.length - FOOTER_BYTES),
});
