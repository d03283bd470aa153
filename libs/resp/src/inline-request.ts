import { ProtocolError } from './frame-scanner.ts';

const SPACE = /[ \t\r\n\v\f]*/y;
/** A word is unquoted text and then an optional quoted part, which must end the word. */
const WORD = /([^ \t\r\n"']*)(?:"((?:\\.|[^"\\])*)"|'((?:\\'|\\(?!')|[^'\\])*)')?(?=[ \t\r\n]|$)/sy;
const ESCAPES: Record<string, string> = { n: '\n', r: '\r', t: '\t', b: '\b', a: '\x07' };

const unescape = (text: string) =>
  text.replace(/\\(?:x([\da-fA-F]{2})|(.))/gs, (_, hex: string | undefined, letter: string) =>
    hex ? String.fromCharCode(parseInt(hex, 16)) : (ESCAPES[letter] ?? letter),
  );

/** Splits an inline command into words, with Redis's quoting rules. The line and the words are latin1 strings. */
export function splitInlineRequest(line: string): string[] {
  const words: string[] = [];
  for (let at = 0; ; at = WORD.lastIndex) {
    SPACE.lastIndex = at;
    SPACE.test(line);
    if (SPACE.lastIndex === line.length) return words;
    WORD.lastIndex = SPACE.lastIndex;
    const [, bare, doubleQuoted = '', singleQuoted = ''] = WORD.exec(line) ?? [];
    if (bare === undefined) throw new ProtocolError('unbalanced quotes in request');
    words.push(bare + unescape(doubleQuoted) + singleQuoted.replaceAll("\\'", "'"));
  }
}
