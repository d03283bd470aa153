/** These are the places, among an identity's words, of the number of FLUSHDBs and of the stamps. */
const [FLUSHDB_CALLS, STAMP] = [3, 8];

/** What a server says of the history of its data. */
export interface ServerFingerprint {
  /**
   * From this, `hasIdentity` tells later whether the server has restarted, been flushed or been a replica. It leaves out the
   * replication id, which also changes when a first replica attaches.
   */
  identity: string;
  /** A listed database has lost the map or its stamp, and the node's check has yet to deal with that. */
  showsFlush: boolean;
  evictedKeys: number;
  replicas: number;
  /** How many fields of hashes have expired. */
  expiredFields: number;
}

/**
 * Whether a server still has all the data that it had when it showed `identity`. INFO counts the FLUSHDBs of all databases
 * together, so they are excused if each listed one has kept its stamp. No SWAPDB is, since a second one would bring the stamps back.
 */
export function hasIdentity(fingerprint: Pick<ServerFingerprint, 'identity'>, identity: string): boolean {
  const [then, now] = [identity.split(' '), fingerprint.identity.split(' ')];
  const hasKeptStamps = Boolean(now[STAMP]) && now[STAMP] === then[STAMP];
  const isExcused = (at: number) => at === STAMP || (at === FLUSHDB_CALLS && hasKeptStamps);
  return now.every((word, at) => word === then[at] || isExcused(at));
}
