import { PlacementError } from '../errors.ts';
import type { GlobStep } from './glob.ts';

export const NO_GROUP = -1;
/** The state in which no pattern can match any more. */
export const NO_MATCH = 0;
export const COLON = 0x3a;

const MAX_STATES = 20_000;
const MAX_BUILD_STEPS = 10_000_000;

/**
 * All the patterns of all the groups as one deterministic automaton. A key costs one look-up a byte whatever the
 * patterns are, and nothing is ever tried twice.
 */
export interface GroupMatcher {
  /** Bytes that no pattern tells apart share a column. A colon always has its own. */
  columnOf: Uint8Array;
  columns: number;
  /** A state is the offset of its row here: the state after a byte is `next[state + columnOf[byte]]`. */
  next: Int32Array;
  start: number;
  /** The index of the group of a key that ends in this state, or NO_GROUP. */
  groupAt: (state: number) => number;
}

/** A place in a pattern. At its end there is no step. */
interface Position {
  group: number;
  step?: GlobStep;
}

/** `groups` holds each group's patterns. Where several groups match, the first wins. */
export function createGroupMatcher(groups: readonly GlobStep[][][]): GroupMatcher {
  const positions: Position[] = [];
  const starts = groups.flatMap((patterns, group) =>
    patterns.map((pattern) => {
      const start = positions.length;
      positions.push(...pattern.map((step) => ({ group, step })), { group });
      return start;
    }),
  );
  const { columnOf, examples } = columnsOf(positions);
  const columns = examples.length;

  // Each state stands for the positions that the bytes so far can have reached.
  const states: number[][] = [[]];
  const offsets = new Map([['', NO_MATCH]]);
  function stateOf(reached: number[]): number {
    const members = livePositions(positions, reached);
    const id = members.join();
    if (!offsets.has(id)) offsets.set(id, (states.push(members) - 1) * columns);
    return offsets.get(id)!;
  }

  const start = stateOf(starts);
  const next: number[] = [];
  let work = 0;
  for (const members of states) {
    work += members.length * columns;
    if (states.length > MAX_STATES || work > MAX_BUILD_STEPS) {
      throw new PlacementError(
        'limit-exceeded',
        'These patterns are too intricate to match quickly. Begin each with plain text, and use fewer * and ?.',
      );
    }
    for (const byte of examples) {
      const reached: number[] = [];
      for (const at of members) {
        const { step } = positions[at]!;
        if (step === 'star') reached.push(at);
        else if (step?.[byte]) reached.push(at + 1);
      }
      next.push(reached.length === 0 ? NO_MATCH : stateOf(reached));
    }
  }
  const winners = Int16Array.from(
    states,
    (members) => members.map((at) => positions[at]!).find(({ step }) => !step)?.group ?? NO_GROUP,
  );
  return { columnOf, columns, next: Int32Array.from(next), start, groupAt: (state) => winners[state / columns]! };
}

/**
 * Adds what follows each star, since a star may match nothing, and drops the positions that can no longer decide the
 * result. That keeps the states few. Positions come and go in ascending order.
 */
function livePositions(positions: readonly Position[], reached: readonly number[]): number[] {
  const members: number[] = [];
  for (const at of reached) {
    if (at <= (members.at(-1) ?? -1)) continue;
    const { step, group } = positions[at]!;
    if (step !== 'star') members.push(at);
    else if (positions[at + 1]!.step) members.push(at, at + 1);
    // A pattern that has reached its last star matches whatever follows, so only an earlier group can still win.
    else return [...members.filter((other) => positions[other]!.group < group), at, at + 1];
  }
  return members;
}

/** Sorts the 256 bytes into columns, and gives one byte of each as its example. */
function columnsOf(positions: readonly Position[]): { columnOf: Uint8Array; examples: number[] } {
  const sets = positions.flatMap(({ step }) => (step instanceof Uint8Array ? [step] : []));
  const columns = new Map<string, number>();
  const examples: number[] = [];
  const columnOf = Uint8Array.from({ length: 256 }, (_, byte) => {
    let signature = byte === COLON ? ':' : '';
    for (let i = 0; i < sets.length; i++) if (sets[i]![byte]) signature += `${i},`;
    if (!columns.has(signature)) columns.set(signature, examples.push(byte) - 1);
    return columns.get(signature)!;
  });
  return { columnOf, examples };
}
