import type { KeyGroups } from '@slotwise/placement';
import type { Trial } from '@slotwise/protocol';
import { counted, shortened, table } from '../format.ts';
import type { Lines } from '../terminal.ts';

const OUTLOOK: Record<Trial['commands'][number]['status'], string> = {
  covered: 'works',
  'needs-group': 'needs a group',
  unfixable: 'no group can fix',
};

export const groupLines = (groups: KeyGroups, shares: Record<string, number> = {}): string[] =>
  table(
    Object.entries(groups),
    {
      GROUP: ([name]) => name,
      'OF ALL KEYS': ([name]) => (Object.hasOwn(shares, name) ? `${Math.round(shares[name]! * 100)}%` : undefined),
      PATTERNS: ([, patterns]) => patterns.join(' '),
    },
    'No key groups.',
  );

export function trialLines(name: string, { active, commands, suggestedGroups, groupShares }: Trial): Lines {
  const state = active ? `Cluster ${name} is in a trial.` : `Cluster ${name} is not in a trial.`;
  if (commands.length === 0) {
    const next = active
      ? 'No command with several keys has been reported yet. Point your clients at Slotwise, and let them run.'
      : `While one node owns every slot, begin one with: slotwise trial ${name} --start`;
    return [`${state} ${next}`];
  }
  const countOf = (wanted: string) => commands.filter(({ status }) => status === wanted).length;
  const [fixable, unfixable] = [countOf('needs-group'), countOf('unfixable')];
  return [
    `${state} It saw these commands with several keys in the last 7 days:`,
    '',
    ...table(commands, {
      COMMAND: ({ command }) => command,
      CALLS: ({ calls }) => calls,
      'AFTER A SPLIT': ({ status }) => OUTLOOK[status],
      GROUP: ({ group }) => group,
      KEYS: ({ keys }) => shortened(keys.join(' '), 70),
    }),
    ...(fixable > 0
      ? ['', ...groupLines(suggestedGroups, groupShares), '', `Take these groups with: slotwise trial ${name} --apply`]
      : []),
    ...(unfixable > 0
      ? [
          '',
          `No sensible group can fix ${counted(unfixable, 'command')}, since it would put all keys of those shapes on one node.`,
          'Combine the keys in the application, or give those that belong together one hash tag.',
          `If they are few, group them yourself: slotwise group set ${name} GROUP PATTERN`,
          'To split although these commands will fail, give the split --accept cross-slot.',
        ]
      : []),
    ...(fixable + unfixable === 0 ? ['', 'All of them keep working after a split.'] : []),
  ];
}
