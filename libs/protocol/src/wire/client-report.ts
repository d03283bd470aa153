import { MAX_SHAPES_COUNTED, MAX_TRIAL_COMMANDS, SHAPE_LIMITS, SLOT_COUNT } from '@slotwise/placement';
import { z } from 'zod';

export const REPORT_LIMITS = { hotKeys: 20, slots: 1024, keyLength: 512 };

const count = z.number().nonnegative();

const db = z.int().nonnegative().optional().describe('The database. Absent for 0.');

export const trialCommandSchema = z.object({
  db,
  command: z.string().max(100).describe('`MULTI` for a transaction, and `EVAL` or `FCALL` for any script or function.'),
  keys: z
    .array(z.string().max(SHAPE_LIMITS.length))
    .min(1)
    .max(SHAPE_LIMITS.perCommand)
    .describe('The shapes of its keys, with `*` for each id.'),
  sameSlot: z.boolean().describe('Whether the keys share a slot by the rule of the mapping alone.'),
  batch: z.literal(true).optional().describe('Set for a transaction that only reads, stores or deletes values.'),
  split: z.literal(true).optional().describe('Set for a transaction whose client has `splitTransactions`.'),
  calls: count,
});

/** What an SDK tells the coordinator about itself: on connecting, after a new map, and every few seconds. */
export const clientReportSchema = z.object({
  name: z.string().max(200),
  sdkVersion: z.string().max(50),
  kind: z.enum(['proxy', 'connector']).optional().describe('Absent for the SDK itself.'),
  connections: count.optional().describe('The Redis clients that a proxy or a connector is serving.'),
  mapVersion: z.int(),
  countsWrites: z.literal(true).optional().describe("Absent if it ignores a node's `countWrites`."),
  calls: count.describe('Since the client connected, as are errors and redirects.'),
  errors: count,
  redirects: count,
  windowMs: count.describe('The time that the sampled figures below cover.'),
  hotKeys: z
    .array(z.object({ key: z.string().max(REPORT_LIMITS.keyLength), db, slot: z.int(), calls: count }))
    .max(REPORT_LIMITS.hotKeys),
  slotCalls: z
    .array(z.tuple([z.int().min(0).lt(SLOT_COUNT), count]))
    .max(REPORT_LIMITS.slots)
    .describe('[slot, estimated calls] from sampling.'),
  trialCommands: z.array(trialCommandSchema).max(MAX_TRIAL_COMMANDS).optional(),
  trialCalls: z
    .array(z.object({ db, shape: z.string().max(SHAPE_LIMITS.length), calls: count }))
    .max(MAX_SHAPES_COUNTED)
    .optional()
    .describe('In a trial, the estimated calls on the busiest shapes of keys. Keys without an id have an empty one.'),
});

export type ClientReport = z.infer<typeof clientReportSchema>;
