import { deflateRawSync, inflateRawSync } from 'node:zlib';
import { SLOT_COUNT } from '@slotwise/placement';
import { LRUCache } from 'lru-cache';
import type { Database } from '../databases.ts';
import { invalidArgumentError } from '../errors.ts';
import { newProgress, type Progress } from './scan.ts';

// A cluster-wide SCAN cursor is "1", the node's cursor in 20 digits, then the packed progress as one decimal number. It
// holds the whole state, so any client can go on from it, and it is all digits, as callers expect of a cursor.
const CURSOR = /^1(\d{20})(\d{1,20000})$/;

const packed = new WeakMap<Progress, string>();
const unpacked = new LRUCache<string, Progress>({ max: 64 });

export function writeCursor(progress: Progress, cursor: string): string {
  let digits = packed.get(progress);
  if (digits === undefined) {
    const { marks, ...rest } = progress;
    const bytes = deflateRawSync(Buffer.concat([marks, Buffer.from(JSON.stringify(rest))]));
    packed.set(progress, (digits = String(BigInt(`0x1${bytes.toString('hex')}`))));
    unpacked.set(digits, progress);
  }
  return `1${cursor.padStart(20, '0')}${digits}`;
}

export function readCursor(text: string, database: Database): { progress: Progress; cursor: string } {
  if (text === '0') return { progress: newProgress(database), cursor: '0' };
  try {
    const [, cursor, digits] = CURSOR.exec(text) as unknown as [string, string, string];
    const progress = unpacked.get(digits) ?? unpack(digits);
    return { progress, cursor: String(BigInt(cursor)) };
  } catch {
    throw invalidArgumentError(
      'ERR invalid cursor. Pass back the string that scan() gave: it is too long to survive as a number.',
    );
  }
}

function unpack(digits: string): Progress {
  const bytes = inflateRawSync(Buffer.from(BigInt(digits).toString(16).slice(1), 'hex'), {
    maxOutputLength: 2 * SLOT_COUNT,
  });
  const { database, pass } = JSON.parse(bytes.toString('utf8', SLOT_COUNT)) as Omit<Progress, 'marks'>;
  const marks = new Uint8Array(bytes.subarray(0, SLOT_COUNT));
  if (!pass && !marks.includes(1)) throw new Error('Nothing is left to scan.');
  return { database, marks, pass };
}
