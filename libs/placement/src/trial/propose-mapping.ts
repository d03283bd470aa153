import { createKeyMapper } from '../keys/key-mapper.ts';
import { type KeyMapping, withGroups, withSpread } from '../keys/key-mapping.ts';
import { databasesOf, homeSlot, type Spread, spreadPatterns, spreadsEveryKey } from '../keys/spread.ts';
import { coverageUnder } from './coverage.ts';
import { isJobKey } from './job-systems.ts';
import { ifAllowed, withProposedGroups } from './propose-groups.ts';
import { proposePatterns } from './propose-patterns.ts';
import type { TrialCommand } from './trial-record.ts';
import type { Usage } from './usage.ts';

const [EVERY_KEY, WHOLE] = [['*'], []] as [string[], string[]];

/** The part of the usage that a mapping keeps in a database's home. */
export function usageAtHome(mapping: KeyMapping, db: number, usage: readonly Usage[]): Usage[] {
  if (spreadsEveryKey(mapping, db)) return [];
  const { slotOf } = createKeyMapper(mapping, db);
  return usage.filter((each) => each.db === db && slotOf(each.key) === homeSlot(db));
}

/**
 * What a database might spread, the best first. Patterns that it has are kept if groups can make its commands run under
 * them. Database 0 spreads every key by default, which counts as a choice only once there are groups.
 */
function optionsFor(
  present: KeyMapping,
  db: number,
  commands: readonly TrialCommand[],
  usage: readonly Usage[],
): string[][] {
  const now = spreadPatterns(present, db)!;
  const spreadsAll = spreadsEveryKey(present, db);
  const added = (kept: string[]) =>
    proposePatterns(commands, usageAtHome(withSpread(withGroups(present), { [db]: kept }), db, usage), usage);
  if (now.length > 0 && !spreadsAll) {
    const { patterns, isSafe } = added(now);
    const safe = now.filter(isSafe);
    return [[...now, ...patterns], now, [...safe, ...(safe.length < now.length ? added(safe).patterns : [])]];
  }
  const { patterns, needsEveryKey } = added(WHOLE);
  const isChosen = spreadsAll && (db !== 0 || present.groups !== undefined || usage.length === 0);
  return isChosen || needsEveryKey ? [EVERY_KEY, patterns] : [patterns, EVERY_KEY];
}

/** Proposes the mapping under which every command runs, and as much as is worthwhile is spread. */
export function proposeMapping(
  present: KeyMapping,
  seen: readonly TrialCommand[],
  usage: readonly Usage[],
): KeyMapping {
  // A job system relies on its transactions, so they are kept whole even for a client that would split them.
  const commands = seen.map((command) => (command.keys.some(isJobKey) ? { ...command, split: undefined } : command));
  const commandsIn = (db: number) => commands.filter((command) => (command.db ?? 0) === db);
  const attempt = (spread: Spread, judged: readonly TrialCommand[]) => {
    const mapping = withProposedGroups(withSpread(present, spread), judged, usage);
    const coverageOf = coverageUnder(mapping);
    return { mapping, failing: judged.find((command) => !coverageOf(command).by) };
  };

  const spread: Spread = {};
  for (const db of databasesOf(present)) {
    const works = (patterns: string[]) =>
      ifAllowed(() => !attempt({ ...spread, [db]: patterns }, commandsIn(db)).failing);
    spread[db] = optionsFor(present, db, commandsIn(db), usage).find(works) ?? WHOLE;
  }
  // Groups hold in every database that is not whole, so those of one can part the keys of another.
  for (;;) {
    const { mapping, failing } = attempt(spread, commands);
    if (!failing) return mapping;
    spread[failing.db ?? 0] = WHOLE;
  }
}
