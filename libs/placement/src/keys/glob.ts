import { PlacementError, quote } from '../errors.ts';
import { encodeKey } from './key-bytes.ts';

/** One step of a pattern: any run of bytes, or one byte out of a set. A set has a 1 for each byte that it takes. */
export type GlobStep = 'star' | Uint8Array;

const [STAR, ANY, OPEN, CLOSE, NOT, DASH, ESCAPE] = /* @__PURE__ */ encodeKey('*?[]^-\\');

/** Reads a pattern as Redis's KEYS does, byte by byte. It refuses the unfinished forms that Redis guesses at. */
export function parseGlob(pattern: string): GlobStep[] {
  const refuse = (why: string) => new PlacementError('invalid-key-mapping', `The pattern ${quote(pattern)} ${why}.`);
  const bytes = encodeKey(pattern);
  const steps: GlobStep[] = [];
  let at = 0;

  function readBrackets(): Uint8Array {
    const set = new Uint8Array(256);
    const isNegated = bytes[at] === NOT;
    if (isNegated) at++;
    while (bytes[at] !== CLOSE) {
      const isEscaped = bytes[at] === ESCAPE;
      if (isEscaped) at++;
      const isRange = !isEscaped && bytes[at + 1] === DASH;
      const [from, to] = [bytes[at], bytes[isRange ? at + 2 : at]];
      if (from === undefined || to === undefined) throw refuse('has a [ with no ]. Write \\[ for the character itself');
      if (Math.max(from, to) > 0x7f) throw refuse('has a character outside ASCII in [ ], which stands for one byte');
      set.fill(1, Math.min(from, to), Math.max(from, to) + 1);
      at += isRange ? 3 : 1;
    }
    at++;
    return isNegated ? set.map((taken) => 1 - taken) : set;
  }

  while (at < bytes.length) {
    const byte = bytes[at++]!;
    if (byte === STAR) {
      if (steps.at(-1) !== 'star') steps.push('star');
    } else if (byte === ANY) steps.push(new Uint8Array(256).fill(1));
    else if (byte === OPEN) steps.push(readBrackets());
    else {
      const literal = byte === ESCAPE ? bytes[at++] : byte;
      if (literal === undefined) throw refuse('ends in a \\. Write \\\\ for the character itself');
      steps.push(new Uint8Array(256).fill(1, literal, literal + 1));
    }
  }
  return steps;
}
