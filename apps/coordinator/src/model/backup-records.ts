// What a backup holds. These shapes are a stored format. Each `doc` is a record's JSON text, as the store keeps it.
import { z } from 'zod';

const text = z.string();
const ofCluster = { clusterId: text, doc: text };

export const backupRecordSchema = z.discriminatedUnion('kind', [
  z.object({ kind: z.literal('cluster'), doc: text }),
  z.object({
    kind: z.literal('map'),
    ...ofCluster,
    version: z.int(),
    createdAt: text,
    reason: text,
    author: text.nullish(),
    migrationId: text.nullish(),
  }),
  z.object({ kind: z.literal('plan'), ...ofCluster, id: text }),
  z.object({ kind: z.literal('migration'), ...ofCluster, id: text, planId: text, ended: z.boolean() }),
  z.object({ kind: z.literal('token'), clusterId: text.nullable(), doc: text, id: text, hash: text }),
  z.object({ kind: z.literal('revocation'), id: text }),
  z.object({ kind: z.literal('audit'), at: text, actor: text, action: text, cluster: text.nullable(), detail: text }),
]);

export type BackupRecord = z.infer<typeof backupRecordSchema>;
export type RecordOf<Kind extends BackupRecord['kind']> = Extract<BackupRecord, { kind: Kind }>;

/** A cluster's history runs from newest to oldest, except that a plan comes before the migrations that ran it. */
export type HistoryRecord = RecordOf<'map' | 'plan' | 'migration'>;

/** Records in batches, each small enough to handle without holding up other work. */
export type BackupRecords = AsyncIterable<BackupRecord[]>;
