// An archive is a header line and then one line of JSON for each backup record, gzipped and in base64.
import { buffer } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { createGunzip, createGzip } from 'node:zlib';
import { SlotwiseError } from '@slotwise/protocol';
import { type BackupRecords, backupRecordSchema } from '../../model/backup-records.ts';

const FORMAT = 2;
const LARGEST_ARCHIVE_BYTES = 2 ** 30;
const CHUNK_BYTES = 256 * 1024;
const SQLITE_HEADER = 'SQLite format 3\0';

/** Reads the copy of an SQLite file that release 0.1.0 put in a backup. */
export type LegacyBackupReader = (image: Buffer) => BackupRecords;

export async function encodeArchive(records: BackupRecords): Promise<string> {
  async function* lines() {
    yield `${JSON.stringify({ format: FORMAT })}\n`;
    for await (const batch of records) yield batch.map((record) => `${JSON.stringify(record)}\n`).join('');
  }
  const gzipped = await pipeline(lines, createGzip({ chunkSize: CHUNK_BYTES }), buffer);
  return gzipped.toString('base64');
}

export async function* decodeArchive(encoded: string, readLegacy: LegacyBackupReader): BackupRecords {
  const gunzip = createGunzip({ chunkSize: CHUNK_BYTES }).end(Buffer.from(encoded, 'base64'));
  let held: Buffer[] = [];
  let size = 0;
  let isLegacy: boolean | undefined;
  let hasHeader = false;
  for await (const chunk of gunzip as AsyncIterable<Buffer>) {
    if ((size += chunk.length) > LARGEST_ARCHIVE_BYTES) {
      throw new SlotwiseError('limit-exceeded', 'A backup may hold at most 1 GiB once unpacked.');
    }
    isLegacy ??= chunk.toString('latin1', 0, SQLITE_HEADER.length) === SQLITE_HEADER;
    const end = isLegacy ? -1 : chunk.lastIndexOf('\n');
    if (end < 0) {
      held.push(chunk);
      continue;
    }
    const lines = String(Buffer.concat([...held, chunk.subarray(0, end)])).split('\n');
    held = [chunk.subarray(end + 1)];
    if (!hasHeader) assertKnownFormat(lines.shift()!);
    hasHeader = true;
    yield lines.map((line) => backupRecordSchema.parse(JSON.parse(line)));
  }
  const rest = Buffer.concat(held.splice(0));
  if (isLegacy) yield* readLegacy(rest);
  else if (!hasHeader || rest.length > 0) throw new Error('The archive does not end with a whole line.');
}

function assertKnownFormat(header: string): void {
  const { format } = JSON.parse(header) as { format?: number };
  if (format === FORMAT) return;
  if (typeof format !== 'number') throw new Error('The archive has no header.');
  throw new SlotwiseError(
    'invalid-request',
    `The backup has format ${format}, and this Slotwise knows only ${FORMAT}. Run a newer one.`,
  );
}
