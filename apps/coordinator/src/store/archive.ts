// An archive is a header line and then one line of JSON for each backup record, gzipped and in base64.
import { buffer } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { createGunzip, createGzip } from 'node:zlib';
import { SlotwiseError } from '@slotwise/protocol';
import Sqlite from 'better-sqlite3';
import { type BackupRecords, backupRecordSchema } from '../model/backup-records.ts';
import type { Cluster } from '../model/records.ts';
import { Database } from './database.ts';
import { exportRecords } from './export.ts';
import { sqliteDriver } from './sqlite.ts';
import { upgradeCluster } from './upgrade.ts';

/** Format 3 differs only in that release 0.2.0 refuses it, which would misplace the keys of a cluster with `spread`. */
const FORMAT = 3;
const READABLE_FORMATS = [2, FORMAT];
const LARGEST_ARCHIVE_BYTES = 2 ** 30;
const CHUNK_BYTES = 256 * 1024;
const SQLITE_HEADER = 'SQLite format 3\0';

export async function encodeArchive(records: BackupRecords): Promise<string> {
  async function* lines() {
    yield `${JSON.stringify({ format: FORMAT })}\n`;
    for await (const batch of records) yield batch.map((record) => `${JSON.stringify(record)}\n`).join('');
  }
  const gzipped = await pipeline(lines, createGzip({ chunkSize: CHUNK_BYTES }), buffer);
  return gzipped.toString('base64');
}

/** Gives an archive's records in their present shape, whichever release made it. */
export async function* decodeArchive(encoded: string): BackupRecords {
  for await (const batch of readRecords(encoded)) {
    yield batch.map((record) =>
      record.kind === 'cluster'
        ? { ...record, doc: JSON.stringify(upgradeCluster(JSON.parse(record.doc) as Cluster)) }
        : record,
    );
  }
}

async function* readRecords(encoded: string): BackupRecords {
  const gunzip = createGunzip({ chunkSize: CHUNK_BYTES }).end(Buffer.from(encoded, 'base64'));
  let held: Buffer[] = [];
  let size = 0;
  let isSqlite: boolean | undefined;
  let hasHeader = false;
  for await (const chunk of gunzip as AsyncIterable<Buffer>) {
    if ((size += chunk.length) > LARGEST_ARCHIVE_BYTES) {
      throw new SlotwiseError('limit-exceeded', 'A backup may hold at most 1 GiB once unpacked.');
    }
    isSqlite ??= chunk.toString('latin1', 0, SQLITE_HEADER.length) === SQLITE_HEADER;
    const end = isSqlite ? -1 : chunk.lastIndexOf('\n');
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
  if (isSqlite) yield* readSqliteFile(rest);
  else if (!hasHeader || rest.length > 0) throw new Error('The archive does not end with a whole line.');
}

/** A backup of release 0.1.0 is a copy of its SQLite file. */
async function* readSqliteFile(image: Buffer): BackupRecords {
  // These two bytes of the header ask for a write-ahead log, which a database in memory cannot have.
  const sqlite = new Sqlite(image.fill(1, 18, 20));
  try {
    // SQLite's own errors are left unexplained, since the advice for a damaged data folder does not fit a backup.
    yield* exportRecords(await Database.open({ ...sqliteDriver(sqlite, 'The backup'), explain: (error) => error }));
  } finally {
    sqlite.close();
  }
}

function assertKnownFormat(header: string): void {
  const { format } = JSON.parse(header) as { format?: number };
  if (typeof format !== 'number') throw new Error('The archive has no header.');
  if (READABLE_FORMATS.includes(format)) return;
  throw new SlotwiseError(
    'invalid-request',
    `The backup has format ${format}, and this Slotwise knows only ${READABLE_FORMATS.join(' and ')}. Run a newer one.`,
  );
}
