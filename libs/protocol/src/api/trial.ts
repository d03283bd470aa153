import { z } from 'zod';
import { trialCommandSchema } from '../wire/client-report.ts';
import { keyGroupsSchema } from '../wire/map.ts';
import { ALLOW, type Route, timeSchema } from './route.ts';

const trialSchema = z.object({
  active: z.boolean().describe('Whether commands over several slots run now.'),
  commands: z
    .array(
      trialCommandSchema.omit({ sameSlot: true }).extend({
        lastSeenAt: timeSchema,
        status: z
          .enum(['covered', 'needs-group', 'unfixable'])
          .describe("`unfixable` means that only a group of unrelated keys, such as all users', would cover it."),
        group: z.string().optional().describe('The group that covers it, or the suggested one that would.'),
      }),
    )
    .describe('The commands with several keys of the last 7 days, those that would fail after a split first.'),
  suggestedGroups: keyGroupsSchema.describe('The present groups with the proposed ones, ready to take their place.'),
  groupShares: z.record(z.string(), z.number()).describe("Each suggested group's share of a sample of the keys."),
});

export type Trial = z.output<typeof trialSchema>;

export const trialRoutes = {
  getTrial: {
    method: 'GET',
    path: '/v1/clusters/:name/trial',
    summary: 'What a trial has seen that would fail after a split, and the key groups that would cover it',
    allow: ALLOW.read,
    response: trialSchema,
  },
} as const satisfies Record<string, Route>;
