import { z } from 'zod';
import { acceptSchema, concernsSchema } from './checks.ts';
import {
  acknowledgeSchema,
  checkedClusterSchema,
  clusterSchema,
  minLiveNodesSchema,
  nodeInputSchema,
  nodeListSchema,
  trialSettingSchema,
  trustedUsersSchema,
} from './clusters.ts';
import { ALLOW, type Route, timeSchema, looseEnum } from './route.ts';
import { stillSealedSchema } from './sealed-servers.ts';
import { keyMappingInputSchema } from './strategy.ts';

/** The largest backup, as JSON, that a coordinator takes. */
export const MAX_BACKUP_BYTES = 256 * 1024 * 1024;

const field = nodeInputSchema.shape;

const updateClusterSchema = z.strictObject({
  minLiveNodes: minLiveNodesSchema.nullish(),
  acknowledge: acknowledgeSchema.optional(),
  trustedUsers: trustedUsersSchema.optional(),
  keyMapping: keyMappingInputSchema
    .optional()
    .describe(
      'Its `groups`, and its `spread` if given, replace the present ones. After a split, it can only list and unlist databases: the rest needs a plan.',
    ),
  trial: trialSettingSchema.optional(),
  accept: acceptSchema,
});

export const updateNodeSchema = z
  .strictObject({
    url: field.url.optional(),
    advertise: field.advertise.nullable(),
    passwordFrom: field.passwordFrom.nullable(),
    sentinel: field.sentinel.nullable(),
    replicas: field.replicas
      .nullable()
      .describe('The whole new list. A present replica may be given without its credentials.'),
    acceptDataOf: z
      .string()
      .trim()
      .optional()
      .describe(
        "The node's id. Needed where `url` leads to another server, whose keys then take the place of its own. Alone, it accepts a loss of keys.",
      ),
    accept: acceptSchema,
  })
  .describe('A field that is left out stays as it is; null removes it.');

const switchoverSchema = z.strictObject({
  to: field.url.optional().describe("A replica's address. By default, the first that is in sync."),
  accept: acceptSchema,
});

const checksSchema = z.object({ checks: concernsSchema });

const straysSchema = looseEnum(['delete', 'restore-missing']);

export const dropNodeSchema = z.strictObject({
  acceptLossOf: z.string().trim().optional().describe("The node's id once more: its keys are given up."),
  strays: straysSchema.optional().describe("Needed where a former owner still holds keys of the node's slots."),
});

export const promoteSchema = z.strictObject({
  to: field.url
    .optional()
    .describe("The address of one of the node's servers. By default, the one that is furthest ahead."),
  acceptLoss: z.boolean().optional().describe('Must be true: the writes that only other servers have are given up.'),
});

export const repairSchema = z.strictObject({
  strays: straysSchema
    .optional()
    .describe(
      'Without it, only exact copies of what the owner has are deleted. `restore-missing` also moves to the owner the keys that it lacks. `delete` deletes every stray.',
    ),
});

export const strayReportSchema = z.object({
  keysScanned: z.number(),
  strays: z.number().describe('Keys on a node that does not own their slot.'),
  nodes: z.array(
    z.object({
      id: z.string(),
      strays: z.number(),
      identical: z.number().describe('The owner has the same value.'),
      different: z.number().describe('The owner has another value.'),
      missing: z.number().describe('The owner lacks the key: it was deleted there, or this is the only copy.'),
      held: z.number().describe('Already held, in place or under `slotwise:held:`.'),
      examples: z.array(z.string()),
      error: z.string().optional().describe('Why the figures are incomplete.'),
    }),
  ),
});

export const repairReportSchema = z.object({
  deleted: z.number(),
  restored: z.number(),
  remaining: z.number().describe('Strays that are left until `strays` says what to do with them.'),
  examples: z.array(z.string()).describe('Some of those that remain.'),
});

export const backupSchema = z.object({
  format: z.literal('slotwise-backup', 'This is not a Slotwise backup'),
  createdAt: timeSchema,
  clusters: z.array(z.object({ name: z.string(), version: z.int() })),
  database: z.string().describe('The stored records, gzipped, in base64. It holds node credentials.'),
});

const clusterDeletionSchema = z.object({
  skipped: z.array(z.string()).describe('Nodes that were not cleaned.'),
  stillSealed: z
    .array(stillSealedSchema)
    .optional()
    .describe('Servers that could not be opened, each with the Redis commands that open it.'),
  saveAgain: z
    .array(z.string())
    .optional()
    .describe("Servers whose files may still hold Slotwise's changes to their users, until you save those again."),
});

export type ClusterDeletion = z.output<typeof clusterDeletionSchema>;

export const restoreReportSchema = z.object({
  clusters: z.array(
    z.object({
      name: z.string(),
      version: z.int().describe('In the backup.'),
      outcome: z.enum(['restored', 'outdated', 'skipped']),
      detail: z.string(),
    }),
  ),
  tokensRestored: z.int(),
});

export const catchUpSchema = z.strictObject({
  nodes: nodeListSchema.optional().describe('The nodes that joined, or whose address or credentials changed, since.'),
  force: z.boolean().optional().describe('Go on although a node that may hold a yet newer map cannot be read.'),
});

export type UpdateCluster = z.output<typeof updateClusterSchema>;
export type UpdateNode = z.output<typeof updateNodeSchema>;
export type Switchover = z.output<typeof switchoverSchema>;
export type DropNode = z.output<typeof dropNodeSchema>;
export type Promote = z.output<typeof promoteSchema>;
export type Repair = z.output<typeof repairSchema>;
export type StrayReport = z.output<typeof strayReportSchema>;
export type RepairReport = z.output<typeof repairReportSchema>;
export type Backup = z.output<typeof backupSchema>;
export type RestoreReport = z.output<typeof restoreReportSchema>;
export type CatchUp = z.output<typeof catchUpSchema>;

export const operationRoutes = {
  updateCluster: {
    method: 'PATCH',
    path: '/v1/clusters/:name',
    summary: "Change a cluster's settings; one that is left out stays, and null brings back the default",
    allow: ALLOW.admin,
    body: updateClusterSchema,
    response: checkedClusterSchema,
  },
  checkUpdate: {
    method: 'POST',
    path: '/v1/clusters/:name/checks',
    summary: "What speaks against changing a cluster's settings like this; changes nothing",
    allow: ALLOW.admin,
    body: updateClusterSchema,
    response: checksSchema,
  },
  deleteCluster: {
    method: 'DELETE',
    path: '/v1/clusters/:name',
    summary: 'Forget a cluster and take its users and reserved keys off its nodes; the data stays',
    allow: ALLOW.admin,
    query: z.object({
      unreachable: looseEnum(['skip'])
        .optional()
        .describe('`skip` leaves our users, and the seal, on the servers that cannot be reached.'),
    }),
    response: clusterDeletionSchema,
  },
  updateNode: {
    method: 'PATCH',
    path: '/v1/clusters/:name/nodes/:id',
    summary: "Change a node's address, credentials, replicas or Sentinels",
    allow: ALLOW.admin,
    body: updateNodeSchema,
    response: checkedClusterSchema,
  },
  checkReplicas: {
    method: 'POST',
    path: '/v1/clusters/:name/nodes/:id/replicas/checks',
    summary: 'What speaks against giving a node this list of replicas; changes nothing',
    allow: ALLOW.admin,
    body: z.strictObject({ replicas: field.replicas.unwrap(), accept: acceptSchema }),
    response: checksSchema,
  },
  switchover: {
    method: 'POST',
    path: '/v1/clusters/:name/nodes/:id/switchover',
    summary: 'Promote a replica with no failed call; the primary becomes a replica',
    allow: ALLOW.admin,
    body: switchoverSchema,
    response: checkedClusterSchema,
  },
  checkSwitchover: {
    method: 'POST',
    path: '/v1/clusters/:name/nodes/:id/switchover/checks',
    summary: 'What speaks against a switchover; changes nothing',
    allow: ALLOW.admin,
    body: switchoverSchema,
    response: checksSchema,
  },
  promote: {
    method: 'POST',
    path: '/v1/clusters/:name/nodes/:id/promote',
    summary: "Make a server the node's primary although others may have writes that it lacks",
    allow: ALLOW.admin,
    body: promoteSchema,
    response: clusterSchema,
  },
  dropNode: {
    method: 'POST',
    path: '/v1/clusters/:name/nodes/:id/drop',
    summary: "Give up a dead node's keys, and spread its slots over the others",
    allow: ALLOW.admin,
    body: dropNodeSchema,
    response: checkedClusterSchema,
  },
  rotatePassword: {
    method: 'POST',
    path: '/v1/clusters/:name/password',
    summary: "Rotate the SDKs' Redis password; the former one works for a grace period",
    allow: ALLOW.admin,
    body: z.strictObject({ graceSeconds: z.int().min(1).max(604_800).default(300) }),
    response: z.object({ passwordVersion: z.int(), formerWorksUntil: timeSchema }),
  },
  checkCluster: {
    method: 'GET',
    path: '/v1/clusters/:name/check',
    summary: 'Scan every node for keys that it does not own',
    allow: ALLOW.read,
    response: strayReportSchema,
  },
  repairCluster: {
    method: 'POST',
    path: '/v1/clusters/:name/repair',
    summary: "Repair keys on a node that does not own them, never overwriting the owner's",
    allow: ALLOW.admin,
    body: repairSchema,
    response: repairReportSchema,
  },
  catchUp: {
    method: 'POST',
    path: '/v1/clusters/:name/catch-up',
    summary: 'Bring an outdated cluster up to date from the maps on its nodes',
    allow: ALLOW.admin,
    body: catchUpSchema,
    response: clusterSchema,
  },
  getBackup: {
    method: 'GET',
    path: '/v1/backup',
    summary: "The coordinator's whole state, node credentials included: keep it secret",
    allow: ALLOW.admin,
    response: backupSchema,
  },
  restoreBackup: {
    method: 'POST',
    path: '/v1/restore',
    summary: 'Bring back the clusters in a backup, except those that this coordinator has in a state as recent',
    allow: ALLOW.admin,
    body: backupSchema.strict(),
    bodyLimit: MAX_BACKUP_BYTES,
    response: restoreReportSchema,
  },
} as const satisfies Record<string, Route>;
