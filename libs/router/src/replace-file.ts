import { randomUUID } from 'node:crypto';
import { rename, rm, writeFile } from 'node:fs/promises';
import { messageOf } from '@slotwise/protocol/wire';
import { ignore } from './errors.ts';

/** Replaces a file whole or not at all, readable by its owner alone. */
export async function replaceFile(file: string, text: string): Promise<void> {
  const draft = `${file}.${randomUUID()}`;
  try {
    await writeFile(draft, text, { mode: 0o600, flag: 'wx', flush: true });
    await rename(draft, file);
  } catch (cause) {
    await rm(draft, { force: true }).catch(ignore);
    throw new Error(`Cannot write ${file}: ${messageOf(cause).replaceAll(draft, file)}.`, { cause });
  }
}
