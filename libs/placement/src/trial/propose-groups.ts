import { compileGroups, GROUP_LIMITS, type KeyGroups, resolveGroups } from '../keys/groups.ts';
import type { Key } from '../keys/key-bytes.ts';
import { coverageUnder } from './coverage.ts';
import { ANY_KEY, distinct } from './key-shape.ts';
import type { TrialCommand } from './trial-record.ts';

export interface JudgedCommand extends TrialCommand {
  /** `unfixable` means that only a group of unrelated keys, such as those of all users, would cover it. */
  status: 'covered' | 'needs-group' | 'unfixable';
  /** The group that covers it, or would. */
  group?: string;
}

/** Bull, BullMQ, Bee-Queue and RQ keep all their keys under one prefix, and use keys there that they do not declare. */
const QUEUE_LIBRARY = /^(?:[^*]*?:)??(?:bull|bq|rq):/;
/** Celery keeps a list for each priority of a queue, named with two control characters and a digit. */
const CELERY_PRIORITY = /\p{Cc}{2}\d$/u;
const CELERY_OWN = /^unacked(_index|_mutex)?$|^celeryev\.|\.pidbox/;
/** A group with more of the keys than this would leave little to split. */
const MAX_SHARE = 0.5;
const MIN_SAMPLE = 100;

const plainStart = (pattern: string) => /^[^*?[\\]*/.exec(pattern)![0];
const isFixed = (shape: string) => !shape.includes('*');
const firstSegment = (shape: string) => shape.split(':', 1)[0]!;

/** The whole segments without ids that all the shapes begin with, each with its colon. */
function commonPrefix(shapes: readonly string[]): string {
  let prefix = plainStart(shapes[0]!);
  while (!shapes.every((shape) => shape.startsWith(prefix))) prefix = prefix.slice(0, -1);
  return prefix.slice(0, prefix.lastIndexOf(':') + 1);
}

/** A worker that stops moves its messages from `unacked` back to any of its queues, which a trial may never see. */
function celeryPatterns(shapes: readonly string[]): string[] {
  const queues = shapes.filter((shape) => !CELERY_OWN.test(shape)).map((shape) => shape.replace(CELERY_PRIORITY, ''));
  return [
    'unacked*',
    'celeryev.*',
    '*.pidbox*',
    ...['celery', ...queues.filter(isFixed)].flatMap((queue) => [queue, `${queue}???`]),
  ];
}

/** The patterns of a group that would hold one command's keys, unless no sensible group can. */
function patternsFor(
  { command, keys }: TrialCommand,
  isSmallEnough: (patterns: string[]) => boolean,
): string[] | undefined {
  if (keys.some((shape) => CELERY_PRIORITY.test(shape) || CELERY_OWN.test(shape))) return celeryPatterns(keys);
  const ofLibraries = keys.flatMap((shape) => QUEUE_LIBRARY.exec(shape)?.map((prefix) => `${prefix}*`) ?? []);
  const shapes = keys.filter((shape) => !QUEUE_LIBRARY.test(shape));
  if (shapes.length === 0) return ofLibraries;
  // Keys with ids are grouped only if the command also names a fixed key with the same first segment, such as a queue's
  // list.
  const families = new Set(shapes.filter(isFixed).map(firstSegment));
  if (!shapes.every((shape) => shape !== '' && families.has(firstSegment(shape)))) return undefined;

  const prefix = commonPrefix(shapes);
  // A script may build the names of further keys from those that it is given.
  const isScript = command === 'EVAL' || command === 'FCALL';
  const isNarrow = prefix.split(':').length > 2;
  const wantsPrefix = prefix !== '' && (isScript || !shapes.every(isFixed));
  if (wantsPrefix && ((isScript && isNarrow) || isSmallEnough([`${prefix}*`]))) return [...ofLibraries, `${prefix}*`];
  const patterns = shapes.map((shape) => shape.replace(ANY_KEY, '*'));
  return shapes.every(isFixed) || isSmallEnough(patterns) ? [...ofLibraries, ...patterns] : undefined;
}

/** Whether `wide` ends in its only wildcard, and so matches whatever begins as it does. */
const includes = (wide: string, narrow: string) =>
  wide === `${plainStart(wide)}*` && plainStart(narrow).startsWith(plainStart(wide));

const overlap = (a: string, b: string) => a === b || includes(a, b) || includes(b, a);

function freeName(patterns: readonly string[], taken: ReadonlyMap<string, unknown>): string {
  const words = (commonPrefix(patterns) || firstSegment(patterns.find(plainStart) ?? '')).match(/[\p{L}\p{N}]+/gu);
  const stem = words?.join('-').slice(0, 50) ?? 'group';
  let name = stem;
  for (let count = 2; taken.has(name); count++) name = `${stem}-${count}`;
  return name;
}

/** Adds patterns as one group, together with every group that they touch, unless that would pass a limit. */
function addGroup(groups: Map<string, string[]>, patterns: string[], touched: readonly string[]): void {
  const joined = [...groups].filter(
    ([name, members]) => touched.includes(name) || members.some((a) => patterns.some((b) => overlap(a, b))),
  );
  const all = distinct([...patterns, ...joined.flatMap(([, members]) => members)]);
  const needed = all.filter((pattern) => !all.some((other) => other !== pattern && includes(other, pattern)));
  const others = [...groups].filter(([name]) => !joined.some(([joining]) => joining === name));
  const count = needed.length + others.flatMap(([, members]) => members).length;
  if (others.length >= GROUP_LIMITS.groups || count > GROUP_LIMITS.patterns) return;
  for (const [name] of joined) groups.delete(name);
  groups.set(joined[0]?.[0] ?? freeName(needed, groups), needed);
}

/** Each group's share of a sample of the keys. */
export function sharesOfGroups(groups: KeyGroups, sample: readonly Key[]): Record<string, number> {
  const { names, indexOf } = compileGroups(groups);
  const found = sample.map(indexOf);
  const shareOf = (index: number) => found.filter((each) => each === index).length / Math.max(1, sample.length);
  return Object.fromEntries(names.map((name, index) => [name, shareOf(index)]));
}

function propose(commands: readonly TrialCommand[], present: KeyGroups, sample: readonly Key[]): KeyGroups {
  const isSmallEnough = (patterns: string[]) =>
    sample.length < MIN_SAMPLE || sharesOfGroups({ all: patterns }, sample).all! <= MAX_SHARE;
  const groups = new Map(Object.entries(present));
  const coverageOf = coverageUnder(present);
  for (const command of commands) {
    const { isCovered, groups: touched } = coverageOf(command);
    const patterns = isCovered ? undefined : patternsFor(command, isSmallEnough);
    if (patterns) addGroup(groups, patterns, touched);
  }
  try {
    return resolveGroups(Object.fromEntries(groups)) ?? {};
  } catch {
    return present;
  }
}

/**
 * Says which commands would fail after a split, and proposes groups for them. The proposal holds the present groups
 * too, so it can take their place as it is. `sample` is some of the stored keys, by which a group's size is judged.
 */
export function judgeTrial(
  commands: readonly TrialCommand[],
  present: KeyGroups = {},
  sample: readonly Key[] = [],
): { commands: JudgedCommand[]; suggestedGroups: KeyGroups } {
  // A new group can separate keys that shared a hash tag, so a second round covers those commands too.
  const suggestedGroups = propose(commands, propose(commands, present, sample), sample);
  const [now, then] = [coverageUnder(present), coverageUnder(suggestedGroups)];
  const judge = (command: TrialCommand): JudgedCommand => {
    const [before, after] = [now(command), then(command)];
    if (before.isCovered) return { ...command, status: 'covered', group: before.groups[0] };
    return after.isCovered
      ? { ...command, status: 'needs-group', group: after.groups[0] }
      : { ...command, status: 'unfixable' };
  };
  return { commands: commands.map(judge), suggestedGroups };
}
