// The tables as the queries see them. Each `doc` is JSON text, and each `seq` rises in the order of insertion.
import { type Generated, type Kysely, sql } from 'kysely';

export interface Tables {
  clusters: { id: string; name: string; revision: number; doc: string };
  maps: {
    clusterId: string;
    version: number;
    createdAt: string;
    reason: string;
    author: string | null;
    migrationId: string | null;
    doc: string;
  };
  plans: { seq: number; id: string; clusterId: string; doc: string };
  migrations: { seq: number; id: string; clusterId: string; planId: string; ended: number; doc: string };
  tokens: { seq: Generated<number>; id: string; hash: string; clusterId: string | null; doc: string };
  revokedTokens: { id: string };
  sessions: { hash: string; tokenId: string; expiresAt: number };
  audit: { seq: number; at: string; actor: string; action: string; cluster: string | null; detail: string };
  replays: { seq: number; id: string; expiresAt: number; sealed: Buffer };
  leadership: { term: number; holder: string; writes: number; secret: string };
  coordinators: {
    id: string;
    url: string;
    adminTokenHash: string;
    expiresAt: number;
    progress: string;
    isCutOff: number;
  };
}

export type Queries = Kysely<Tables>;

type NumberedTable = 'plans' | 'migrations' | 'audit' | 'replays';

/** Writes take turns in both databases, so no two of them get the same number. */
export const nextSeq = (table: NumberedTable) =>
  sql<number>`(SELECT coalesce(max(seq), 0) + 1 FROM ${sql.table(table)})`;

export const seqBeforeAll = (table: NumberedTable) =>
  sql<number>`(SELECT coalesce(min(seq), 1) - 1 FROM ${sql.table(table)})`;

/** SQLite takes an OFFSET only after a LIMIT. */
export const NO_LIMIT = Number.MAX_SAFE_INTEGER;
