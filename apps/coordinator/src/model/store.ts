// What the coordinator needs of a database. A write is durable once its promise resolves. A failure of the database
// rejects with the code `storage-failed` or `database-unavailable`. A write outside the latest term rejects with
// `NotLeaderError`.
import {
  type AuditEntry,
  type ClusterMap,
  type MapVersion,
  type Migration,
  type Page,
  type PageQuery,
  SlotwiseError,
  type Token,
} from '@slotwise/protocol';
import type { BackupRecords, HistoryRecord, RecordOf } from './backup-records.ts';
import type { Change } from './change.ts';
import type { LeaseStore, TermId } from './lease.ts';
import type { Cluster, StoredMigration, StoredPlan } from './records.ts';

/** An entry for the audit log, dated now unless it has `at`. Its `detail` must hold no secret. */
export type AuditEvent = Omit<AuditEntry, 'id' | 'at'> & { at?: string };

/** One change to a cluster. All of it is stored, or none. */
export interface Commit {
  clusterId: string;
  /** The term that it was decided in, if not the one that this process took last. */
  term?: TermId;
  /** The `revision` in the stored record, 0 if that has none, or `absent` if no such cluster may be stored yet. */
  expectedRevision: number | 'absent';
  /** The new record, which carries its new revision. Deleting a cluster deletes its history and client tokens too. */
  cluster: Cluster | 'deleted';
  /** The map of `cluster.version`, where that version is new. */
  map?: { text: string; reason: string; migration?: Change['madeBy'] };
  migration?: StoredMigration;
  audit?: AuditEvent[];
  /** History from a backup, which takes the place of the cluster's own. */
  history?: HistoryRecord[];
}

/** A commit was refused, and changed nothing, because the stored cluster is not the one that it was based on. */
export class RevisionConflictError extends Error {
  override readonly name = 'RevisionConflictError';

  constructor({ clusterId, expectedRevision }: Commit, storedRevision: Commit['expectedRevision']) {
    super(`The stored revision of cluster ${clusterId} is ${storedRevision}, not ${expectedRevision}.`);
  }
}

/** The database gave no answer to a commit, which may therefore have been stored, or may yet be. */
export class UnknownOutcomeError extends SlotwiseError {
  constructor(message: string) {
    super('database-unavailable', message);
  }
}

/** Once a coordinator has loaded the clusters, no commit of an earlier coordinator may be stored. */
export interface ClusterStore {
  /** While a cluster has frozen slots, a commit that freezes no more of them succeeds even on a full disk. */
  commit(commit: Commit): Promise<void>;
  loadClusters(): Promise<Cluster[]>;
  loadCluster(id: string): Promise<Cluster | undefined>;
  loadRevisions(): Promise<Pick<Cluster, 'id' | 'revision'>[]>;
  loadUnfinishedMigrations(): Promise<StoredMigration[]>;
}

type ClusterRef = Pick<Cluster, 'id' | 'name'>;

/** A cluster's past maps, plans and migrations. Lists are newest first, and a missing item rejects with `not-found`. */
export interface HistoryStore {
  mapVersions(cluster: ClusterRef, query: PageQuery): Promise<Page<MapVersion>>;
  map(cluster: ClusterRef, version: string): Promise<ClusterMap>;
  savePlan(cluster: ClusterRef, plan: StoredPlan): Promise<void>;
  plan(cluster: ClusterRef, id: string): Promise<StoredPlan>;
  migration(cluster: ClusterRef, id: string): Promise<StoredMigration>;
  migrations(cluster: ClusterRef, query: PageQuery & { planId?: string }): Promise<Page<Migration>>;
}

export interface StoredToken {
  token: Token;
  hash: string;
}

export interface AccessSnapshot {
  /** Differs whenever the rest does. */
  fingerprint: string;
  tokens: StoredToken[];
  sessions: { hash: string; expiresAt: number }[];
}

/** Tokens and console sessions. Their secrets are stored only as hashes. */
export interface AccessStore {
  addToken(stored: StoredToken, clusterId: string | undefined): Promise<void>;
  token(by: 'id' | 'hash', value: string): Promise<StoredToken | undefined>;
  tokens(query: PageQuery): Promise<Page<Token>>;
  /** Deletes a token and its sessions, and remembers its id so that no backup brings it back. */
  revokeToken(id: string): Promise<void>;
  addSession(hash: string, tokenId: string, expiresAt: number): Promise<void>;
  sessionExpiry(hash: string): Promise<number | undefined>;
  deleteSession(hash: string): Promise<void>;
  /** Every token and session, or undefined if they still have the known fingerprint. */
  loadAccess(known: string | undefined): Promise<AccessSnapshot | undefined>;
}

/** What is remembered of a request that carried an idempotency key, encrypted. */
export interface StoredIdempotencyKey {
  id: string;
  encrypted: Buffer;
}

export interface IdempotencyStore {
  /** Gives undefined for a key that is unknown or has expired. */
  get(id: string): Promise<Buffer | undefined>;
  put(key: StoredIdempotencyKey): Promise<void>;
  delete(id: string): Promise<void>;
}

/** What shows that a request has begun to change something. */
export interface RequestRecord {
  audit?: AuditEvent;
  idempotencyKey?: StoredIdempotencyKey;
}

export interface AuditStore {
  record(event: AuditEvent): Promise<void>;
  /** Replaces the detail of the entry that was stored for `event`, and gives false if there is none. */
  replaceDetail(event: AuditEvent & { at: string }, detail: string): Promise<boolean>;
  entries(query: PageQuery & { cluster?: string; search?: string }): Promise<Page<AuditEntry>>;
  /**
   * Runs `work`, and stores what `record` gives in the first transaction that `work` commits to any part of the store.
   * So a crash leaves no change without its audit entry, and no entry for a change that never began. The transaction is
   * found by its asynchronous context: work that waits in a queue must keep its own, with `AsyncResource.bind`.
   * `actor` becomes the author of every map that `work` commits.
   */
  withAuditEntry<T>(record: () => RequestRecord, work: () => Promise<T>, actor?: string): Promise<T>;
}

/** No method holds up other work for long. An import skips what is stored already, so it can be run again. */
export interface BackupStore {
  /** Everything but sessions, idempotency keys and old maps. The clusters come first, and are all of one instant. */
  export(): BackupRecords;
  encodeArchive(records: BackupRecords): Promise<string>;
  decodeArchive(encoded: string): BackupRecords;
  /** Stores one batch of a cluster's history as older than all that it has. */
  importOlderHistory(records: HistoryRecord[]): Promise<void>;
  importRevocations(tokenIds: string[]): Promise<void>;
  /** Adds the tokens that are not revoked, and gives how many. */
  importTokens(tokens: RecordOf<'token'>[]): Promise<number>;
  /** Takes entries newest first, and adds those that are older than every stored one. */
  importAudit(entries: RecordOf<'audit'>[]): Promise<void>;
}

export type News = 'write' | 'resignation';

export interface Store {
  clusters: ClusterStore;
  history: HistoryStore;
  access: AccessStore;
  idempotencyKeys: IdempotencyStore;
  audit: AuditStore;
  backups: BackupStore;
  leases: LeaseStore;
  /** Known to the coordinators of this database alone, which show it to each other. */
  secret: string;
  /** Tells what any coordinator has just done in a shared database. Some of it may go untold. */
  listen(listener: (news: News) => void): void;
  /** True from a write that found the disk full or failing until there is room again. */
  isFull: () => boolean;
  close(): Promise<void>;
}
