import { compileGroups, type KeyGroups } from '../keys/groups.ts';
import type { KeyMapping } from '../keys/key-mapping.ts';
import { databasesOf, isWhole, spreadPatterns } from '../keys/spread.ts';
import { type Coverage, coverageUnder } from './coverage.ts';
import { withProposedGroups } from './propose-groups.ts';
import { proposeMapping, usageAtHome } from './propose-mapping.ts';
import { WORTH } from './propose-patterns.ts';
import type { ShapeCalls } from './shape-counter.ts';
import type { TrialCommand } from './trial-record.ts';
import { type KeyInSample, shareOf, type Usage, usageOf } from './usage.ts';

export interface JudgedCommand extends TrialCommand {
  /** How it fares under the present mapping. `unfixable` means that no sensible group would cover it. */
  status: 'covered' | 'needs-group' | 'unfixable';
  /** The group that covers it, or would. */
  group?: string;
  /** Why it runs under the suggested mapping, if it does. */
  suggested?: { by: NonNullable<Coverage['by']>; group?: string };
}

export interface DatabaseOutlook {
  db?: number;
  spread: string[];
  /** Its share of the server's bytes. The other shares are of its own bytes. */
  share: number;
  homeShare: number;
  groupShares: Record<string, number>;
}

export interface Judgement {
  commands: JudgedCommand[];
  suggestedKeyMapping: KeyMapping;
  databases: DatabaseOutlook[];
  /** The databases that could spread more if their clients split transactions. */
  withSplitTransactions: DatabaseOutlook[];
  /** The groups that the present mapping needs, if what it spreads stays as it is. */
  suggestedGroups: KeyGroups;
  groupShares: Record<string, number>;
}

function sharesOfGroups(mapping: KeyMapping, usage: readonly Usage[], field: 'keys' | 'bytes'): Record<string, number> {
  const { names, indexOf } = compileGroups(mapping.groups ?? {});
  const found = usage.map(({ db, key }) => (isWhole(mapping, db) ? undefined : names[indexOf(key)]));
  const keysOf = (name: string) => usage.filter((_, at) => found[at] === name);
  return Object.fromEntries(names.map((name) => [name, shareOf(keysOf(name), usage, field)]));
}

function outlookOf(mapping: KeyMapping, db: number, usage: readonly Usage[]): DatabaseOutlook {
  const own = usage.filter((each) => each.db === db);
  return {
    ...(db !== 0 && { db }),
    spread: spreadPatterns(mapping, db)!,
    share: shareOf(own, usage, 'bytes'),
    homeShare: isWhole(mapping, db) ? 1 : shareOf(usageAtHome(mapping, db, own), own, 'bytes'),
    groupShares: sharesOfGroups(mapping, own, 'bytes'),
  };
}

/** The share of the server's bytes that a database keeps together, at home or in groups. */
const shareTogether = ({ share, homeShare, groupShares }: DatabaseOutlook) =>
  share * Object.values(groupShares).reduce((sum, each) => sum + each, homeShare);

interface Circumstances {
  sample?: readonly KeyInSample[];
  calls?: readonly ShapeCalls[];
  keepsSpread?: boolean;
}

/**
 * Says which commands would fail after a split, and proposes a mapping under which they run. It proposes only groups
 * without a `sample` of the stored keys, and for a mapping whose type was chosen for the order or the place of its keys.
 */
export function judgeTrial(
  commands: readonly TrialCommand[],
  present: KeyMapping,
  { sample, calls = [], keepsSpread = false }: Circumstances = {},
): Judgement {
  const usage = usageOf(sample ?? [], calls);
  const maySpread = sample && present.type === 'crc16' && !keepsSpread;
  const grouped = withProposedGroups(present, commands, usage);
  const propose = (seen: readonly TrialCommand[]) =>
    maySpread ? proposeMapping(present, seen, usage) : withProposedGroups(present, seen, usage);
  const outlooksOf = (mapping: KeyMapping) => databasesOf(mapping).map((db) => outlookOf(mapping, db, usage));
  const suggestedKeyMapping = maySpread ? propose(commands) : grouped;
  const databases = outlooksOf(suggestedKeyMapping);
  const ifSplit = commands.some(({ batch, split }) => batch && !split)
    ? outlooksOf(propose(commands.map((command) => ({ ...command, split: command.split ?? command.batch }))))
    : [];

  const [now, withGroups, then] = [coverageUnder(present), coverageUnder(grouped), coverageUnder(suggestedKeyMapping)];
  function judge(command: TrialCommand): JudgedCommand {
    const [before, after, { by, group }] = [now(command), withGroups(command), then(command)];
    const status = before.by ? 'covered' : after.by ? 'needs-group' : 'unfixable';
    return { ...command, status, group: (before.by ? before : after).group, suggested: by && { by, group } };
  }
  return {
    commands: commands.map(judge),
    suggestedKeyMapping,
    databases,
    withSplitTransactions: ifSplit.filter(
      (each, at) => shareTogether(databases[at]!) - shareTogether(each) >= WORTH.change,
    ),
    suggestedGroups: grouped.groups ?? {},
    groupShares: usage.length > 0 ? sharesOfGroups(grouped, usage, 'keys') : {},
  };
}
