import type { KeyGroups } from '@slotwise/placement';
import { describeOldClients, describeOutlook, keyText, shareOfGroup, type Trial } from '@slotwise/protocol';
import { counted, shortened, table } from '../format.ts';
import type { Lines } from '../terminal.ts';

const percent = (share: number) => `${Math.round(share * 100)}%`;

/** Names one after another. One with a space is quoted, so that it does not read as two. */
const listed = (names: readonly string[]) =>
  names.map((name) => (name.includes(' ') ? `'${keyText(name)}'` : keyText(name))).join(' ');

export const groupLines = (groups: KeyGroups, shareOf?: (group: string) => number): string[] =>
  table(
    Object.entries(groups),
    {
      GROUP: ([name]) => name,
      'OF ALL DATA': ([name]) => shareOf && percent(shareOf(name)),
      PATTERNS: ([, patterns]) => listed(patterns),
    },
    'No key groups.',
  );

const outlookLines = (databases: Trial['databases']) =>
  table(databases, {
    DB: ({ db = 0 }) => String(db),
    'OF ALL DATA': ({ share }) => percent(share),
    'STAYS AT HOME': ({ homeShare }) => percent(homeShare),
    SPREADS: ({ spread }) => listed(spread) || 'nothing',
  });

export const mappingLines = ({ databases, suggestedKeyMapping: { groups } }: Trial): string[] => [
  ...outlookLines(databases),
  ...(groups ? ['', ...groupLines(groups, (group) => shareOfGroup(databases, group))] : []),
];

function commandLines({ commands }: Trial): string[] {
  const hasDatabases = commands.some(({ db }) => db);
  return table(commands, {
    DB: ({ db = 0 }) => (hasDatabases ? String(db) : undefined),
    COMMAND: ({ command }) => command,
    CALLS: ({ calls }) => calls,
    'AFTER A SPLIT': ({ status, suggested }) =>
      status === 'covered' ? 'works' : suggested ? 'needs the mapping' : 'fails',
    'KEPT WORKING BY': describeOutlook,
    KEYS: ({ keys }) => shortened(listed(keys), 60),
  });
}

function adviceLines(name: string, trial: Trial): Lines {
  const { commands, suggestsChange, withSplitTransactions } = trial;
  const failing = commands.filter(({ suggested }) => !suggested).length;
  return [
    ...(suggestsChange
      ? ['', ...mappingLines(trial), '', `Take this key mapping with: slotwise trial ${name} --apply`]
      : []),
    ...(trial.oldClients.length > 0 ? ['', describeOldClients(trial)] : []),
    ...(withSplitTransactions.length > 0
      ? [
          '',
          'Some transactions only batch their commands. If they need not be atomic, give their proxy --split-transactions,',
          'or their SDK splitTransactions. The trial would then propose:',
          '',
          ...outlookLines(withSplitTransactions),
        ]
      : []),
    ...(failing > 0
      ? [
          '',
          `No sensible group can fix ${counted(failing, 'command')}, since it would put all keys of those shapes on one node.`,
          'Combine the keys in the application, or give those that belong together one hash tag.',
          `If they are few, group them yourself: slotwise group set ${name} GROUP PATTERN`,
          'To split although these commands will fail, give the split --accept cross-slot.',
        ]
      : []),
  ];
}

export function trialLines(name: string, trial: Trial): Lines {
  const { active, commands } = trial;
  const state = active ? `Cluster ${name} is in a trial.` : `Cluster ${name} is not in a trial.`;
  if (commands.length === 0) {
    if (!active) return [`${state} While one node owns every slot, begin one with: slotwise trial ${name} --start`];
    const next =
      'No command with several keys has been reported yet. Point your clients at Slotwise, and let them run.';
    return [`${state} ${next}`, ...adviceLines(name, trial)];
  }
  return [
    `${state} It saw these commands with several keys in the last 7 days:`,
    '',
    ...commandLines(trial),
    ...(commands.every(({ status }) => status === 'covered') ? ['', 'All of them keep working after a split.'] : []),
    ...adviceLines(name, trial),
  ];
}
