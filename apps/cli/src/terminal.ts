import { createInterface } from 'node:readline';
import { SlotwiseError } from '@slotwise/protocol';

// Control characters drive a terminal, and format characters can reorder or hide what it shows.
const UNSAFE = /[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu;

const escaped = (character: string) =>
  character
    .split('')
    .map((unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`)
    .join('');

/** Escapes control characters, so that a key or a name cannot drive the terminal. */
export const escapeControls = (text: string): string => text.replace(UNSAFE, escaped);

/** Writes JSON with its control characters escaped. */
export const safeJson = (value: unknown, indent?: number): string =>
  JSON.stringify(value, null, indent).replace(UNSAFE, (character) => (character === '\n' ? '\n' : escaped(character)));

/** Lines of output. Absent ones are left out. */
export type Lines = readonly (string | false | undefined)[];

const joined = (lines: Lines) =>
  lines.map((line) => (typeof line === 'string' ? `${escapeControls(line)}\n` : '')).join('');

/** Results go to standard output, and all else to standard error. */
export class Terminal {
  constructor(readonly json: boolean) {}

  /** Prints the command's result: `value` with --json, otherwise its lines. */
  show<T>(value: T, lines: (value: T) => Lines): void {
    process.stdout.write(this.json ? `${safeJson(value, 2)}\n` : joined(lines(value)));
  }

  /** Prints what comes before the result, such as a preview. With --json it goes to standard error. */
  showPreview(lines: Lines): void {
    (this.json ? process.stderr : process.stdout).write(joined(lines));
  }

  note(...lines: Lines): void {
    process.stderr.write(joined(lines));
  }

  /** Asks a question, and returns undefined if nobody answers. */
  async askYesNo(question: string): Promise<boolean | undefined> {
    process.stderr.write(`${escapeControls(question)} [y/N] `);
    const answer = await readLine();
    if (!process.stdin.isTTY || answer === undefined) process.stderr.write('\n');
    return answer === undefined ? undefined : /^\s*y(es)?\s*$/i.test(answer);
  }

  /** Throws unless the answer is yes. */
  async confirm(question: string, { yes }: { yes?: boolean }): Promise<void> {
    if (yes) return;
    const answer = await this.askYesNo(question);
    if (answer) return;
    throw new SlotwiseError(
      'confirmation-needed',
      answer === undefined ? 'Stopped, since nobody answered. Give --yes to go on unasked.' : 'Stopped, as you asked.',
    );
  }
}

async function readLine(): Promise<string | undefined> {
  if (process.stdin.readableEnded) return undefined;
  const lines = createInterface({ input: process.stdin });
  try {
    for await (const line of lines) return line;
    return undefined;
  } finally {
    lines.close();
  }
}
