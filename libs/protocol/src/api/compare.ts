import { z } from 'zod';
import { MAX_NODES, weightSchema } from './clusters.ts';
import { ALLOW, nameSchema, type Route } from './route.ts';
import { keyMappingInputSchema, strategySchema } from './strategy.ts';

const nodesSchema = z
  .array(
    z.union([
      nameSchema,
      z.strictObject({ id: nameSchema, weight: weightSchema.optional(), zone: z.string().trim().max(64).optional() }),
    ]),
  )
  .max(MAX_NODES, `A comparison takes at most ${MAX_NODES} nodes`);

export const compareRequestSchema = z.strictObject({
  nodes: nodesSchema.min(1).describe('In the order of joining. A bare id has weight 1.'),
  change: z
    .strictObject({
      addNodes: nodesSchema.optional(),
      removeNodes: z.array(nameSchema).max(MAX_NODES).optional(),
      weights: z.record(z.string(), weightSchema).optional(),
    })
    .optional()
    .describe('Adds one node unless given.'),
  keys: z
    .union([z.string(), z.array(z.string())])
    .optional()
    .describe('A sample of keys: text with one a line, or a list. Without one, every slot counts the same.'),
  db: z.int().nonnegative().optional().describe('The database of those keys. It is 0 unless given.'),
  keyMapping: keyMappingInputSchema.optional(),
  virtualNodes: z.int().min(1).max(10_000).optional().describe('Ring points for a node of weight 1.'),
  failedNode: nameSchema
    .optional()
    .describe('The node whose failure is simulated for `heirs`. The first unless given.'),
});

const figuresSchema = z.object({
  peakBefore: z.number().describe("The fullest node's share over its fair share: 1 is even."),
  peakAfter: z.number(),
  shares: z
    .array(z.object({ node: z.string(), before: z.number(), after: z.number(), fair: z.number() }))
    .describe('Parts of 1. `fair` is what its weight is due after the change.'),
  moved: z.number().describe('The part of all keys that changes node.'),
  switchMoved: z.number().optional().describe('On a cluster: the part that switching moves, with no change of nodes.'),
  heirs: z
    .array(z.object({ node: z.string(), share: z.number() }))
    .describe("Who takes what part of the failed node's keys, largest first."),
  fragments: z.int().describe('Runs of slots in the table after the change.'),
  lookupNs: z.number().describe('One lookup with the method used alone. Through a slot table, all cost as `slots`.'),
  buildMs: z.number().describe('The time that filling the slot table takes.'),
  memoryBytes: z.number().describe('The lookup structure of the method used alone.'),
});

export const comparisonSchema = z.object({
  change: z.string().describe('The change, in words.'),
  sampledKeys: z.int().describe('Distinct keys in the sample; 0 without one.'),
  minimumMoved: z.number().describe('The least that can move between two even placements.'),
  failedNode: z.string(),
  results: z.array(
    z.object({
      name: z.string(),
      strategy: strategySchema,
      inUse: z.literal(true).optional(),
      figures: figuresSchema.optional(),
      refusal: z.string().optional().describe('Why it has no figures: it cannot take these nodes or this change.'),
    }),
  ),
  recommendation: z.object({ name: z.string(), reason: z.string() }),
});

const clusterCompareSchema = compareRequestSchema.omit({ nodes: true, keyMapping: true });

export type ClusterCompareRequest = z.output<typeof clusterCompareSchema>;
export type Comparison = z.output<typeof comparisonSchema>;

export const compareRoutes = {
  compareStrategies: {
    method: 'POST',
    path: '/v1/compare',
    summary: 'Measure every strategy on a set of nodes and a change; touches no cluster',
    allow: ALLOW.read,
    body: compareRequestSchema,
    response: comparisonSchema,
  },
  compareOnCluster: {
    method: 'POST',
    path: '/v1/clusters/:name/compare',
    summary: "Measure every strategy from a cluster's own table and keys, the switch included; changes nothing",
    allow: ALLOW.read,
    body: clusterCompareSchema,
    response: comparisonSchema,
  },
} as const satisfies Record<string, Route>;
