import { z } from 'zod';
import { checkSchema } from '../wire/check.ts';
import { keyMappingSchema } from '../wire/map.ts';
import { acceptSchema } from './checks.ts';
import { nodeListSchema, perNode, slotListSchema, weightSchema } from './clusters.ts';
import { movedHomeSchema } from './databases.ts';
import { migrationStateSchema } from './migration-state.ts';
import { ALLOW, nameSchema, type Route, timeSchema, looseEnum } from './route.ts';
import { keyMappingInputSchema, perSlot, strategyInputSchema, strategySchema } from './strategy.ts';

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
  balanceBy: looseEnum(['slots', 'memory', 'traffic']).optional(),
  keyMapping: keyMappingInputSchema
    .optional()
    .describe('Its `groups`, and its `spread` if given, replace the present ones. Such a plan changes nothing else.'),
  reverse: z.string().optional().describe('The id of a past migration to undo.'),
  finish: z.string().optional().describe('The id of an aborted or failed migration whose rest is to move.'),
  recheck: z.string().optional().describe('The id of a plan to make again, with the same moves and fresh checks.'),
  mover: looseEnum(['auto', 'scan'])
    .optional()
    .describe('`auto` moves keys by the replication stream wherever that is safe. `scan` never forks a source.'),
  replan: z
    .string()
    .optional()
    .describe('The id of a plan whose request is to be planned on the cluster as it is now.'),
  baseVersion: z
    .int()
    .positive()
    .optional()
    .describe('The map version that this change was drafted on. It is refused if a slot has changed owner since.'),
  accept: acceptSchema,
});

export const bigKeySchema = z.object({
  key: z.string(),
  db: z.int().optional().describe('Absent for database 0.'),
  slot: z.int(),
  node: z.string(),
  type: z.string(),
  bytes: z.number(),
});

export const moverSchema = z.enum(['stream', 'scan']);
const moverChoiceSchema = z.object({ node: z.string(), mover: moverSchema, reason: z.string() });

const holdingSchema = z.object({
  slots: z.int(),
  keys: z.number(),
  bytes: z.number(),
  callsPerSecond: z.number().optional().describe('Absent if no client reports any traffic.'),
});

const mappingChangeSchema = z.object({
  before: keyMappingSchema,
  after: keyMappingSchema,
  changes: z.array(z.string()).describe('Each difference, in words.'),
  slot: z.int().optional().describe('The one slot that all the names which change slot have now. Their keys move.'),
  mustBeUnused: z.boolean().optional().describe('Those names have several slots, so no key may have one of them.'),
  scatters: z.boolean().optional().describe('Some of those names get a slot each.'),
  example: z
    .object({ key: z.string(), db: z.int().optional() })
    .optional()
    .describe('A name that changes slot. Absent if none does.'),
});

export const planSchema = z.object({
  id: z.string(),
  cluster: z.string(),
  summary: z.string(),
  createdAt: timeSchema,
  createdBy: z.string(),
  baseVersion: z.int(),
  strategy: strategySchema,
  keyMapping: mappingChangeSchema
    .optional()
    .describe('Present if the plan changes it. No slot then changes owner, and `moves` give the slot that keys leave.'),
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
  mover: z.enum(['auto', 'scan']).optional().describe('As it was asked for.'),
  movers: z.array(moverChoiceSchema).optional().describe('How the keys of each source will move, and why.'),
  homes: z.array(movedHomeSchema).optional().describe('The homes and whole databases that change node.'),
  biggestKeys: z.array(bigKeySchema),
  load: z.object({ now: z.number(), recentAverage: z.number(), recentPeak: z.number() }).describe('Commands a second.'),
  trafficExcess: z
    .object({ low: z.number(), high: z.number() })
    .optional()
    .describe('How far the busiest node will be above its fair share of calls, as a part of it. Absent without data.'),
  seals: z.boolean().optional().describe('The cluster is not sealed yet, and is once this plan starts.'),
  checks: z.array(checkSchema),
  accept: z.array(z.string()).optional(),
  startable: z.boolean().describe('False where a check failed.'),
  stale: z.boolean().optional().describe('The cluster has changed since, so it cannot start. Judged when it is read.'),
  migration: z
    .object({ id: z.string(), state: migrationStateSchema })
    .optional()
    .describe('The latest migration that was started from it.'),
});

export type PlanRequest = z.output<typeof planRequestSchema>;
export type Plan = z.output<typeof planSchema>;
export type MoverChoice = z.output<typeof moverChoiceSchema>;
export type BigKey = z.output<typeof bigKeySchema>;

/** The check that fails on a plan which would leave the cluster as it is. */
export const NO_CHANGE_CHECK = 'change';

export const changesNothing = ({ checks }: Pick<Plan, 'checks'>): boolean =>
  checks.some(({ name }) => name === NO_CHANGE_CHECK);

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
