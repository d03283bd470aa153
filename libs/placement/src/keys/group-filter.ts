import type { GlobStep } from './glob.ts';

/**
 * Tells from a few bytes at the ends of a key that no pattern can match it, which spares most keys the automaton.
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
  /** Marks, for each text, its outermost byte together with its last two within that length. */
  marks: Uint8Array;
}

const markOf = (outer: number, inner: number, innermost: number) => (outer * 961 + inner * 131 + innermost) & 0xfff;

function plainStart(steps: readonly GlobStep[]): number[] {
  const text: number[] = [];
  for (const step of steps) {
    const byte = step === 'star' ? -1 : step.indexOf(1);
    if (byte < 0 || byte > 0x7f || (step as Uint8Array).includes(1, byte + 1)) break;
    text.push(byte);
  }
  return text;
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

export function createGroupFilter(patterns: readonly GlobStep[][]): GroupFilter {
  const prefixes = patterns.map(plainStart);
  const suffixes = patterns
    .filter((_, i) => prefixes[i]!.length === 0)
    .map((steps) => plainStart([...steps].reverse()));
  if (suffixes.some((text) => text.length === 0)) return { mayMatchText: () => true, mayMatchBytes: () => true };
  const front = edgeOf(prefixes.filter((text) => text.length > 0));
  const back = suffixes.length > 0 ? edgeOf(suffixes) : undefined;

  return {
    mayMatchText: (key) =>
      key.length > 0 && (fitsText(front, key, 0, 1) || (back !== undefined && fitsText(back, key, key.length - 1, -1))),
    mayMatchBytes: (bytes, start, end) =>
      end > start &&
      (fitsBytes(front, bytes, start, 1, end - start) ||
        (back !== undefined && fitsBytes(back, bytes, end - 1, -1, end - start))),
  };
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
