import { SLOT_COUNT } from '@slotwise/placement';
import { z } from 'zod';

export const REPORT_LIMITS = { hotKeys: 20, slots: 1024, keyLength: 512 };

const count = z.number().nonnegative();

/** What an SDK tells the coordinator about itself: on connecting, after a new map, and every few seconds. */
export const clientReportSchema = z.object({
  name: z.string().max(200),
  sdkVersion: z.string().max(50),
  kind: z.enum(['proxy', 'connector']).optional().describe('Absent for the SDK itself.'),
  connections: count.optional().describe('The Redis clients that a proxy or a connector is serving.'),
  mapVersion: z.int(),
  calls: count.describe('Since the client connected, as are errors and redirects.'),
  errors: count,
  redirects: count,
  windowMs: count.describe('The time that the sampled figures below cover.'),
  hotKeys: z
    .array(z.object({ key: z.string().max(REPORT_LIMITS.keyLength), slot: z.int(), calls: count }))
    .max(REPORT_LIMITS.hotKeys),
  slotCalls: z
    .array(z.tuple([z.int().min(0).lt(SLOT_COUNT), count]))
    .max(REPORT_LIMITS.slots)
    .describe('[slot, estimated calls] from sampling.'),
});

export type ClientReport = z.infer<typeof clientReportSchema>;
