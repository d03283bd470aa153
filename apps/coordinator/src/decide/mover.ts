import type { MoverChoice } from '@slotwise/protocol';
import { megabytes } from '../model/figures.ts';

/** Above this share of `maxmemory`, too little is left for the pages that a fork copies and for a replication backlog. */
const FULLEST = 0.75;

/** Redis 8, for one, does not replicate a VADD that changes an element. Client tracking, which the scan uses, reports it. */
export const HAS_MODULE_KEYS = 'Keys of a module are to move, and a module may leave writes out of the stream.';

/** What decides whether a source can safely be read as a replica reads it. */
export interface SourceFacts {
  node: string;
  /** Why the coordinator may not use a command that the stream needs, if that is so. */
  refusal: string | undefined;
  hasKnownFormat: boolean;
  hasModuleKeys: boolean;
  /** Whether `min-replicas-to-write` is in use. */
  countsReplicas: boolean;
  /** With the replication backlog, which a first replica brings about. */
  usedBytes: number;
  /** 0 for no limit. */
  maxmemory: number;
  /** What the plan's nodes on its host take, and as much again for each source among them. */
  hostPeakBytes: number;
  /** 0 where the system does not tell. */
  hostBytes: number;
  /** A target of a `store` that evicts keys when it is full. */
  evictingTarget: string | undefined;
}

function reasonToScan(facts: SourceFacts): string | undefined {
  const { refusal, usedBytes, maxmemory, hostPeakBytes, hostBytes, evictingTarget } = facts;
  if (refusal) return `It cannot be read as a replica: ${refusal}.`;
  if (!facts.hasKnownFormat) return 'Its snapshot format is newer than this Slotwise.';
  if (facts.hasModuleKeys) return HAS_MODULE_KEYS;
  if (facts.countsReplicas) return 'It uses min-replicas-to-write, for which a reader of its stream would count.';
  if (maxmemory > 0 && usedBytes > FULLEST * maxmemory) {
    return `With a replication backlog it would use ${megabytes(usedBytes)} of its maxmemory of ${megabytes(maxmemory)}, which is too full to fork.`;
  }
  if (hostBytes > 0 && hostPeakBytes > hostBytes) {
    return `A fork could bring its host to ${megabytes(hostPeakBytes)}, and that has ${megabytes(hostBytes)}.`;
  }
  if (evictingTarget) return `Node ${evictingTarget} evicts keys, and a scan checks for room before each write.`;
}

/** The stream wherever it is safe, and otherwise the scan. */
export function decideMover(facts: SourceFacts): MoverChoice {
  const reason = reasonToScan(facts);
  return reason
    ? { node: facts.node, mover: 'scan', reason }
    : { node: facts.node, mover: 'stream', reason: 'It allows replication and has the memory to fork.' };
}
