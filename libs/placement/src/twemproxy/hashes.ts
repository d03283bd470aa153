// The key hashes of twemproxy 0.5. Several differ from the published function of the same name, in their seed, their
// width or the sign of a byte, so a library's version would place keys elsewhere.
import crc32 from 'crc/calculators/crc32';
import murmurhash from 'murmurhash';
import { unmaskedCrc16 } from '../keys/crc16.ts';
import { ketamaHash } from '../strategies/ring-points.ts';

/**
 * The low 32 bits of the result are the hash. `signShift` is 24 where C's `char` is signed and 0 where it is not, so
 * that `(byte << signShift) >> signShift` is what C reads.
 */
type Hash = (bytes: Uint8Array, start: number, end: number, signShift: number) => number;

const { imul } = Math;

const fnv1 =
  (basis: number, prime: number): Hash =>
  (bytes, start, end, signShift) => {
    let hash = basis | 0;
    for (let i = start; i < end; i++) hash = imul(hash, prime) ^ ((bytes[i]! << signShift) >> signShift);
    return hash;
  };

const fnv1a =
  (basis: number, prime: number): Hash =>
  (bytes, start, end, signShift) => {
    let hash = basis | 0;
    for (let i = start; i < end; i++) hash = imul(hash ^ ((bytes[i]! << signShift) >> signShift), prime);
    return hash;
  };

const oneAtATime: Hash = (bytes, start, end, signShift) => {
  let hash = 0;
  for (let i = start; i < end; i++) {
    hash = imul(hash + ((bytes[i]! << signShift) >> signShift), 1025);
    hash ^= hash >>> 6;
  }
  hash = imul(hash, 9);
  return imul(hash ^ (hash >>> 11), 32_769);
};

/** Up to four bytes from `at` as a little-endian number. Those from `end` on count as zero. */
function wordAt(bytes: Uint8Array, at: number, end: number): number {
  let word = 0;
  for (let i = Math.min(at + 4, end) - 1; i >= at; i--) word = (word << 8) | bytes[i]!;
  return word;
}

/** Paul Hsieh's SuperFastHash, started from 0 and not from the length. */
const hsieh: Hash = (bytes, start, end, signShift) => {
  const fold = (value: number, left: number, right: number, extra = 0) => {
    const mixed = value ^ (value << left) ^ extra;
    return (mixed + (mixed >>> right)) | 0;
  };
  let hash = 0;
  for (let at = start; at < end; at += 4) {
    const word = wordAt(bytes, at, end);
    const [sum, high, left] = [hash + (word & 0xffff), word >>> 16, end - at];
    if (left >= 4) hash = fold(sum, 16, 11, high << 11);
    else if (left === 3) hash = fold(sum, 16, 11, ((high << signShift) >> signShift) << 18);
    else hash = left === 2 ? fold(sum, 11, 17) : fold(sum, 10, 1);
  }
  return fold(fold(fold(hash, 3, 5), 4, 17), 25, 6);
};

const rotate = (value: number, bits: number) => (value << bits) | (value >>> (32 - bits));
const MIX_ROTATIONS = [4, 6, 8, 16, 19, 4];
const FINAL_ROTATIONS = [14, 11, 25, 16, 4, 14, 24];

/** Bob Jenkins's lookup3, with the seed 13. Each round works on one of three words, and they take turns. */
const jenkins: Hash = (bytes, start, end) => {
  const words = new Int32Array(3).fill(0xdeadbeef + (end - start) + 13);
  for (let at = start; at < end; at += 12) {
    for (let i = 0; i < 3; i++) words[i]! += wordAt(bytes, at + 4 * i, end);
    if (at + 12 >= end) break;
    MIX_ROTATIONS.forEach((bits, round) => {
      const previous = words[(round + 2) % 3]!;
      words[round % 3] = (words[round % 3]! - previous) ^ rotate(previous, bits);
      words[(round + 2) % 3]! += words[(round + 1) % 3]!;
    });
  }
  FINAL_ROTATIONS.forEach((bits, round) => {
    const previous = words[(round + 1) % 3]!;
    words[(round + 2) % 3] = (words[(round + 2) % 3]! ^ previous) - rotate(previous, bits);
  });
  return words[2]!;
};

// The 64-bit FNV hashes are cut to 32 bits, which only the low halves of their constants reach.
const FNV_64 = [0x84222325, 0x1b3] as const;
const FNV_32 = [0x811c9dc5, 0x1000193] as const;

export const TWEMPROXY_HASHES = [
  'one_at_a_time',
  'md5',
  'crc16',
  'crc32',
  'crc32a',
  'fnv1_64',
  'fnv1a_64',
  'fnv1_32',
  'fnv1a_32',
  'hsieh',
  'murmur',
  'jenkins',
] as const;

export type TwemproxyHash = (typeof TWEMPROXY_HASHES)[number];

export const HASH_FUNCTIONS: Record<TwemproxyHash, Hash> = {
  one_at_a_time: oneAtATime,
  md5: (bytes, start, end) => ketamaHash(bytes.subarray(start, end)),
  crc16: unmaskedCrc16,
  crc32: (bytes, start, end) => (crc32(bytes.subarray(start, end)) >>> 16) & 0x7fff,
  crc32a: (bytes, start, end) => crc32(bytes.subarray(start, end)),
  fnv1_64: fnv1(...FNV_64),
  fnv1a_64: fnv1a(...FNV_64),
  fnv1_32: fnv1(...FNV_32),
  fnv1a_32: fnv1a(...FNV_32),
  hsieh,
  murmur: (bytes, start, end) => murmurhash.v2(bytes.subarray(start, end), imul(0xdeadbeef, end - start)),
  jenkins,
};

/** Every hash of this function lies below this number. */
export const hashSpaceOf = (hash: TwemproxyHash): number => (hash === 'crc32' ? 2 ** 15 : 2 ** 32);

/** Whether this function can place a key outside ASCII differently on x86 and on Arm. */
export const dependsOnSign = (hash: TwemproxyHash): boolean => /^(fnv|one_at_a_time|hsieh)/.test(hash);
