import type { GlobStep } from './glob.ts';

/**
 * Tells from a few bytes of a key that no pattern can match it, which spares most keys the automaton.
 * It looks only at plain ASCII text, where a string's characters and its bytes are the same.
 */
export interface GroupFilter {
  mayMatchText: (key: string) => boolean;
  mayMatchBytes: (bytes: Uint8Array, start: number, end: number) => boolean;
}

/** The plain text at one end of some patterns, read from that end inwards. */
interface Edge {
  /** For each outermost byte, the length of the shortest text that has it. 0 where none has. */
  lengths: Uint8Array;
  /** A hash set with one entry for each text: its outermost byte, and the last two bytes within that length. */
  marks: Uint8Array;
}

const markOf = (outer: number, inner: number, innermost: number) => (outer * 961 + inner * 131 + innermost) & 0xfff;

/** Whether a step takes one ASCII byte and no other. */
const isPlain = (step: GlobStep): boolean =>
  step !== 'star' && step.indexOf(1) === step.lastIndexOf(1) && step.subarray(0, 0x80).includes(1);

function plainStart(steps: readonly GlobStep[]): number[] {
  const end = steps.findIndex((step) => !isPlain(step));
  return steps.slice(0, end < 0 ? undefined : end).map((step) => (step as Uint8Array).indexOf(1));
}

function edgeOf(texts: readonly number[][]): Edge {
  const lengths = new Uint8Array(256);
  const marks = new Uint8Array(0x1000);
  for (const text of texts) lengths[text[0]!] = Math.min(lengths[text[0]!] || 255, text.length);
  for (const text of texts) {
    const last = lengths[text[0]!]! - 1;
    marks[markOf(text[0]!, text[last && last - 1]!, text[last]!)] = 1;
  }
  return { lengths, marks };
}

/** The longest plain text within each of the patterns that have none at either end. */
interface Middle {
  /**
   * A key is probed in three-byte pieces this far apart. If it holds one of the texts, some piece lies wholly inside
   * that text.
   */
  stride: number;
  /** Marks every three-byte piece of the texts. */
  marks: Uint8Array;
}

function middleOf(patterns: readonly GlobStep[][]): Middle {
  const longestText = (steps: GlobStep[]) =>
    steps
      .map((_, at) => (at > 0 && isPlain(steps[at - 1]!) ? [] : plainStart(steps.slice(at))))
      .reduce((a, b) => (b.length > a.length ? b : a));
  const texts = patterns.map(longestText);
  const marks = new Uint8Array(0x1000);
  for (const text of texts)
    for (let i = 2; i < text.length; i++) marks[markOf(text[i - 2]!, text[i - 1]!, text[i]!)] = 1;
  return { stride: Math.min(...texts.map(({ length }) => length)) - 2, marks };
}

export function createGroupFilter(patterns: readonly GlobStep[][]): GroupFilter {
  const withPrefix = patterns.filter((steps) => isPlain(steps[0]!));
  const withSuffix = patterns.filter((steps) => !isPlain(steps[0]!) && isPlain(steps.at(-1)!));
  const others = patterns.filter((steps) => !isPlain(steps[0]!) && !isPlain(steps.at(-1)!));
  const front = edgeOf(withPrefix.map(plainStart));
  const back = withSuffix.length > 0 ? edgeOf(withSuffix.map((steps) => plainStart([...steps].reverse()))) : undefined;
  const middle = others.length > 0 ? middleOf(others) : undefined;
  if (middle && middle.stride < 1) return { mayMatchText: () => true, mayMatchBytes: () => true };

  return {
    mayMatchText: (key) =>
      key.length > 0 &&
      (fitsText(front, key, 0, 1) ||
        (back !== undefined && fitsText(back, key, key.length - 1, -1)) ||
        (middle !== undefined && holdsText(middle, key))),
    mayMatchBytes: (bytes, start, end) =>
      end > start &&
      (fitsBytes(front, bytes, start, 1, end - start) ||
        (back !== undefined && fitsBytes(back, bytes, end - 1, -1, end - start)) ||
        (middle !== undefined && holdsBytes(middle, bytes, start, end))),
  };
}

function holdsText({ stride, marks }: Middle, key: string): boolean {
  for (let i = stride + 1; i < key.length; i += stride) {
    if (marks[markOf(key.charCodeAt(i - 2), key.charCodeAt(i - 1), key.charCodeAt(i))] === 1) return true;
  }
  return false;
}

function holdsBytes({ stride, marks }: Middle, bytes: Uint8Array, start: number, end: number): boolean {
  for (let i = start + stride + 1; i < end; i += stride) {
    if (marks[markOf(bytes[i - 2]!, bytes[i - 1]!, bytes[i]!)] === 1) return true;
  }
  return false;
}

function fitsText(edge: Edge, key: string, from: number, direction: number): boolean {
  const outer = key.charCodeAt(from) & 0xff;
  const last = edge.lengths[outer]! - 1;
  if (last < 0 || last >= key.length) return false;
  const at = from + direction * last;
  return edge.marks[markOf(outer, key.charCodeAt(last ? at - direction : at), key.charCodeAt(at))] === 1;
}

function fitsBytes(edge: Edge, bytes: Uint8Array, from: number, direction: number, length: number): boolean {
  const outer = bytes[from]!;
  const last = edge.lengths[outer]! - 1;
  if (last < 0 || last >= length) return false;
  const at = from + direction * last;
  return edge.marks[markOf(outer, bytes[last ? at - direction : at]!, bytes[at]!)] === 1;
}
