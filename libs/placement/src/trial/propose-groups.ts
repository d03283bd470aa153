import { PlacementError } from '../errors.ts';
import { GROUP_LIMITS } from '../keys/groups.ts';
import { type KeyMapping, withGroups } from '../keys/key-mapping.ts';
import { coverageUnder } from './coverage.ts';
import { groupOfSystem, prefixPatternOf } from './job-systems.ts';
import { commonPrefix, distinct, isFixed, patternOf, plainStart } from './key-shape.ts';
import type { TrialCommand } from './trial-record.ts';
import { matching, shareOf, sumOf, type Usage } from './usage.ts';

/** A group with more of a database's keys than this would leave little to split. */
const MAX_SHARE = 0.5;
const MIN_KEYS_TO_JUDGE = 100;

const firstSegment = (shape: string) => shape.split(':', 1)[0]!;

/** Whether patterns match a small part of a database's keys, or undefined if it has too few to tell. */
function areSmall(patterns: string[], db: number, usage: readonly Usage[]): boolean | undefined {
  const all = usage.filter((each) => each.db === db);
  if (sumOf(all, 'keys') < MIN_KEYS_TO_JUDGE) return undefined;
  return shareOf([...new Set(patterns.flatMap((pattern) => matching(usage, db, pattern)))], all, 'keys') <= MAX_SHARE;
}

/** A script may build the names of further keys from those that it is given. This is the prefix that they would have. */
export function prefixOfScript({ db = 0, command, keys }: TrialCommand, usage: readonly Usage[]): string | undefined {
  const prefix = command === 'EVAL' || command === 'FCALL' ? commonPrefix(keys) : '';
  if (prefix === '') return undefined;
  const isNarrow = prefix.split(':').filter((segment) => /\p{L}/u.test(segment)).length > 1;
  return isNarrow || areSmall([patternOf(`${prefix}*`)], db, usage) !== false ? prefix : undefined;
}

/** The patterns of a group that would hold keys of no known job system, unless no sensible group can. */
function patternsFor(command: TrialCommand, usage: readonly Usage[]): string[] | undefined {
  const { db = 0, keys: shapes } = command;
  if (shapes.some((shape) => plainStart(shape) === '')) return undefined;
  // Keys with ids make a family, such as a queue, if the command also names a fixed key with the same first segment.
  const families = new Set(shapes.filter(isFixed).map(firstSegment));
  const isFamily = shapes.every((shape) => families.has(firstSegment(shape)));
  const fits = (patterns: string[]) => areSmall(patterns, db, usage) ?? isFamily;
  const prefix = isFamily ? commonPrefix(shapes) : '';
  const wide = [patternOf(`${prefix}*`)];
  if (prefix !== '' && (prefixOfScript(command, usage) || (!shapes.every(isFixed) && fits(wide)))) return wide;
  const patterns = shapes.map(patternOf);
  return shapes.every(isFixed) || fits(patterns) ? patterns : undefined;
}

function groupFor(command: TrialCommand, usage: readonly Usage[]): { name?: string; patterns: string[] } | undefined {
  const ofSystem = groupOfSystem(command.keys);
  if (ofSystem) return ofSystem;
  const keys = command.keys.filter((shape) => !prefixPatternOf(shape));
  const patterns = keys.length === 0 ? [] : patternsFor({ ...command, keys }, usage);
  return patterns && { patterns: [...command.keys.flatMap((shape) => prefixPatternOf(shape) ?? []), ...patterns] };
}

/** Whether `wide` ends in its only wildcard, and so matches whatever begins as it does. */
const includes = (wide: string, narrow: string) =>
  wide.endsWith('*') && wide === `${plainStart(wide)}*` && plainStart(narrow).startsWith(plainStart(wide));

const overlap = (a: string, b: string) => a === b || includes(a, b) || includes(b, a);

function stemOf(patterns: readonly string[]): string {
  const words = (commonPrefix(patterns) || firstSegment(patterns.find(plainStart) ?? '')).match(/[\p{L}\p{N}]+/gu);
  return words?.join('-').slice(0, 50) ?? 'group';
}

/** Adds patterns as one group, together with every group that has some of their keys, unless that would pass a limit. */
function addGroup(groups: Map<string, string[]>, patterns: string[], touched: readonly string[], stem?: string): void {
  const joined = [...groups].filter(
    ([name, members]) => touched.includes(name) || members.some((a) => patterns.some((b) => overlap(a, b))),
  );
  const all = distinct([...patterns, ...joined.flatMap(([, members]) => members)]);
  const wide = all.filter((pattern) => pattern.endsWith('*'));
  const needed = all.filter((pattern) => !wide.some((other) => other !== pattern && includes(other, pattern)));
  const others = [...groups].filter(([name]) => !joined.some(([joining]) => joining === name));
  const count = needed.length + others.flatMap(([, members]) => members).length;
  if (others.length >= GROUP_LIMITS.groups || count > GROUP_LIMITS.patterns) return;
  for (const [name] of joined) groups.delete(name);
  const wanted = joined[0]?.[0] ?? stem ?? stemOf(needed);
  let name = wanted;
  for (let number = 2; groups.has(name); number++) name = `${wanted}-${number}`;
  groups.set(name, needed);
}

/** Gives undefined if the mapping that `build` makes passes a limit. */
export function ifAllowed<Result>(build: () => Result): Result | undefined {
  try {
    return build();
  } catch (error) {
    if (error instanceof PlacementError) return undefined;
    throw error;
  }
}

function withMoreGroups(mapping: KeyMapping, commands: readonly TrialCommand[], usage: readonly Usage[]): KeyMapping {
  const groups = new Map(Object.entries(mapping.groups ?? {}));
  const coverageOf = coverageUnder(mapping);
  for (const command of commands) {
    const { by, groups: touched } = coverageOf(command);
    const group = by ? undefined : ifAllowed(() => groupFor(command, usage));
    if (group) addGroup(groups, group.patterns, touched, group.name);
  }
  if (JSON.stringify([...groups]) === JSON.stringify(Object.entries(mapping.groups ?? {}))) return mapping;
  return ifAllowed(() => withGroups(mapping, Object.fromEntries(groups))) ?? mapping;
}

/**
 * Adds groups for the commands that would fail under a mapping. A new group can separate keys that shared a hash tag or
 * a home, so a second round covers those commands too.
 */
export const withProposedGroups = (
  mapping: KeyMapping,
  commands: readonly TrialCommand[],
  usage: readonly Usage[],
): KeyMapping => withMoreGroups(withMoreGroups(mapping, commands, usage), commands, usage);
