import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { openPostgres, openSqlite, openStore } from '@slotwise/coordinator/for-store-tests';
import { afterAll, beforeAll, onTestFinished } from 'vitest';
import { PostgresProcess } from '../harness/postgres.ts';

export const DATABASES = ['SQLite', 'PostgreSQL'];
export const [NO_TERM, FIRST, SECOND] = ['', 'a', 'b'].map((holder, number) => ({ number, holder }));

/** A PostgreSQL server for the tests of one file. */
export function usePostgres(settings) {
  const postgres = new PostgresProcess(settings);
  beforeAll(() => postgres.start().then(() => {}));
  afterAll(() => postgres.stop());
  return postgres;
}

export const driverAt = (url, leaseMs = 1500) => openPostgres(url, leaseMs);

export async function openForTest(driver) {
  const store = await openStore(driver);
  onTestFinished(() => store.close());
  return store;
}

/** A store on a new database of that kind, in its first term. */
export async function newStore(kind, postgres) {
  const dir = mkdtempSync(join(tmpdir(), 'slotwise-'));
  onTestFinished(() => rmSync(dir, { recursive: true }));
  const database = kind === 'PostgreSQL' && (await postgres.createDatabase());
  const driver = database ? driverAt(postgres.urlOf(database)) : openSqlite(dir);
  const store = await openForTest(driver);
  await store.leases.take(NO_TERM, FIRST);
  return { store, driver, database };
}
