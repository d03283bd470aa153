import { PlacementError } from '../errors.ts';

const MAX_SAMPLE_KEYS = 2_000_000;

/**
 * The distinct keys of a sample. Text holds one key a line; blank lines, space around a key and the numbering, quotes
 * and escapes that `redis-cli` prints are dropped. A list is taken as it is.
 */
export function readKeySample(sample: string | readonly string[]): string[] {
  if (typeof sample === 'string' && sample.includes('\0')) {
    throw new PlacementError('invalid-argument', 'The sample of keys is not UTF-8 text. Save it so, one key a line.');
  }
  const keys = new Set<string>();
  for (const key of typeof sample === 'string' ? linesOf(sample) : sample) {
    if (keys.add(key).size > MAX_SAMPLE_KEYS) {
      throw new PlacementError('limit-exceeded', `A sample holds at most ${MAX_SAMPLE_KEYS} keys. Give a part of it.`);
    }
  }
  if (keys.size === 0) throw new PlacementError('invalid-argument', 'The sample holds no keys. Give one key a line.');
  return [...keys];
}

function* linesOf(text: string): Generator<string> {
  for (const [line] of text.matchAll(/[^\r\n]+/g)) {
    const key = line.trim().replace(/^(?:\d+\) +)?"(.*)"$/, (_, quoted: string) => unescaped(quoted));
    if (key !== '') yield key;
  }
}

const CONTROLS: Record<string, string> = { n: '\n', r: '\r', t: '\t', a: '\x07', b: '\b' };

/** Undoes `redis-cli`'s escapes. Bytes that are not UTF-8 stay as they are written, so such keys stay distinct. */
function unescaped(quoted: string): string {
  return quoted.replace(/(?:\\x[\da-f]{2})+|\\([\\"nrtab])/g, (escape, letter?: string) => {
    if (letter) return CONTROLS[letter] ?? letter;
    try {
      return decodeURIComponent(escape.replaceAll('\\x', '%'));
    } catch {
      return escape;
    }
  });
}
