import { z } from 'zod';
import { nodeListSchema, perNode, slotListSchema, weightSchema } from './clusters.ts';
import { ALLOW, nameSchema, type Route, timeSchema, word } from './route.ts';
import { perSlot, strategyInputSchema, strategySchema } from './strategy.ts';

export const planRequestSchema = z.strictObject({
  addNodes: nodeListSchema.optional(),
  addSpares: perNode(nameSchema).optional().describe('Ids of spares to add.'),
  removeNodes: perNode(nameSchema).optional(),
  replaceNodes: z
    .record(z.string(), nameSchema)
    .optional()
    .describe('Old id to the id of a node added by this plan, which takes over all its slots.'),
  weights: z.record(z.string(), weightSchema).optional().describe('Weight 0 drains a node and keeps it.'),
  moves: perSlot(z.strictObject({ slots: slotListSchema, to: nameSchema })).optional(),
  strategy: strategyInputSchema.optional(),
  balanceBy: word(['slots', 'memory', 'traffic']).optional(),
  reverse: z.string().optional().describe('The id of a past migration to undo.'),
  finish: z.string().optional().describe('The id of an aborted or failed migration whose rest is to move.'),
});

export const checkSchema = z.object({
  name: z.string(),
  verdict: z.enum(['pass', 'warn', 'fail']),
  message: z.string(),
  node: z.string().optional(),
});

export const bigKeySchema = z.object({
  key: z.string(),
  slot: z.int(),
  node: z.string(),
  type: z.string(),
  bytes: z.number(),
});

const holdingSchema = z.object({ slots: z.int(), keys: z.number(), bytes: z.number() });

export const planSchema = z.object({
  id: z.string(),
  cluster: z.string(),
  summary: z.string(),
  createdAt: timeSchema,
  createdBy: z.string(),
  baseVersion: z.int(),
  strategy: strategySchema,
  slotsMoved: z.int(),
  keysMoved: z.number().describe('Estimated from a sample, as are all keys and bytes in a plan.'),
  bytesMoved: z.number(),
  estimatedSeconds: z.number(),
  nodes: z.array(
    z.object({
      id: z.string(),
      ordinal: z.int(),
      change: z.enum(['added', 'removed', 'kept']),
      weight: z.number(),
      slots: z.string().describe('The slots that it owns afterwards.'),
      before: holdingSchema,
      after: holdingSchema,
    }),
  ),
  moves: z.array(
    z.object({ from: z.string(), to: z.string(), slots: z.string(), keys: z.number(), bytes: z.number() }),
  ),
  biggestKeys: z.array(bigKeySchema),
  load: z.object({ now: z.number(), recentAverage: z.number(), recentPeak: z.number() }).describe('Commands a second.'),
  checks: z.array(checkSchema),
  startable: z.boolean().describe('False where a check failed.'),
});

export type PlanRequest = z.output<typeof planRequestSchema>;
export type Plan = z.output<typeof planSchema>;
export type Check = z.output<typeof checkSchema>;
export type BigKey = z.output<typeof bigKeySchema>;

export const planRoutes = {
  createPlan: {
    method: 'POST',
    path: '/v1/clusters/:name/plans',
    summary: 'Preview a change; changes nothing',
    allow: ALLOW.admin,
    body: planRequestSchema,
    status: 201,
    response: planSchema,
  },
  getPlan: {
    method: 'GET',
    path: '/v1/clusters/:name/plans/:id',
    summary: 'A plan',
    allow: ALLOW.read,
    response: planSchema,
  },
} as const satisfies Record<string, Route>;
