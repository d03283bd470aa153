import { PlacementError, quote } from '../errors.ts';
import { parseGlob } from './glob.ts';
import { createGroupFilter, type GroupFilter } from './group-filter.ts';
import { createGroupMatcher, type GroupMatcher, NO_GROUP, NO_MATCH } from './group-matcher.ts';
import { borrowBytes, encodeKey, type Key } from './key-bytes.ts';
import { compareText } from './lexical.ts';

/** Each group's Redis globs, by its name. Keys that match share the slot that the name itself would have as a key. */
export type KeyGroups = Record<string, string[]>;
export type KeyGroupsInput = Readonly<Record<string, readonly string[]>>;

export const GROUP_LIMITS = { groups: 100, patterns: 256, patternBytes: 200 };

const GROUP_NAME = /^[\p{L}\p{N}][\p{L}\p{M}\p{N}._:-]{0,63}$/u;

const refuse = (message: string) => new PlacementError('invalid-key-mapping', message);

export function checkLimit(count: number, limit: number, what: string): void {
  if (count > limit)
    throw new PlacementError('limit-exceeded', `The limit is ${limit} ${what}, and there are ${count}.`);
}

/** Checks groups, and gives them in a canonical form, or undefined if there are none. */
export function resolveGroups(input: KeyGroupsInput = {}): KeyGroups | undefined {
  const given = Object.entries(input);
  if (given.length === 0) return undefined;
  checkLimit(given.length, GROUP_LIMITS.groups, 'key groups');
  checkLimit(Object.values(input).flat().length, GROUP_LIMITS.patterns, 'patterns in all key groups');
  const groups = new Map<string, string[]>();
  for (const [text, texts] of given) {
    const name = text.trim().normalize();
    if (!GROUP_NAME.test(name)) {
      throw refuse(
        `${quote(name)} cannot name a group. Use 1 to 64 letters, digits and . _ : -, starting with a letter or digit.`,
      );
    }
    if (groups.has(name)) throw refuse(`The group ${name} is given twice.`);
    const patterns = [...new Set(texts.map((pattern) => pattern.trim()))].sort(compareText);
    if (!patterns[0]) throw refuse(`The group ${name} needs patterns such as "bull:*", and none may be empty.`);
    for (const pattern of patterns) {
      checkLimit(encodeKey(pattern).length, GROUP_LIMITS.patternBytes, `bytes in a pattern of the group ${name}`);
    }
    groups.set(name, patterns);
  }
  const resolved = Object.fromEntries([...groups].sort(([a], [b]) => compareText(a, b)));
  compileGroups(resolved);
  return resolved;
}

interface CompiledGroups extends GroupFilter {
  /** The groups' names. If several groups match a key, the first wins. */
  names: string[];
  matcher: GroupMatcher;
  /** The index in `names` of a key's group, or -1. */
  indexOf: (key: Key) => number;
  indexOfBytes: (bytes: Uint8Array, start: number, end: number) => number;
}

/** Every map of a migration repeats the same groups, so the last ones are kept. */
let latest: { text: string; compiled: CompiledGroups } | undefined;

export function compileGroups(groups: KeyGroupsInput): CompiledGroups {
  const text = JSON.stringify(groups);
  if (latest?.text === text) return latest.compiled;
  const names = Object.keys(groups).sort(compareText);
  const patterns = names.map((name) => groups[name]!.map(parseGlob));
  const matcher = createGroupMatcher(patterns);
  const { next, columnOf, start: first, groupAt } = matcher;

  function indexOfBytes(bytes: Uint8Array, start: number, end: number): number {
    let state = first;
    for (let i = start; i < end; i++) {
      state = next[state + columnOf[bytes[i]!]!]!;
      if (state === NO_MATCH) return NO_GROUP;
    }
    return groupAt(state);
  }

  function indexOf(key: Key): number {
    if (typeof key !== 'string') return indexOfBytes(key, 0, key.length);
    let state = first;
    for (let i = 0; i < key.length; i++) {
      const code = key.charCodeAt(i);
      if (code > 0x7f) return indexOf(borrowBytes(key));
      state = next[state + columnOf[code]!]!;
      if (state === NO_MATCH) return NO_GROUP;
    }
    return groupAt(state);
  }

  latest = { text, compiled: { names, matcher, indexOf, indexOfBytes, ...createGroupFilter(patterns.flat()) } };
  return latest.compiled;
}

/** The name of the group that a key belongs to, if any. */
export function groupOf(groups: KeyGroupsInput | undefined, key: Key): string | undefined {
  if (!groups) return undefined;
  const { names, indexOf } = compileGroups(groups);
  return names[indexOf(key)];
}
