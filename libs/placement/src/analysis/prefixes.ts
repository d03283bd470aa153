import { isJobKey } from '../trial/job-systems.ts';

/** A glob for many keys that begin alike, and how much they weigh together. */
export interface Prefix {
  pattern: string;
  amount: number;
}

type Weighed = readonly [key: string, amount: number];

const MOST_PREFIXES = 12;
const MOST_WORDS = 4;
/** A prefix that goes on in more ways than this is followed by ids. */
const MOST_BRANCHES = 32;

/** Punctuation and spaces of ASCII. A brace would begin a hash tag. */
const MARKS = '[ -/:-@[-`|~]';
const WORD = `\\p{L}{1,24}(?!\\p{L})${MARKS}{0,3}`;
/** Only the first word may follow a version number, as in Django's `:1:`. Later numbers are ids or dates. */
const FIRST_PART = new RegExp(
  `${MARKS}{0,3}(?:\\d{1,3}${MARKS}{1,3})?${WORD}|${MARKS}{1,3}(?:\\d{1,3}${MARKS})?`,
  'uy',
);
const NEXT_PART = new RegExp(WORD, 'uy');

const amountOf = (keys: readonly Weighed[]) => keys.reduce((sum, [, amount]) => sum + amount, 0);

const globOf = (prefix: string) => `${prefix.replace(/[*?[\]\\]/g, '\\$&').replace(/^ /, '[ ]')}*`;

/** A job system uses its keys together, except that Celery reads and writes each result by itself. */
const staysAtHome = ([key]: Weighed) => isJobKey(key) && !key.startsWith('celery-task-meta-');

function split(keys: readonly Weighed[], prefix: string, words: number, leastKeys: number): Prefix[] {
  const part = prefix === '' ? FIRST_PART : NEXT_PART;
  const byPart = new Map<string, Weighed[]>();
  for (const key of words < MOST_WORDS ? keys : []) {
    part.lastIndex = prefix.length;
    const [next] = part.exec(key[0]) ?? [];
    if (next) (byPart.get(next) ?? byPart.set(next, []).get(next)!).push(key);
  }
  const branches = [...byPart].filter(([, members]) => members.length >= leastKeys);
  const keysInBranches = branches.reduce((sum, [, { length }]) => sum + length, 0);
  // Where most keys go on in ways of their own, what follows the prefix is an id.
  const isIds = branches.length > MOST_BRANCHES || keys.length - keysInBranches > Math.max(leastKeys, keys.length / 2);
  if ((isIds || branches.length === 0) && !keys.some(staysAtHome))
    return [{ pattern: globOf(prefix), amount: amountOf(keys) }];
  if (isIds) return [];
  return branches.flatMap(([next, members]) => split(members, prefix + next, words + 1, leastKeys));
}

/**
 * The heaviest prefixes among these keys, each as long as its keys agree, and shared by at least `leastKeys` of them.
 * Keys with a hash tag are left out, since a pattern would not part them. Keys with nothing in common give `*`.
 * No prefix is given that has a key of a known job system.
 */
export function prefixesOf(keys: readonly Weighed[], leastKeys = 16): Prefix[] {
  const untagged = keys.filter(([key]) => !/\{.+\}/s.test(key));
  if (untagged.length < leastKeys) return [];
  return split(untagged, '', 0, leastKeys)
    .sort((a, b) => b.amount - a.amount)
    .slice(0, MOST_PREFIXES);
}
