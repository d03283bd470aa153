import { byHashTag, type BytesToSlot } from '../keys/hash-tag.ts';
import { SortedPoints } from '../strategies/sorted-points.ts';
import { HASH_SPACE, scramble } from '../strategies/hash.ts';
import { ketamaPoints } from '../strategies/ring-points.ts';
import { SLOT_COUNT, type SlotTable } from '../table/slot-table.ts';
import { HASH_FUNCTIONS, hashSpaceOf } from './hashes.ts';
import type { TwemproxyMapping } from './mapping.ts';

// Every function here decides where stored data lives. Changing one moves keys.

/** The hashes, cut into parts that each lie on one server: the arcs of a ring, or each server's remainders. */
interface Parts {
  parts: { server: number; size: number }[];
  partOf: (hash: number) => number;
}

function ringArcs({ servers, hash }: TwemproxyMapping): Parts {
  const nodes = servers.map(({ name, weight }) => ({ id: name, weight }));
  const sorted = new SortedPoints(ketamaPoints(nodes, (name) => name));
  const { positions, owners } = sorted;
  const hashesUpTo = (position: number) => Math.min(position + 1, hashSpaceOf(hash));
  const parts = Array.from(positions, (position, point) => {
    const before =
      point > 0 ? hashesUpTo(positions[point - 1]!) : hashesUpTo(positions.at(-1)!) - hashesUpTo(HASH_SPACE);
    return { server: owners[point]!, size: hashesUpTo(position) - before };
  });
  return { parts, partOf: (value) => sorted.pointAt(value) };
}

function remainders({ servers }: TwemproxyMapping): Parts {
  let total = 0;
  // Each server has a point on the last of its remainders, so the circle's search finds a remainder's server.
  const lasts = servers.map(({ weight }) => (total += weight) - 1);
  const stretch = Math.floor(HASH_SPACE / total);
  const sorted = new SortedPoints(lasts.map((last) => Uint32Array.of(last * stretch)));
  return {
    parts: servers.map(({ weight }, server) => ({ server, size: weight })),
    partOf: (value) => sorted.pointAt((value % total) * stretch),
  };
}

/**
 * Gives each part a run of slots by its size, so that every slot lies on one server. A server's runs are neighbours,
 * which keeps maps short.
 */
export function twemproxySlots(mapping: TwemproxyMapping): { slotOfBytes: BytesToSlot; serverOfSlot: Uint16Array } {
  const { parts, partOf } = mapping.distribution === 'ketama' ? ringArcs(mapping) : remainders(mapping);
  const reachable = parts.map((part, index) => ({ ...part, index })).filter(({ size }) => size > 0);
  const total = reachable.reduce((sum, { size }) => sum + size, 0);
  const spare = SLOT_COUNT - reachable.length;
  const firsts = new Uint16Array(parts.length);
  const counts = new Uint16Array(parts.length);
  const serverOfSlot = new Uint16Array(SLOT_COUNT);
  let [sizeSoFar, first] = [0, 0];
  for (const [rank, { server, size, index }] of reachable.sort((a, b) => a.server - b.server).entries()) {
    sizeSoFar += size;
    const end = rank + 1 + Math.floor((sizeSoFar * spare) / total);
    firsts[index] = first;
    counts[index] = end - first;
    serverOfSlot.fill(server, first, end);
    first = end;
  }

  const hashOf = HASH_FUNCTIONS[mapping.hash];
  const signShift = mapping.keyBytes === 'signed' ? 24 : 0;
  const slotOfSpan: BytesToSlot = (bytes, start, end) => {
    const hash = start === end ? 0 : hashOf(bytes, start, end, signShift) >>> 0;
    const part = partOf(hash);
    // Similar keys have close hashes under FNV, and would crowd into few slots unless scrambled.
    return firsts[part]! + (scramble(hash) % counts[part]!);
  };
  const { hashTag } = mapping;
  if (!hashTag) return { slotOfBytes: slotOfSpan, serverOfSlot };
  const [opener, closer] = [hashTag.charCodeAt(0), hashTag.charCodeAt(1)];
  return {
    slotOfBytes: (bytes, start, end) => byHashTag(bytes, start, end, slotOfSpan, slotOfSpan, opener, closer),
    serverOfSlot,
  };
}

/** The table under which every key is where twemproxy puts it. Its owners are the servers' names. */
export const twemproxyTable = (mapping: TwemproxyMapping): SlotTable =>
  Array.from(twemproxySlots(mapping).serverOfSlot, (server) => mapping.servers[server]!.name);
