import { PlacementError, quote } from '../errors.ts';
import { compareBytes, encodeKey } from '../keys/key-bytes.ts';
import { checkNodes } from '../strategies/nodes.ts';
import { SLOT_COUNT } from '../table/slot-table.ts';
import { TWEMPROXY_HASHES, type TwemproxyHash } from './hashes.ts';

/** The settings of a twemproxy pool that decide where a key lives. They stay as they are when nodes come and go. */
export interface TwemproxyMapping {
  type: 'twemproxy';
  hash: TwemproxyHash;
  distribution: 'ketama' | 'modula';
  /** The two characters around the part of a key that is hashed. Without them the whole key is. */
  hashTag?: string;
  /** How twemproxy's build reads a byte above 127: `signed` on x86, and `unsigned` on Linux for Arm. */
  keyBytes: 'signed' | 'unsigned';
  /** In twemproxy's own order. A server that was given no name is named `host:port`, or `host` on port 11211. */
  servers: { name: string; weight: number }[];
}

export type TwemproxyMappingInput = Pick<TwemproxyMapping, 'type' | 'keyBytes'> &
  Partial<Pick<TwemproxyMapping, 'hash' | 'distribution' | 'hashTag'>> & {
    servers: readonly { name: string; weight?: number }[];
  };

const POINTS_PER_SERVER = 160;
const MAX_RING_SERVERS = Math.floor(SLOT_COUNT / POINTS_PER_SERVER);
const MAX_TOTAL_WEIGHT = 2 ** 31 - 1;
/** twemproxy cuts the text that it hashes for a ring point somewhere past this, at a length that differs by release. */
const MAX_NAME_BYTES = 255;

const refuse = (message: string) => new PlacementError('invalid-key-mapping', message);

export function resolveTwemproxy(input: TwemproxyMappingInput): TwemproxyMapping {
  const { hash = 'fnv1a_64', distribution = 'ketama', hashTag, keyBytes } = input;
  if (!TWEMPROXY_HASHES.includes(hash)) {
    throw refuse(`${quote(hash)} is not a hash of twemproxy. It has ${TWEMPROXY_HASHES.join(', ')}.`);
  }
  if (distribution !== 'ketama' && distribution !== 'modula') throw refuse('distribution must be ketama or modula.');
  if (keyBytes !== 'signed' && keyBytes !== 'unsigned') throw refuse('keyBytes must be signed or unsigned.');
  if (hashTag !== undefined && !/^[ -~]{2}$/.test(hashTag)) {
    throw refuse(`A hash tag is two ASCII characters, such as "{}", not ${quote(hashTag)}.`);
  }
  const count = input.servers.length;
  if (count === 0 || count > SLOT_COUNT) throw refuse(`A twemproxy pool needs from 1 to ${SLOT_COUNT} servers.`);
  if (distribution === 'ketama' && count > MAX_RING_SERVERS) {
    throw new PlacementError(
      'limit-exceeded',
      `A ketama ring of ${count} servers is too big: it has about ${count * POINTS_PER_SERVER} points, and each needs ` +
        `one of the ${SLOT_COUNT} slots. The limit is ${MAX_RING_SERVERS} servers.`,
    );
  }
  const servers = checkNodes(input.servers.map(({ name, weight }) => ({ id: name, weight }))).map(({ id, weight }) => {
    if (!Number.isInteger(weight) || weight < 1)
      throw refuse(`The weight of ${quote(id)} must be a whole number, 1 or more.`);
    if (encodeKey(id).length > MAX_NAME_BYTES) throw refuse(`The name ${quote(id)} is over ${MAX_NAME_BYTES} bytes.`);
    return { name: id, weight };
  });
  if (servers.reduce((sum, { weight }) => sum + weight, 0) > MAX_TOTAL_WEIGHT) {
    throw refuse(`The servers' weights add up to more than ${MAX_TOTAL_WEIGHT}.`);
  }
  servers.sort((a, b) => compareNames(encodeKey(a.name), encodeKey(b.name)));
  return { type: 'twemproxy', hash, distribution, ...(hashTag && { hashTag }), keyBytes, servers };
}

/** twemproxy sorts its servers by name, shorter names first, whatever their order in the file. */
const compareNames = (a: Uint8Array, b: Uint8Array) => a.length - b.length || compareBytes(a, 0, a.length, b);
