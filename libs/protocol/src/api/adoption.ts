import { z } from 'zod';
import { keyBytesSchema } from '../wire/map.ts';
import { nodeInputSchema, perNode, slotListSchema } from './clusters.ts';
import { ALLOW, type Route } from './route.ts';
import { twemproxyInputSchema } from './strategy.ts';

const twemproxySampleRequestSchema = z.strictObject({
  nodes: perNode(nodeInputSchema.extend({ slots: slotListSchema })).min(1),
  keyMapping: twemproxyInputSchema.partial({ keyBytes: true }),
});

const twemproxySampleSchema = z.object({
  sampled: z.int(),
  misplaced: z.int().describe('Sampled keys that are not on the server where twemproxy looks for them.'),
  example: z.object({ key: z.string(), node: z.string(), owner: z.string() }).optional(),
  keyBytes: keyBytesSchema,
  keyBytesFrom: z
    .enum(['request', 'keys', 'servers'])
    .describe("`servers` means that no sampled key told, so it follows the Redis servers' own processors."),
});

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
} as const satisfies Record<string, Route>;
