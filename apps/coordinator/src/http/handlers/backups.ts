import { Readable } from 'node:stream';
import { setImmediate } from 'node:timers/promises';
import type { Backup } from '@slotwise/protocol';
import type { Backups } from '../../services/backup/backups.ts';
import type { Handlers } from '../handler.ts';

const CHUNK_CHARACTERS = 1024 * 1024;

/**
 * A backup's JSON in pieces, since writing a large one at once would hold up other requests. Base64 needs no escapes.
 */
async function* jsonChunks({ database, ...rest }: Backup): AsyncGenerator<string> {
  yield `${JSON.stringify(rest).slice(0, -1)},"database":"`;
  for (let from = 0; from < database.length; from += CHUNK_CHARACTERS) {
    yield await setImmediate(database.slice(from, from + CHUNK_CHARACTERS));
  }
  yield '"}';
}

export const backupHandlers = (backups: Backups) =>
  ({
    getBackup: async () => Readable.from(jsonChunks(await backups.make())),
    restoreBackup: ({ body }) => backups.restore(body),
  }) satisfies Partial<Handlers>;
