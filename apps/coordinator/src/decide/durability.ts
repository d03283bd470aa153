import type { Durability } from '../model/durability.ts';

/** A server whose settings are hidden is taken to save snapshots, as Redis does by default. */
const DISK_RANKS = { none: 0, unknown: 1, snapshots: 1, log: 2 };
const FSYNC_RANKS: Record<string, number> = { no: 0, everysec: 1, always: 2 };

const DISK_WORDS = {
  none: 'saves nothing to disk',
  unknown: 'has no AOF and hides whether it saves snapshots',
  snapshots: 'saves snapshots',
  log: 'has an AOF',
};

const describeDisk = ({ disk, fsync }: Durability) => DISK_WORDS[disk] + (fsync ? ` with appendfsync ${fsync}` : '');

/** The ways in which keys would be less safe on a target than on their source, as sentences. */
export function durabilityShortfalls(from: string, source: Durability, to: string, target: Durability): string[] {
  const syncsLess = source.fsync && target.fsync && FSYNC_RANKS[target.fsync]! < FSYNC_RANKS[source.fsync]!;
  const shortfalls: string[] = [];
  if (DISK_RANKS[target.disk] < DISK_RANKS[source.disk] || syncsLess) {
    shortfalls.push(
      `Node ${to} ${describeDisk(target)}, while ${from} ${describeDisk(source)}. A crash of ${to} would lose more. Give it the persistence of ${from}.`,
    );
  }
  if (target.replicas < source.replicas) {
    shortfalls.push(
      `Node ${to} has fewer replicas (${target.replicas}) than ${from} (${source.replicas}). Attach as many to it first.`,
    );
  }
  return shortfalls;
}
