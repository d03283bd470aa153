import { existsSync, mkdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { SlotwiseError } from '@slotwise/protocol';
import { newSecret } from './secrets.ts';

export const DEFAULT_DATA_DIR = 'slotwise-data';

export const adminTokenFile = (dataDir: string): string => join(dataDir, 'admin-token');

/** `SLOTWISE_ADMIN_TOKEN`, or else the token kept in the data folder, which is made on first use. */
export function loadAdminToken(dataDir: string): { token: string; source: string } {
  const given = process.env.SLOTWISE_ADMIN_TOKEN?.trim();
  const file = adminTokenFile(dataDir);
  if (!given && !existsSync(file)) {
    mkdirSync(dataDir, { recursive: true, mode: 0o700 });
    writeFileSync(`${file}.new`, `${newSecret()}\n`, { mode: 0o600, flush: true });
    renameSync(`${file}.new`, file);
  }
  const token = given || readFileSync(file, 'utf8').trim();
  const source = given ? 'SLOTWISE_ADMIN_TOKEN' : file;
  if (!/^[\x21-\x7e]{1,1000}$/.test(token)) {
    throw new SlotwiseError('invalid-request', `${source} must hold one token of printable ASCII, without spaces.`);
  }
  return { token, source };
}
