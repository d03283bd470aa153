import { z } from 'zod';
import { credentialsSchema, keyMappingSchema, mapSchema, purposeSchema } from '../wire/map.ts';
import { acceptSchema, concernsSchema } from './checks.ts';
import { ALLOW, nameSchema, pageOf, pageQuerySchema, type Route, timeSchema, looseEnum } from './route.ts';
import { keyMappingInputSchema, strategyInputSchema, strategySchema } from './strategy.ts';

export const MAX_NODES = 1000;

export const MAX_WEIGHT = 1_000_000;

export const weightSchema = z.number().min(0).max(MAX_WEIGHT);

const urlSchema = z.string().max(2000);

const passwordFromSchema = z
  .string()
  .trim()
  .max(300)
  .describe("`env:SLOTWISE_NODE_…`, or `file:NAME` in the coordinator's SLOTWISE_SECRETS_DIR.");

export const sentinelSchema = z.strictObject({
  name: z.string().trim().min(1).max(200).describe('The name under which the Sentinels monitor the primary.'),
  urls: z.array(urlSchema).min(1).max(9).describe("The Sentinels, written like a node's URL."),
  passwordFrom: passwordFromSchema.optional(),
});

const advertiseSchema = z.string().max(300).optional().describe('The host:port that clients use, where that differs.');

const MAX_REPLICAS = 5;

export const replicaInputSchema = z.strictObject({
  url: urlSchema.describe("Written like a node's URL."),
  passwordFrom: passwordFromSchema.optional(),
  advertise: advertiseSchema,
});

export const acknowledgeSchema = looseEnum(['replicated', 'primary']).describe(
  'Who must have a write before it is acknowledged, on a node with managed replicas. By default a `store` waits for a replica.',
);

export const nodeInputSchema = z.strictObject({
  id: nameSchema,
  url: urlSchema.describe('redis://[user:password@]host:port, rediss://… for TLS, or host:port.'),
  weight: weightSchema.optional(),
  zone: z.string().trim().max(64).optional(),
  advertise: advertiseSchema,
  passwordFrom: passwordFromSchema.optional(),
  replicas: z
    .array(replicaInputSchema)
    .max(MAX_REPLICAS, `A node has at most ${MAX_REPLICAS} replicas`)
    .optional()
    .describe(
      'Servers that the coordinator keeps as replicas and promotes if the primary fails. Each is empty, or replicates it already.',
    ),
  sentinel: sentinelSchema
    .optional()
    .describe('Follow the failovers of these Sentinels. `url` is the present primary.'),
});

export const minLiveNodesSchema = z
  .int()
  .min(1)
  .max(MAX_NODES)
  .describe("A `cache` cluster spreads a dead node's slots only while this many are up. By default, half of them.");

export const trustedUsersSchema = z
  .array(
    z
      .string()
      .trim()
      .regex(
        /^(?!slotwise-)\S{1,200}$/,
        'Give the name of one Redis ACL user, which has no spaces and does not begin with slotwise-',
      ),
  )
  .max(100)
  .describe('Redis ACL users that keep their key and channel rights when the servers are sealed. Case matters.');

export const trialSettingSchema = z
  .boolean()
  .describe('While one node owns every slot, let commands over several slots run, and record them.');

/** At most one item for each node that a cluster can have. */
export const perNode = <Item extends z.ZodType>(item: Item) =>
  z.array(item).max(MAX_NODES, `A cluster has at most ${MAX_NODES} nodes`);

export const nodeListSchema = perNode(nodeInputSchema);

export const slotListSchema = z.string().max(200_000).describe('Such as 0-99,512.');

export const nodeStatsSchema = z.object({
  keys: z.number(),
  usedMemory: z.number(),
  maxMemory: z.number().describe('0 for no limit.'),
  opsPerSecond: z.number(),
  latencyMs: z.number(),
  replicas: z.number(),
  version: z.string(),
});

export const replicaSchema = z.object({
  address: z.string().describe('Its URL without credentials.'),
  username: z.string().optional(),
  advertise: z.string().optional(),
  passwordFrom: z.string().optional(),
  state: z.enum(['detached', 'syncing', 'in-sync']).describe('Only one that is in sync lets the node fail over.'),
  status: z.enum(['up', 'down', 'unknown']),
  error: z.string().optional().describe('Why it is down, or is left detached.'),
  lagBytes: z
    .number()
    .optional()
    .describe('How much of the replication stream it had yet to acknowledge at the last check.'),
});

export const nodeSchema = z.object({
  id: z.string(),
  address: z.string().describe('Its URL without credentials.'),
  username: z.string().optional().describe('The ACL user that the coordinator signs in as, if it names one.'),
  advertise: z.string().optional(),
  weight: z.number(),
  zone: z.string().optional(),
  ordinal: z.int().describe('Its place in the order of joining, which never changes.'),
  slots: z.int(),
  status: z.enum(['up', 'down', 'unknown']),
  error: z.string().optional().describe('Why it is down.'),
  refusesWrites: z.enum(['disk', 'memory']).optional().describe('Its disk has failed, or its memory is full.'),
  promotion: z
    .object({ to: z.string().describe('The best server that answers.'), reason: z.string() })
    .optional()
    .describe('It is down until a silent server returns, or an operator promotes one.'),
  stats: nodeStatsSchema.optional(),
  passwordFrom: z.string().optional(),
  sentinel: sentinelSchema.optional().describe('Its URLs are without credentials.'),
  replicas: z.array(replicaSchema).optional(),
  waitsForReplica: z.boolean().optional().describe('Its writes are acknowledged only once a replica has them.'),
  lentSlots: z.string().optional().describe('Slots that others serve until this `cache` node is back.'),
});

export const clusterSchema = z.object({
  id: z.string(),
  name: z.string(),
  purpose: purposeSchema,
  strategy: strategySchema,
  keyMapping: keyMappingSchema,
  trial: trialSettingSchema,
  acknowledge: z.enum(['replicated', 'primary']),
  version: z.int(),
  health: z.enum(['healthy', 'degraded', 'down']),
  nodes: z.array(nodeSchema),
  spares: z
    .array(z.object({ id: z.string(), address: z.string() }))
    .describe('Servers set aside for this cluster, which a plan adds by id.'),
  minLiveNodes: z.int().optional(),
  sealed: z.boolean().describe('Clients that bypass Slotwise are refused keys and channels.'),
  trustedUsers: z.array(z.string()),
  outdated: z.boolean().optional().describe('Its nodes hold a newer map, so nothing changes until it catches up.'),
  activeMigration: z.string().optional(),
  notes: z.array(z.string()).describe('What was found on adoption, such as keys in other databases.'),
  createdAt: timeSchema,
});

/** The answer to a change whose servers were checked first. */
export const checkedClusterSchema = clusterSchema.extend({ checks: concernsSchema.optional() });

export const createClusterSchema = z.strictObject({
  name: nameSchema,
  nodes: perNode(
    nodeInputSchema.extend({
      slots: slotListSchema.optional().describe('Slots that it starts with, whatever the strategy says: 0-99,512.'),
    }),
  ).min(1),
  strategy: strategyInputSchema.optional(),
  keyMapping: keyMappingInputSchema.optional(),
  trial: trialSettingSchema.optional(),
  acceptStrays: z
    .boolean()
    .optional()
    .describe('Go on although some keys are on a node that does not own their slot. A `store` holds them.'),
  purpose: looseEnum(['store', 'cache']).optional(),
  acknowledge: acknowledgeSchema.optional(),
  minLiveNodes: minLiveNodesSchema.optional(),
  trustedUsers: trustedUsersSchema.optional(),
  accept: acceptSchema,
});

export const mapVersionSchema = z.object({
  version: z.int(),
  createdAt: timeSchema,
  reason: z.string(),
  author: z.string().describe("A token's name, `coordinator`, or `unknown`."),
  migration: z.string().optional().describe('The id of the migration that made it.'),
});

export type NodeInput = z.output<typeof nodeInputSchema>;
export type ReplicaInput = z.output<typeof replicaInputSchema>;
export type ReplicaView = z.output<typeof replicaSchema>;
export type SentinelInput = z.output<typeof sentinelSchema>;
export type NodeStats = z.output<typeof nodeStatsSchema>;
export type NodeView = z.output<typeof nodeSchema>;
export type ClusterView = z.output<typeof clusterSchema>;
export type CheckedCluster = z.output<typeof checkedClusterSchema>;
export type CreateCluster = z.output<typeof createClusterSchema>;
export type MapVersion = z.output<typeof mapVersionSchema>;

export const clusterRoutes = {
  listClusters: {
    method: 'GET',
    path: '/v1/clusters',
    summary: 'List clusters',
    allow: ALLOW.read,
    query: pageQuerySchema,
    response: pageOf(clusterSchema),
  },
  createCluster: {
    method: 'POST',
    path: '/v1/clusters',
    summary: 'Make a cluster, adopting in place any keys that already sit where its table says',
    allow: ALLOW.admin,
    body: createClusterSchema,
    status: 201,
    response: checkedClusterSchema,
  },
  getCluster: {
    method: 'GET',
    path: '/v1/clusters/:name',
    summary: 'A cluster with its nodes and their health',
    allow: ALLOW.read,
    response: clusterSchema,
  },
  addSpare: {
    method: 'POST',
    path: '/v1/clusters/:name/spares',
    summary: 'Set an empty server aside, to be added later by id',
    allow: ALLOW.admin,
    body: nodeInputSchema.extend({ accept: acceptSchema }),
    status: 201,
    response: checkedClusterSchema,
  },
  removeSpare: {
    method: 'DELETE',
    path: '/v1/clusters/:name/spares/:id',
    summary: 'Forget a spare',
    allow: ALLOW.admin,
    status: 204,
  },
  getMap: {
    method: 'GET',
    path: '/v1/clusters/:name/map',
    summary: 'The current map, with an ETag',
    allow: ALLOW.any,
    response: mapSchema,
  },
  listMapVersions: {
    method: 'GET',
    path: '/v1/clusters/:name/maps',
    summary: 'Past map versions, newest first',
    allow: ALLOW.read,
    query: pageQuerySchema,
    response: pageOf(mapVersionSchema),
  },
  getMapVersion: {
    method: 'GET',
    path: '/v1/clusters/:name/maps/:version',
    summary: 'One past map',
    allow: ALLOW.read,
    response: mapSchema,
  },
  watchCluster: {
    method: 'GET',
    path: '/v1/clusters/:name/events',
    summary: 'Server-sent events: `map` (the current one first) and, unless `only=maps`, `migration`',
    allow: ALLOW.any,
    query: z.object({
      only: z.literal('maps').optional(),
      maps: z
        .literal('changes')
        .optional()
        .describe('Send `map-change`, what differs from the last map, where it can.'),
    }),
  },
  getCredentials: {
    method: 'GET',
    path: '/v1/clusters/:name/credentials',
    summary: "The password of the map's data and observer users, for the SDK",
    allow: ALLOW.sdk,
    response: credentialsSchema,
  },
  compareCredentials: {
    method: 'POST',
    path: '/v1/clusters/:name/credentials/compare',
    summary: 'Which of these nodes give credentials other than those stored; changes nothing',
    allow: ALLOW.admin,
    body: z.strictObject({ nodes: nodeListSchema }),
    response: z.object({ differing: z.array(z.string()) }),
  },
  locate: {
    method: 'GET',
    path: '/v1/clusters/:name/locate',
    summary: "A key's slot and node, and why it is there",
    allow: ALLOW.any,
    query: z.object({
      key: z.string(),
      db: z.coerce.string().optional().describe('Its database. It is 0 unless given.'),
    }),
    response: z.object({
      slot: z.int(),
      node: z.string(),
      version: z.int(),
      db: z.int().optional().describe('Absent for database 0.'),
      reason: z
        .enum(['whole', 'home', 'group', 'spread'])
        .describe(
          'Its database is `whole`, it stays at `home`, it is in a `group`, or a pattern or hash tag has it `spread`.',
        ),
      group: z.string().optional(),
    }),
  },
} as const satisfies Record<string, Route>;

/** Whether several nodes own slots, so that other groups or patterns may move keys. */
export const isSplit = ({ nodes }: ClusterView): boolean => nodes.filter(({ slots }) => slots > 0).length > 1;

const WRITE_REFUSALS = { disk: 'it cannot write to its disk', memory: 'its memory is full' };

/** What is wrong with a node, if anything. */
export const troubleOf = ({ error, refusesWrites }: NodeView): string | undefined =>
  error ?? (refusesWrites && `It refuses writes, since ${WRITE_REFUSALS[refusesWrites]}.`);

/**
 * Combines and formats one statistic of all nodes. It gives "≥ …" if some were not measured, and "unknown" if none was.
 */
export function measured(
  nodes: readonly NodeView[],
  figure: 'keys' | 'usedMemory' | 'opsPerSecond' | 'latencyMs',
  combine: (values: number[]) => number,
  format: (value: number) => string,
): string {
  const values = nodes.flatMap(({ stats }) => stats?.[figure] ?? []);
  if (values.length === 0) return 'unknown';
  return `${values.length < nodes.length ? '≥ ' : ''}${format(combine(values))}`;
}
