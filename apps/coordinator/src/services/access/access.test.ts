import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, afterEach, expect, test, vi } from 'vitest';
import { AccessStore } from '../../store/access-store.ts';
import { AuditStore } from '../../store/audit-store.ts';
import { Database } from '../../store/database.ts';
import { ReplayStore } from '../../store/replay-store.ts';
import { Access } from './access.ts';

const dir = mkdtempSync(join(tmpdir(), 'slotwise-'));
const db = new Database(dir);
const accessWith = (adminToken) => new Access(new AccessStore(db), adminToken);
const HOUR = 3600_000;

afterEach(() => vi.useRealTimers());
afterAll(() => (db.close(), rmSync(dir, { recursive: true })));

test('a session outlives a restart, but not twelve hours or a new admin token', () => {
  vi.useFakeTimers();
  const access = accessWith('first');
  const cookie = access.signIn(access.byToken('first')).secret;
  vi.advanceTimersByTime(11 * HOUR);
  expect(accessWith('first').bySession(cookie).token.role).toBe('admin');
  expect(accessWith('second').bySession(cookie)).toBeUndefined();
  vi.advanceTimersByTime(HOUR);
  expect(access.bySession(cookie)).toBeUndefined();
});

test("a viewer's cookie does not pass for another token's", () => {
  const access = accessWith('first');
  const { id, token } = access.createToken({ name: 'v', role: 'viewer' }, undefined);
  const cookie = access.signIn(access.byToken(token)).secret;
  expect(access.bySession(cookie).token.role).toBe('viewer');
  expect(access.bySession(cookie.replace(id, 'admin'))).toBeUndefined();
});

test('the audit log keeps its newest 100,000 entries', () => {
  const audit = new AuditStore(db);
  const entry = { actor: 'a', action: 'b', detail: '' };
  audit.record(entry);
  audit.record(entry);
  db.run("INSERT INTO audit VALUES (100000, '', 'a', 'b', NULL, '')");
  audit.record(entry);
  expect(audit.entries({ limit: 10 }).items.map(({ id }) => id)).toEqual([100_001, 100_000, 2]);
});

test('an idempotency key is free again after a day', () => {
  vi.useFakeTimers();
  const replays = new ReplayStore(db);
  replays.put('key', Buffer.from('first'));
  vi.advanceTimersByTime(24 * HOUR);
  expect(replays.get('key')).toBeUndefined();
  replays.put('key', Buffer.from('second'));
  expect(replays.get('key').toString()).toBe('second');
});
