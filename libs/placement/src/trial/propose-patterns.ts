import { NO_GROUP } from '../keys/group-matcher.ts';
import { compileGroups } from '../keys/groups.ts';
import { matchesOfShapes } from './coverage.ts';
import { isJobKey, keysInUse } from './job-systems.ts';
import { ANY_KEY, distinct, hasTag, isFixed, patternOf, plainStart } from './key-shape.ts';
import { prefixOfScript } from './propose-groups.ts';
import type { TrialCommand } from './trial-record.ts';
import { areMany, shareOf, type Usage } from './usage.ts';

/** The least share of a server's bytes or calls that is worth one pattern, and that is worth a change to a database. */
export const WORTH = { pattern: 0.01, change: 0.05 };
/** Narrow patterns are safer for keys yet to come, so they replace a prefix if this few of them hold this much of it. */
const NARROWER = { patterns: 6, share: 0.9 };

export interface Choice {
  patterns: string[];
  /** Whether most of what could be spread has no usable pattern, as with keys that are bare ids. */
  needsEveryKey: boolean;
  /** Whether a pattern matches none of the keys that have to stay together. */
  isSafe: (pattern: string) => boolean;
}

/** A shape's ever narrower patterns: one for each segment before its first id, then up to that id, then all of it. */
function patternsOfShape(shape: string): string[] {
  const start = plainStart(shape);
  const prefixes = [...start.matchAll(/:/g)].map(({ index }) => start.slice(0, index + 1));
  const widest = isFixed(shape) || start === '' ? prefixes : [...prefixes, start];
  const patterns = [...widest.map((prefix) => `${prefix}*`), ...(isFixed(shape) ? [] : [shape])];
  // A pattern that begins with no word, such as `{*`, says nothing about whose keys it matches.
  return [...new Set(patterns.filter((pattern) => /[\p{L}\p{N}]/u.test(plainStart(pattern))).map(patternOf))];
}

/** The shapes that must not be spread: those that are used with other keys, unless a hash tag keeps them together. */
function tiedShapes(commands: readonly TrialCommand[], usage: readonly Usage[]): string[] {
  const tying = commands.filter(({ keys, sameSlot, split }) => !split && !(sameSlot && keys.every(hasTag)));
  return tying.flatMap((command) => {
    const prefix = prefixOfScript(command, usage);
    return [...keysInUse(command.command, command.keys), ...(prefix ? [prefix + ANY_KEY] : [])];
  });
}

/**
 * Finds the patterns that would take most of the load off a home. `commands` and `atHome` are one database's, and
 * `usage` is the whole server's.
 */
export function proposePatterns(
  commands: readonly TrialCommand[],
  atHome: readonly Usage[],
  usage: readonly Usage[],
): Choice {
  // A backlog comes and goes, so it does not make other keys count for less.
  const lasting = usage.filter(({ shape }) => !isJobKey(shape));
  const weightOf = (part: readonly Usage[]) =>
    Math.max(shareOf(part, lasting, 'bytes'), shareOf(part, lasting, 'calls'));
  const isWorth = (part: readonly Usage[], least: number) => areMany(part) && weightOf(part) >= least;

  const tied = distinct(tiedShapes(commands, usage));
  const kept = distinct([...tied, ...atHome.map(({ shape }) => shape).filter(isJobKey)]);
  const isSafe = (pattern: string) => {
    const matchesOf = matchesOfShapes([[pattern]]);
    return kept.every((shape) => matchesOf(shape).every((index) => index === NO_GROUP));
  };
  const tiedSet = new Set(tied);
  const isTied = (shape: string) =>
    tiedSet.has(shape) || tied.some((each) => each.endsWith(ANY_KEY) && shape.startsWith(each.slice(0, -2)));
  const free = atHome
    .filter(({ shape }) => !isJobKey(shape) && !isTied(shape))
    .map((each) => ({ ...each, patterns: patternsOfShape(each.shape) }));

  function choose(keys: typeof free, depth: number): { pattern: string; keys: Usage[] }[] {
    const branches = distinct(keys.flatMap(({ patterns }) => patterns[depth] ?? []));
    return branches.flatMap((pattern) => {
      const branch = keys.filter(({ patterns }) => patterns[depth] === pattern);
      if (!isWorth(branch, WORTH.pattern)) return [];
      const narrower = choose(branch, depth + 1);
      const held = weightOf(narrower.flatMap((each) => each.keys)) / weightOf(branch);
      // What follows an id, as in `user:*:cart`, is named only to pass by keys that are tied.
      const arePrefixes = narrower.every((each) => each.pattern === `${plainStart(each.pattern)}*`);
      const prefersNarrower = arePrefixes && narrower.length <= NARROWER.patterns && held >= NARROWER.share;
      return prefersNarrower || !isSafe(pattern) ? narrower : [{ pattern, keys: branch }];
    });
  }

  const chosen = choose(free, 0);
  const patterns = isWorth(
    chosen.flatMap(({ keys }) => keys),
    WORTH.change,
  )
    ? chosen.map(({ pattern }) => pattern)
    : [];
  const { indexOf } = compileGroups({ patterns });
  // A large key with a fixed name would only go to another single node.
  const left = free.filter(
    (each) => indexOf(each.key) === NO_GROUP && !(isFixed(each.shape) && weightOf([each]) >= WORTH.pattern),
  );
  return { patterns, needsEveryKey: isWorth(left, WORTH.change) && weightOf(left) > weightOf(free) / 2, isSafe };
}
