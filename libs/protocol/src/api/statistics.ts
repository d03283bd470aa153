import { z } from 'zod';
import { clientReportSchema } from '../wire/client-report.ts';
import { nodeStatsSchema } from './clusters.ts';
import { bigKeySchema } from './plans.ts';
import { ALLOW, pageOf, pageQuerySchema, type Route, timeSchema } from './route.ts';

export const slotLoadSchema = z.object({
  sampledAt: timeSchema,
  keys: z.array(z.number()).describe('One estimate a slot, as in `bytes` and `callsPerSecond`.'),
  bytes: z.array(z.number()),
  callsPerSecond: z.array(z.number()),
  biggestKeys: z.array(bigKeySchema),
});

const rate = { slot: z.int(), node: z.string(), callsPerSecond: z.number(), share: z.number() };

export const hotSpotsSchema = z.object({
  keys: z.array(z.object({ key: z.string(), db: bigKeySchema.shape.db, ...rate })),
  slots: z.array(z.object(rate)),
});

export const clientSchema = clientReportSchema
  .omit({ windowMs: true, hotKeys: true, slotCalls: true, trialCommands: true, trialCalls: true })
  .extend({
    id: z.string(),
    address: z.string(),
    lag: z.int().describe('Map versions behind the current one.'),
    lastSeenAt: timeSchema,
  });

export const historySchema = z.object({
  nodes: z.array(
    z.object({
      id: z.string(),
      samples: z.array(
        nodeStatsSchema.pick({ keys: true, usedMemory: true, opsPerSecond: true, latencyMs: true }).extend({
          at: z.number().describe('Milliseconds since 1970.'),
        }),
      ),
    }),
  ),
});

export type SlotLoad = z.output<typeof slotLoadSchema>;
export type HotSpots = z.output<typeof hotSpotsSchema>;
export type ClientView = z.output<typeof clientSchema>;
export type History = z.output<typeof historySchema>;

const readRoute = <const Path extends string, T extends z.ZodType>(path: Path, summary: string, response: T) =>
  ({ method: 'GET', path: `/v1/clusters/:name/${path}`, summary, allow: ALLOW.read, response }) as const;

export const statisticsRoutes = {
  getSlotLoad: readRoute('load', 'Sampled keys, bytes and traffic of each slot', slotLoadSchema),
  getHotSpots: readRoute('hot', 'The busiest keys and slots, from sampling in the SDKs', hotSpotsSchema),
  getHistory: readRoute('history', "Each node's recent figures", historySchema),
  listClients: { ...readRoute('clients', 'The connected SDKs', pageOf(clientSchema)), query: pageQuerySchema },
  reportClient: {
    method: 'PUT',
    path: '/v1/clusters/:name/clients/:id',
    summary: 'An SDK reports on itself',
    allow: ALLOW.sdk,
    body: clientReportSchema,
    status: 204,
  },
} as const satisfies Record<string, Route>;
