import { md5 } from '@noble/hashes/legacy';
import { PlacementError } from '../errors.ts';
import { borrowBytes, type Key } from '../keys/key-bytes.ts';
import { draw, seedsOf } from './hash.ts';
import { totalWeight, type WeightedNode } from './nodes.ts';

/** A node's share strays by about 1/√points, so 10% is more than four standard deviations at this number. */
export const DEFAULT_VIRTUAL_NODES = 2000;
const MAX_VIRTUAL_NODES = 10_000;
const MAX_RING_POINTS = 10_000_000;

/** Where each node stands on the ring, one unsorted array a node. */
export function virtualPoints(nodes: readonly WeightedNode[], virtualNodes = DEFAULT_VIRTUAL_NODES): Uint32Array[] {
  if (!Number.isInteger(virtualNodes) || virtualNodes < 1 || virtualNodes > MAX_VIRTUAL_NODES) {
    throw new PlacementError(
      'invalid-argument',
      `virtualNodes must be a whole number from 1 to ${MAX_VIRTUAL_NODES}, not ${virtualNodes}.`,
    );
  }
  // A count depends on the node's own weight alone, or a newcomer would move keys between the others.
  const counts = nodes.map((node) => Math.max(1, Math.round(node.weight * virtualNodes)));
  const total = counts.reduce((sum, count) => sum + count, 0);
  if (total > MAX_RING_POINTS) {
    throw new PlacementError(
      'limit-exceeded',
      `These weights at ${virtualNodes} virtual nodes make ${total} ring points, and the limit is ${MAX_RING_POINTS}. ` +
        'Scale the weights down, or lower virtualNodes.',
    );
  }
  return nodes.map(({ id }, node) => {
    const [first, second] = seedsOf(id);
    const points = new Uint32Array(counts[node]!);
    for (let i = 0; i < points.length; i++) points[i] = draw(i, first, second);
    return points;
  });
}

const wordAt = (digest: Uint8Array, at: number) =>
  (digest[at]! | (digest[at + 1]! << 8) | (digest[at + 2]! << 16) | (digest[at + 3]! << 24)) >>> 0;

export const ketamaHash = (key: Key): number => wordAt(md5(borrowBytes(key)), 0);

/** libmemcached leaves the default port out, except from spymemcached's names, which begin with a slash. */
const memcachedName = (id: string) => (id.includes('/') ? id : id.replace(/:11211$/, ''));

/** The points of libmemcached's weighted ketama, for ids of the form `host`, `host:port` or `/host:port`. */
export function ketamaPoints(nodes: readonly WeightedNode[], nameOf = memcachedName): Uint32Array[] {
  const { fround } = Math;
  const total = fround(totalWeight(nodes));
  return nodes.map(({ id, weight }) => {
    // libmemcached counts in single precision, which sometimes gives a node one digest fewer.
    const digests = Math.floor(fround(fround(fround(fround(weight) / total) * 40) * nodes.length));
    const name = nameOf(id);
    const points = new Uint32Array(digests * 4);
    for (let i = 0; i < digests; i++) {
      const digest = md5(borrowBytes(`${name}-${i}`));
      for (let word = 0; word < 4; word++) points[i * 4 + word] = wordAt(digest, word * 4);
    }
    return points;
  });
}
