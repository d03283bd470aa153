import { parseGlob } from '../keys/glob.ts';
import { COLON, createGroupMatcher, type GroupMatcher, NO_GROUP } from '../keys/group-matcher.ts';
import { encodeKey } from '../keys/key-bytes.ts';
import type { KeyMapping } from '../keys/key-mapping.ts';
import { compareText } from '../keys/lexical.ts';
import { spreadPatterns, spreadsEveryKey } from '../keys/spread.ts';
import { HOST_TEXT, keysInUse, patternsForeignTo } from './job-systems.ts';
import { ANY_KEY, hasTag } from './key-shape.ts';
import type { TrialCommand } from './trial-record.ts';

const ALL_BYTES = /* @__PURE__ */ Array.from({ length: 256 }, (_, byte) => byte);
const BYTES_OF_WILDCARD = new Map([
  [ANY_KEY, ALL_BYTES],
  ['*', /* @__PURE__ */ ALL_BYTES.filter((byte) => byte !== COLON)],
  [HOST_TEXT, /* @__PURE__ */ ALL_BYTES.filter((byte) => /[a-z\d.-]/i.test(String.fromCharCode(byte)))],
]);

function remembering<Input, Result>(work: (input: Input) => Result): (input: Input) => Result {
  const known = new Map<Input, Result>();
  return (input) => known.get(input) ?? known.set(input, work(input)).get(input)!;
}

/** A proposal tests the same patterns many times, so the latest matchers are kept. */
const matchers = new Map<string, GroupMatcher>();
const MATCHERS_KEPT = 32;

function matcherOf(lists: readonly (readonly string[])[]): GroupMatcher {
  const text = JSON.stringify(lists);
  if (!matchers.has(text)) {
    if (matchers.size >= MATCHERS_KEPT) matchers.clear();
    matchers.set(text, createGroupMatcher(lists.map((list) => list.map(parseGlob))));
  }
  return matchers.get(text)!;
}

/** Gives a function that finds the index of each list that some key of a shape matches first, or else NO_GROUP. */
export function matchesOfShapes(lists: readonly (readonly string[])[]): (shape: string) => number[] {
  return remembering((shape) => {
    const foreign = patternsForeignTo(shape);
    const { next, columnOf, start, groupAt } = matcherOf(
      lists.map((list) => list.filter((each) => !foreign.includes(each))),
    );
    let states = new Set([start]);
    for (const part of shape.split(/(\*\*?|\?)/)) {
      const wildcard = BYTES_OF_WILDCARD.get(part);
      if (wildcard) {
        const columns = new Set(wildcard.map((byte) => columnOf[byte]!));
        for (const state of states) for (const column of columns) states.add(next[state + column]!);
      } else {
        const bytes = encodeKey(part);
        states = new Set(
          [...states].map((from) => bytes.reduce((state, byte) => next[state + columnOf[byte]!]!, from)),
        );
      }
    }
    return [...new Set([...states].map(groupAt))];
  });
}

export interface Coverage {
  /**
   * Why any such call is certain to run after a split: its keys are at home, in one group, or in one slot by the
   * mapping's rule, or its client splits it. Absent if a call may fail.
   */
  by?: 'home' | 'group' | 'slot' | 'split';
  group?: string;
  /** The groups that hold all the keys of one of its shapes. */
  groups: string[];
}

/** Where a key is, if it is in no group. No group can have such a name. */
const [AT_HOME, BY_RULE] = ['(home)', '(rule)'];

/**
 * Gives a test of whether a command runs after a split under this mapping. A group or a home can separate keys that the
 * rule alone keeps together, so such commands are tested too.
 */
export function coverageUnder(mapping: KeyMapping): (command: TrialCommand) => Coverage {
  const names = Object.keys(mapping.groups ?? {}).sort(compareText);
  const groupsOf = matchesOfShapes(names.map((name) => mapping.groups![name]!));
  const patternsIn = remembering((db: number) => matchesOfShapes([spreadPatterns(mapping, db)!]));
  // Shapes keep only braces, so under other marks any key may have a tag.
  const marks = mapping.type === 'twemproxy' ? mapping.hashTag : '{}';

  function ungroupedPlaces(db: number, shape: string): string[] {
    if (spreadsEveryKey(mapping, db) || (marks === '{}' && hasTag(shape))) return [BY_RULE];
    const places = patternsIn(db)(shape).map((index) => (index === NO_GROUP ? AT_HOME : BY_RULE));
    return shape === ANY_KEY || (marks && marks !== '{}') ? [...places, BY_RULE] : places;
  }

  return ({ db = 0, command, keys, sameSlot, split }) => {
    if (!spreadPatterns(mapping, db)?.length) return { by: 'home', groups: [] };
    const byShape = keysInUse(command, keys).map((shape) =>
      groupsOf(shape).flatMap((index) => names[index] ?? ungroupedPlaces(db, shape)),
    );
    const groups = names.filter((name) => byShape.some((places) => places.every((place) => place === name)));
    const [place, ...others] = new Set(byShape.flat());
    if (others.length > 0 || (place === BY_RULE && !sameSlot)) return { by: split && 'split', groups };
    if (place === AT_HOME) return { by: 'home', groups };
    return place === BY_RULE ? { by: 'slot', groups } : { by: 'group', group: place, groups };
  };
}
