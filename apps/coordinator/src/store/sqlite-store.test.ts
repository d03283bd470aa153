import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { RevisionConflictError } from '../model/store.ts';
import { Access } from '../services/access/access.ts';
import { Database } from './database.ts';
import { sqliteStore } from './sqlite-store.ts';

const HOUR = 3600_000;
let dir, db, store;

beforeEach(() => {
  dir = mkdtempSync(join(tmpdir(), 'slotwise-'));
  db = new Database(dir);
  store = sqliteStore(db);
});
afterEach(async () => {
  vi.useRealTimers();
  await store.close();
  rmSync(dir, { recursive: true });
});

const accessWith = (adminToken) => new Access(store.access, adminToken);
const event = (action) => ({ actor: 'a', action, detail: '' });
const actions = async () => (await store.audit.entries({ limit: 10 })).items.map(({ action }) => action);
const cluster = { id: 'id', name: 'c', version: 1 };
const commit = (expectedRevision, rest) => store.clusters.commit({ clusterId: 'id', expectedRevision, ...rest });

test('a commit needs the stored revision, which is 0 in a record that has none', async () => {
  await expect(commit(0, { cluster })).rejects.toThrow(RevisionConflictError);
  await commit('absent', { cluster });
  await expect(commit('absent', { cluster })).rejects.toThrow(RevisionConflictError);
  await commit(0, { cluster: { ...cluster, revision: 1 } });
  await expect(commit(0, { cluster: 'deleted' })).rejects.toThrow(RevisionConflictError);
  expect(await store.clusters.loadCluster('id')).toMatchObject({ revision: 1 });
  await commit(1, { cluster: 'deleted' });
  expect(await store.clusters.loadClusters()).toEqual([]);
});

test('a commit that fails part of the way stores nothing, and the next one carries the audit entry', async () => {
  const migration = (id) => ({ clusterId: 'id', view: { id, planId: 'p', state: 'running' } });
  await commit('absent', { cluster, migration: migration('first') });
  const change = { cluster: { ...cluster, version: 2 }, map: { text: '{}', reason: 'r' }, audit: [event('own')] };
  await store.audit.withAuditEntry(
    () => ({ audit: event('request') }),
    async () => {
      await expect(commit(0, { ...change, migration: migration('second') })).rejects.toThrow(/UNIQUE/);
      expect(await actions()).toEqual([]);
      expect(await store.clusters.loadCluster('id')).toMatchObject({ version: 1 });
      await commit(0, change);
      expect(await actions()).toEqual(['request', 'own']);
      await commit(0, { cluster: change.cluster });
    },
  );
  expect(await actions()).toEqual(['request', 'own']);
  expect(await store.clusters.loadUnfinishedMigrations()).toEqual([migration('first')]);
});

test('a session outlives a restart, but not twelve hours or a new admin token', async () => {
  vi.useFakeTimers();
  const access = accessWith('first');
  const { secret: cookie } = await access.signIn(await access.byToken('first'));
  vi.advanceTimersByTime(11 * HOUR);
  expect((await accessWith('first').bySession(cookie)).token.role).toBe('admin');
  expect(await accessWith('second').bySession(cookie)).toBeUndefined();
  vi.advanceTimersByTime(HOUR);
  expect(await access.bySession(cookie)).toBeUndefined();
});

test("a viewer's cookie does not pass for another token's", async () => {
  const access = accessWith('first');
  const { id, token } = await access.createToken({ name: 'v', role: 'viewer' }, undefined);
  const { secret: cookie } = await access.signIn(await access.byToken(token));
  expect((await access.bySession(cookie)).token.role).toBe('viewer');
  expect(await access.bySession(cookie.replace(id, 'admin'))).toBeUndefined();
});

test('the audit log keeps its newest 100,000 entries', async () => {
  await store.audit.record(event('b'));
  await store.audit.record(event('b'));
  db.run("INSERT INTO audit VALUES (100000, '', 'a', 'b', NULL, '')");
  await store.audit.record(event('b'));
  expect((await store.audit.entries({ limit: 10 })).items.map(({ id }) => id)).toEqual([100_001, 100_000, 2]);
});

test('an idempotency key is free again after a day', async () => {
  vi.useFakeTimers();
  const keys = store.idempotencyKeys;
  await keys.put({ id: 'key', encrypted: Buffer.from('first') });
  vi.advanceTimersByTime(24 * HOUR);
  expect(await keys.get('key')).toBeUndefined();
  await keys.put({ id: 'key', encrypted: Buffer.from('second') });
  expect(String(await keys.get('key'))).toBe('second');
});
