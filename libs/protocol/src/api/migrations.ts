import { z } from 'zod';
import { stillSealedSchema } from './sealed-servers.ts';
import { migrationStateSchema } from './migration-state.ts';
import { moverSchema } from './plans.ts';
import { ALLOW, pageOf, pageQuerySchema, type Route, timeSchema, looseEnum } from './route.ts';

/** In the order that a migration passes them. */
export const PHASES = [
  'check',
  'prepare',
  'track',
  'copy',
  'persist',
  'catch-up',
  'verify',
  'freeze',
  'drain',
  'commit',
  'clean-up',
  'done',
] as const;

const phaseSchema = z.enum(PHASES);
const rateSchema = z.int().positive();

const windowSchema = z
  .strictObject({ from: timeSchema, until: timeSchema.optional() })
  .describe('Stay queued until `from`, and pause at `until`.');

export const startMigrationSchema = z.strictObject({
  planId: z.string(),
  maxBytesPerSecond: rateSchema.optional(),
  verify: looseEnum(['sample', 'full']).optional().describe('How many values to compare before each freeze.'),
  maxFreezeMs: z.int().min(10).max(60_000).optional().describe('A freeze that lasts longer is undone.'),
  window: windowSchema.optional(),
});

const amountSchema = z.object({ slots: z.int(), keys: z.number(), bytes: z.number(), seconds: z.number() });

export const migrationReportSchema = z.object({
  planned: amountSchema,
  actual: amountSchema,
  heldBack: z.boolean().optional().describe('A rate limit or a pause slowed it for some of the time.'),
  freezes: z.int(),
  longestFreezeMs: z.number(),
  verified: z.object({ keysRead: z.number(), keysStored: z.number(), valuesCompared: z.number() }),
  kept: z
    .array(
      z.object({
        node: z.string(),
        reason: z.string(),
        slots: z.string(),
        keys: z.array(z.string()).describe('Some of them.'),
        count: z.number().optional().describe('Absent where the node could not be scanned.'),
        setAside: z.boolean().optional().describe('They were renamed to `slotwise:held:NAME`.'),
      }),
    )
    .describe('Keys that were held in place of being deleted, since they may be last copies.'),
  notCleanedUp: z
    .array(z.object({ node: z.string(), reason: z.string() }))
    .optional()
    .describe('Sources on which the moved keys could not be deleted, so that their memory was not freed.'),
  safeToSwitchOff: z.array(z.string()).describe('The removed nodes on which nothing is left, judged when it is read.'),
  notSafeToSwitchOff: z
    .array(z.object({ node: z.string(), reason: z.string() }))
    .optional()
    .describe('The other nodes that the plan removes, each with what to do.'),
  stillSealed: z
    .array(stillSealedSchema)
    .optional()
    .describe('Servers that left the cluster and stay sealed, each with the Redis commands that open it.'),
  stopped: z
    .object({
      stayed: z.array(z.object({ node: z.string(), slots: z.int() })).describe('Slots that did not move, by owner.'),
      copiesDiscardedOn: z.array(z.string()),
      copiesLeftOn: z.array(z.string()).describe('Targets that could not be tidied up, or that hold keys.'),
      spares: z.array(z.string()).describe('New nodes that got no slots, and became spares.'),
    })
    .optional()
    .describe('Present if it was aborted or failed.'),
});

export const migrationSchema = z.object({
  id: z.string(),
  cluster: z.string(),
  planId: z.string(),
  summary: z.string(),
  state: migrationStateSchema,
  phase: phaseSchema.describe("The earliest of its sources' phases."),
  reason: z.string().optional().describe('Why it was aborted, failed or began again.'),
  waitingFor: z.string().optional(),
  startedBy: z.string(),
  createdAt: timeSchema,
  startedAt: timeSchema.optional(),
  finishedAt: timeSchema.optional(),
  ...startMigrationSchema.omit({ planId: true, verify: true }).shape,
  verify: z.enum(['sample', 'full']),
  keyMapping: z
    .object({
      changes: z.array(z.string()),
      version: z.int().optional().describe('The map in which they took effect. Absent until then.'),
    })
    .optional()
    .describe('Present if it changes the key mapping, and so moves keys and no slots.'),
  slotsTotal: z.int(),
  slotsMoved: z.int(),
  keysCopied: z.number(),
  bytesCopied: z.number(),
  progress: z.number().describe('From 0 to 1.'),
  bytesPerSecond: z.number(),
  etaSeconds: z.number().optional(),
  sources: z.array(
    z.object({
      node: z.string(),
      phase: phaseSchema,
      mover: moverSchema.optional().describe('The one in use, once its copy has begun.'),
      moverReason: z.string().optional(),
      waitingFor: z.string().optional(),
      progress: z.number(),
      keysCopied: z.number(),
      bytesCopied: z.number(),
    }),
  ),
  report: migrationReportSchema.optional().describe('Present once it has ended.'),
});

export type StartMigration = z.output<typeof startMigrationSchema>;
export type Migration = z.output<typeof migrationSchema>;
export type MigrationState = Migration['state'];
export type MigrationReport = z.output<typeof migrationReportSchema>;
export type Phase = Migration['phase'];

export const hasEnded = ({ state }: Pick<Migration, 'state'>): boolean =>
  state === 'completed' || state === 'aborted' || state === 'failed';

const controlRoute = <const Verb extends string>(verb: Verb, summary: string) =>
  ({
    method: 'POST',
    path: `/v1/clusters/:name/migrations/:id/${verb}`,
    summary,
    allow: ALLOW.admin,
    response: migrationSchema,
  }) as const;

export const migrationRoutes = {
  startMigration: {
    method: 'POST',
    path: '/v1/clusters/:name/migrations',
    summary: 'Run a plan',
    allow: ALLOW.admin,
    body: startMigrationSchema,
    status: 202,
    response: migrationSchema,
  },
  listMigrations: {
    method: 'GET',
    path: '/v1/clusters/:name/migrations',
    summary: 'Migrations, newest first',
    allow: ALLOW.read,
    query: pageQuerySchema,
    response: pageOf(migrationSchema),
  },
  getMigration: {
    method: 'GET',
    path: '/v1/clusters/:name/migrations/:id',
    summary: 'A migration, with its report once it has ended',
    allow: ALLOW.read,
    response: migrationSchema,
  },
  pauseMigration: controlRoute('pause', 'Pause a migration; a freeze under way ends first'),
  resumeMigration: {
    ...controlRoute('resume', 'Resume a paused migration, at once or in a new time window'),
    body: z.strictObject({ window: windowSchema.optional() }),
  },
  abortMigration: controlRoute('abort', 'Abort a migration; slots already committed stay moved'),
  throttleMigration: {
    ...controlRoute('throttle', "Change a migration's byte rate; null lifts the limit"),
    body: z.strictObject({ maxBytesPerSecond: rateSchema.nullable() }),
  },
} as const satisfies Record<string, Route>;
