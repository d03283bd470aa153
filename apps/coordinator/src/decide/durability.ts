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

export const describeDisk = ({ disk, fsync }: Durability): string =>
  DISK_WORDS[disk] + (fsync ? ` with appendfsync ${fsync}` : '');

export function persistsLess(server: Durability, other: Durability): boolean {
  const syncsLess = server.fsync && other.fsync && FSYNC_RANKS[server.fsync]! < FSYNC_RANKS[other.fsync]!;
  return DISK_RANKS[server.disk] < DISK_RANKS[other.disk] || Boolean(syncsLess);
}

/** The ways in which keys would be less safe on a target than on their source, as sentences. */
export function durabilityShortfalls(from: string, source: Durability, to: string, target: Durability): string[] {
  const shortfalls: string[] = [];
  if (persistsLess(target, source)) {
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
