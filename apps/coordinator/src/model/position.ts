// Key counts cannot tell which of two servers is ahead, and Redis forgets its replication offset when it starts from an
// AOF. So a `store` node with replicas keeps a position among its keys, where it is copied and saved in order with them.
import type { Cluster, ClusterNode } from './records.ts';

const ANCESTORS_KEPT = 32;

/** A reign is one unbroken time in which a server process serves a node. */
interface ReignId {
  /** The version of the map when it began. A later reign has a higher one. */
  version: number;
  runId: string;
}

interface Ancestor extends ReignId {
  /** The count up to which the next reign has this one's writes. */
  endedAt: number;
  /** The next reign began with every write that this one had confirmed, so any others may be discarded. */
  isWhole?: boolean;
}

/** This is a stored format, since it outlasts the coordinator in snapshots. */
export interface Reign extends ReignId {
  clusterId: string;
  node: string;
  /** The latest first. */
  ancestors: Ancestor[];
  /** The line began at this version of the map, on a server that had every write until then. */
  wholeSince?: number;
}

export interface Position {
  /** Rises with each batch of writes in any listed database, and goes on from one reign to the next. */
  count: number;
  /** Absent if the key was lost to a flush or an eviction, and a client has begun to count again. */
  reign?: Reign;
  /** A flush has taken the count of a database besides 0, and only an earlier value of that is in `count`. */
  isLowerBound?: boolean;
}

/** The count and the stamp in a database besides 0, and what database 0 has noted of them. Lua gives false for none. */
export interface Tally {
  count?: string | false;
  stamp?: string | false;
  noted?: { count: string; stamp: string };
  /** The server has too few databases for this one. */
  isMissing?: boolean;
}

export const wasFlushed = ({ stamp, noted, isMissing }: Tally): boolean =>
  noted !== undefined && !isMissing && stamp !== noted.stamp;

/** What a database besides 0 adds to its server's count, at the least. */
export function countOf(tally: Tally): number {
  const { count = 0, noted, isMissing } = tally;
  return Number(count) + (isMissing || wasFlushed(tally) ? Number(noted?.count ?? 0) : 0);
}

/** A point in a node's history. */
export interface Progress {
  version: number;
  count: number;
}

/** What a server has of one node's data. Without a reign, its keys are of unknown age. */
export interface Dataset extends Position {
  keys: number;
  /** The version of the map among those keys. */
  mapVersion?: number;
}

export const keepsPosition = ({ purpose }: Pick<Cluster, 'purpose'>, { replicas }: ClusterNode): boolean =>
  purpose === 'store' && replicas !== undefined && replicas.length > 0;

export const progressOf = ({ reign, count }: Position): Progress => ({
  version: reign?.version ?? 0,
  count: reign ? count : 0,
});

/** The highest count that a server may have reached. */
const highestCount = ({ count, isLowerBound }: Position): number => (isLowerBound ? Infinity : count);

export const highestProgressOf = (position: Position): Progress =>
  progressOf({ ...position, count: highestCount(position) });

/** Above 0 if `a` is later than `b`. */
export const compareProgress = (a: Progress, b: Progress): number => a.version - b.version || a.count - b.count;

/** The reign that follows on a server's data. `isWhole` says that the server has every confirmed write. */
export function nextReign(
  { reign, count }: Position,
  next: Omit<Reign, 'ancestors' | 'wholeSince'>,
  isWhole: boolean,
): Reign {
  if (!reign) return { ...next, ancestors: [], wholeSince: isWhole ? next.version : undefined };
  const { version, runId, ancestors, wholeSince } = reign;
  const ended = { version, runId, endedAt: count, isWhole };
  return { ...next, ancestors: [ended, ...ancestors].slice(0, ANCESTORS_KEPT), wholeSince };
}

function lineOf({ reign, count }: Position): Ancestor[] {
  return reign
    ? [{ version: reign.version, runId: reign.runId, endedAt: count, isWhole: true }, ...reign.ancestors]
    : [];
}

/** Whether `other` may be overwritten by a copy of `primary`: it has no write that was confirmed and is still wanted. */
export function supersedes(primary: Position, other: Dataset, { lossAcceptedAt = 0 }: ClusterNode): boolean {
  if (!other.reign) {
    // The other server's data is either from before the first reign, or has lost its position since. Only its map tells which.
    const { keys, mapVersion = Infinity } = other;
    return keys === 0 || mapVersion <= (primary.reign?.wholeSince ?? 0) || mapVersion < lossAcceptedAt;
  }
  if (other.reign.version < lossAcceptedAt) return true;
  const line = lineOf(primary);
  const count = highestCount(other);
  for (const theirs of lineOf({ ...other, count })) {
    const ours = line.find(({ version, runId }) => version === theirs.version && runId === theirs.runId);
    // The two lines part at the end of this reign. The other must have counted nothing on its own branch.
    if (ours) return count <= theirs.endedAt && (theirs.endedAt <= ours.endedAt || ours.isWhole === true);
  }
  return other.keys === 0;
}
