import { z } from 'zod';
import { trialCommandSchema } from '../wire/client-report.ts';
import { keyGroupsSchema, keyMappingSchema } from '../wire/map.ts';
import { ALLOW, type Route, timeSchema } from './route.ts';

const shares = z.record(z.string(), z.number());

const outlookSchema = z.object({
  db: trialCommandSchema.shape.db,
  spread: z.array(z.string()),
  share: z.number().describe("Its share of the server's bytes, by a sample."),
  homeShare: z.number().describe('The share of its bytes that stays at home.'),
  groupShares: shares.describe("Each group's share of its bytes."),
});

const trialSchema = z.object({
  active: z.boolean().describe('Whether commands over several slots run now.'),
  commands: z
    .array(
      trialCommandSchema.omit({ sameSlot: true }).extend({
        lastSeenAt: timeSchema,
        status: z
          .enum(['covered', 'needs-group', 'unfixable'])
          .describe(
            'Under the present mapping. `unfixable` means that no sensible group would cover it, though a home may.',
          ),
        group: z.string().optional().describe('The group that covers it, or the suggested one that would.'),
        suggested: z
          .object({ by: z.enum(['home', 'group', 'slot', 'split']), group: z.string().optional() })
          .optional()
          .describe('What lets it run under `suggestedKeyMapping`, if anything does.'),
      }),
    )
    .describe('The commands with several keys of the last 7 days, those that would fail after a split first.'),
  suggestedKeyMapping: keyMappingSchema.describe("Ready to be the cluster's `keyMapping`."),
  suggestsChange: z.boolean().describe('Whether it differs from the present one, and one node owns every slot.'),
  databases: z.array(outlookSchema).describe('Each database under the suggested mapping.'),
  withSplitTransactions: z
    .array(outlookSchema)
    .describe('The databases that could spread more if their clients had `splitTransactions`, as they would be then.'),
  oldClients: z.array(z.string()).describe('Clients of 0.2.0. While any is connected, only groups are proposed.'),
  suggestedGroups: keyGroupsSchema.describe('The present and the proposed groups, if `spread` stays as it is.'),
  groupShares: shares.describe('The share of each of those groups in a sample of the keys.'),
});

export type Trial = z.output<typeof trialSchema>;

/** What keeps a command running after a split under the suggested mapping, in a few words. */
export function describeOutlook({ suggested }: Trial['commands'][number]): string {
  if (!suggested) return 'nothing';
  const words = { home: 'its home', group: `group ${suggested.group}`, slot: 'a shared slot', split: 'being split' };
  return words[suggested.by];
}

export const describeOldClients = ({ oldClients }: Trial): string =>
  `The trial proposes only groups while a client of 0.2.0, such as ${oldClients[0]}, is connected. Upgrade it before you take the proposal, and keys can stay at home.`;

/** A suggested group's share of the server's bytes. */
export const shareOfGroup = (databases: Trial['databases'], group: string): number =>
  databases.reduce((sum, { share, groupShares }) => sum + share * groupShares[group]!, 0);

export const trialRoutes = {
  getTrial: {
    method: 'GET',
    path: '/v1/clusters/:name/trial',
    summary: 'What a trial has seen that would fail after a split, and the key mapping that would cover it',
    allow: ALLOW.read,
    response: trialSchema,
  },
} as const satisfies Record<string, Route>;
