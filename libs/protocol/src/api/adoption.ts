import { z } from 'zod';
import { keyBytesSchema } from '../wire/map.ts';
import { clusterSchema, nodeInputSchema, perNode, slotListSchema } from './clusters.ts';
import { ALLOW, nameSchema, type Route } from './route.ts';
import { twemproxyInputSchema } from './strategy.ts';

const twemproxySampleRequestSchema = z.strictObject({
  nodes: perNode(nodeInputSchema.extend({ slots: slotListSchema })).min(1),
  keyMapping: twemproxyInputSchema.partial({ keyBytes: true }),
});

const twemproxySampleSchema = z.object({
  sampled: z.int(),
  misplaced: z.int().describe('Sampled keys that are not on the server where twemproxy looks for them.'),
  example: z.object({ key: z.string(), db: z.int().optional(), node: z.string(), owner: z.string() }).optional(),
  keyBytes: keyBytesSchema,
  keyBytesFrom: z
    .enum(['request', 'keys', 'servers'])
    .describe("`servers` means that no sampled key settled it, so it follows the Redis servers' own processors."),
});

const restoreCopiesSchema = z.strictObject({
  name: nameSchema.describe("The new cluster's name."),
  nodes: perNode(nodeInputSchema.pick({ url: true, passwordFrom: true, advertise: true }))
    .min(1)
    .describe("Servers that were each started from one node's snapshot, in any order."),
});

export type RestoreCopies = z.output<typeof restoreCopiesSchema>;
export type TwemproxySampleRequest = z.output<typeof twemproxySampleRequestSchema>;
export type TwemproxySample = z.output<typeof twemproxySampleSchema>;

export const adoptionRoutes = {
  sampleTwemproxy: {
    method: 'POST',
    path: '/v1/twemproxy-samples',
    summary: "Compare a sample of a twemproxy pool's keys with its settings; changes nothing",
    allow: ALLOW.admin,
    body: twemproxySampleRequestSchema,
    response: twemproxySampleSchema,
  },
  restoreCopies: {
    method: 'POST',
    path: '/v1/restored-clusters',
    summary: "Make a new cluster of servers that were started from another's snapshots, and leave that one alone",
    allow: ALLOW.admin,
    body: restoreCopiesSchema,
    status: 201,
    response: clusterSchema,
  },
} as const satisfies Record<string, Route>;
