import { existsSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { buffer } from 'node:stream/consumers';
import { messageOf } from '@slotwise/protocol';
import { badInput } from './exit.ts';

/** Reads a UTF-8 file, or standard input for `-`. */
export async function readText(file: string): Promise<string> {
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(
      await (file === '-' ? buffer(process.stdin) : readFile(file)),
    );
  } catch (error) {
    throw badInput(`Cannot read ${file}: ${error instanceof TypeError ? 'save it as UTF-8' : messageOf(error)}.`);
  }
}

export async function readJson(file: string): Promise<unknown> {
  const text = await readText(file);
  try {
    return JSON.parse(text);
  } catch {
    // JSON.parse's own message quotes the text, which may hold a password.
    throw badInput(`${file} is not JSON, or is cut short.`);
  }
}

/** Refuses to overwrite a file, which may hold passwords that an export lacks, or be the only other backup. */
export function assertMayWrite(file: string, { force }: { force?: boolean }): void {
  if (!force && existsSync(file)) throw badInput(`${file} exists. Give --force to replace it.`);
}
