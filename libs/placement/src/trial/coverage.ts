import { COLON, type GroupMatcher, NO_GROUP } from '../keys/group-matcher.ts';
import { compileGroups, type KeyGroups } from '../keys/groups.ts';
import { encodeKey } from '../keys/key-bytes.ts';
import type { TrialCommand } from './trial-record.ts';

/** Adds every state that more bytes can lead to. */
function addReachable(
  { next, columns, columnOf }: GroupMatcher,
  states: Set<number>,
  withColons: boolean,
): Set<number> {
  for (const state of states) {
    for (let column = 0; column < columns; column++) {
      if (withColons || column !== columnOf[COLON]) states.add(next[state + column]!);
    }
  }
  return states;
}

/** The index of every group that some key of this shape belongs to, and NO_GROUP if some key belongs to none. */
function groupsOfShape(matcher: GroupMatcher, shape: string): number[] {
  const { next, columnOf, start, groupAt } = matcher;
  let states = new Set([start]);
  for (const part of shape.split(/(\*+)/)) {
    if (part.startsWith('*')) states = addReachable(matcher, states, part.length > 1);
    else {
      const bytes = encodeKey(part);
      states = new Set([...states].map((from) => bytes.reduce((state, byte) => next[state + columnOf[byte]!]!, from)));
    }
  }
  return [...new Set([...states].map(groupAt))];
}

export interface Coverage {
  /** Whether the keys of any such call are certain to share a slot. */
  isCovered: boolean;
  /** The groups that its keys can belong to. */
  groups: string[];
}

/**
 * Gives a test of whether a command's keys share a slot under these groups. A group can separate keys that share a hash
 * tag, so such commands are tested too.
 */
export function coverageUnder(groups: KeyGroups = {}): (command: TrialCommand) => Coverage {
  const { names, matcher } = compileGroups(groups);
  const known = new Map<string, number[]>();
  const groupsOf = (shape: string) => known.get(shape) ?? known.set(shape, groupsOfShape(matcher, shape)).get(shape)!;
  return ({ keys, sameSlot }) => {
    const reached = new Set(keys.flatMap(groupsOf));
    return {
      isCovered: reached.size === 1 && (sameSlot || !reached.has(NO_GROUP)),
      groups: [...reached].flatMap((index) => names[index] ?? []),
    };
  };
}
