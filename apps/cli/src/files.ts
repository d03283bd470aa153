import { randomUUID } from 'node:crypto';
import { readFile, rename, rm, writeFile } from 'node:fs/promises';
import { buffer } from 'node:stream/consumers';
import { messageOf } from '@slotwise/protocol';
import { badInput } from './exit.ts';

/** A UTF-8 file, or standard input for `-`. */
export async function readText(file: string): Promise<string> {
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(
      await (file === '-' ? buffer(process.stdin) : readFile(file)),
    );
  } catch (error) {
    throw badInput(`Cannot read ${file}: ${error instanceof TypeError ? 'save it as UTF-8' : messageOf(error)}.`);
  }
}

/** Replaces a file whole or not at all, readable by its owner alone. */
export async function replaceFile(file: string, text: string): Promise<void> {
  const draft = `${file}.${randomUUID()}`;
  try {
    await writeFile(draft, text, { mode: 0o600, flag: 'wx', flush: true });
    await rename(draft, file);
  } catch (cause) {
    await rm(draft, { force: true });
    throw new Error(`Cannot write ${file}: ${messageOf(cause).replaceAll(draft, file)}.`, { cause });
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
