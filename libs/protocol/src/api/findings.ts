import { z } from 'zod';
import { planRequestSchema } from './plans.ts';
import { ALLOW, type Route, timeSchema } from './route.ts';

export const FINDING_CODES = [
  ...['node-down', 'node-nearly-full', 'store-evicts', 'persistence-failing', 'former-server'],
  ...['no-replica', 'replica-down', 'no-replica-in-sync', 'foreign-replica'],
  ...['replica-has-lost-keys', 'client-does-not-count', 'repeated-failovers', 'no-standby'],
  ...['starts-as-replica', 'replica-settings'],
  ...['keys-lost', 'held-keys', 'stray-keys', 'vector-updates-lost'],
  ...['not-sealed', 'seal-waiting', 'bypassing-client', 'refused-client', 'default-user-off'],
  ...['seal-saved-with-aof', 'config-rewritten'],
  ...['few-virtual-nodes', 'uneven-slots', 'uneven-memory', 'uneven-traffic'],
  ...['hot-key', 'hot-slot', 'big-key', 'big-group', 'big-home', 'client-lag'],
  ...['file-outdated', 'disk-low', 'recovery-waiting', 'migration-paused', 'migration-unfinished'],
] as const;

const findingSchema = z.object({
  // Any code is accepted, since a newer coordinator may have more of them.
  code: z.string() as unknown as z.ZodType<(typeof FINDING_CODES)[number]>,
  id: z
    .string()
    .optional()
    .describe('Only a finding that a person can acknowledge has one. It changes when the facts to be judged do.'),
  severity: z.enum(['info', 'warning', 'critical']),
  title: z.string(),
  evidence: z.string(),
  remedy: z.string(),
  node: z.string().optional(),
  promote: z.string().optional().describe('The server whose promotion is a remedy, at the cost of some writes.'),
  plan: (planRequestSchema as z.ZodType<z.input<typeof planRequestSchema>>)
    .optional()
    .describe('A plan request that applies the remedy.'),
});

const acknowledgementSchema = z.object({ id: z.string(), by: z.string(), at: timeSchema });

const diagnosisSchema = z.object({
  findings: z.array(findingSchema),
  acknowledged: z
    .array(findingSchema.extend(acknowledgementSchema.shape))
    .describe('Findings that still hold, and that someone has judged to need no action.'),
});

export type Finding = z.output<typeof findingSchema>;
export type Acknowledgement = z.output<typeof acknowledgementSchema>;
export type Diagnosis = z.output<typeof diagnosisSchema>;

export const findingRoutes = {
  diagnose: {
    method: 'GET',
    path: '/v1/clusters/:name/doctor',
    summary: 'What is wrong, with evidence and a remedy',
    allow: ALLOW.read,
    response: diagnosisSchema,
  },
  acknowledgeFinding: {
    method: 'PUT',
    path: '/v1/clusters/:name/acknowledgements/:id',
    summary: 'Set aside a finding that only a person can judge, until its facts change',
    allow: ALLOW.admin,
    status: 204,
  },
  reopenFinding: {
    method: 'DELETE',
    path: '/v1/clusters/:name/acknowledgements/:id',
    summary: 'Withdraw an acknowledgement',
    allow: ALLOW.admin,
    status: 204,
  },
} as const satisfies Record<string, Route>;
