import {
  Access,
  NotLeaderError,
  RevisionConflictError,
  UnknownOutcomeError,
} from '@slotwise/coordinator/for-store-tests';
import { afterEach, beforeEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { Relay } from '../harness/relay.ts';
import { until } from '../harness/until.ts';
import { DATABASES, driverAt, FIRST, newStore, NO_TERM, openForTest, SECOND, usePostgres } from './databases.ts';

const HOUR = 3600_000;
const postgres = usePostgres();
let database, driver, store;

afterEach(() => vi.useRealTimers());

const lead = async (kind) => void ({ store, driver, database } = await newStore(kind, postgres));
const accessWith = (adminToken) => new Access(store.access, adminToken);
const event = (action) => ({ actor: 'a', action, detail: '' });
const actions = async () => (await store.audit.entries({ limit: 10 })).items.map(({ action }) => action);
const cluster = { id: 'id', name: 'c', version: 1, revision: 0, seal: {}, rewrittenServers: [] };
const commit = (expectedRevision, rest) => store.clusters.commit({ clusterId: 'id', expectedRevision, ...rest });

describe.each(DATABASES)('%s', (name) => {
  beforeEach(() => lead(name));

  test('a commit needs the stored revision', async () => {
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
    const migration = (id) => ({ clusterId: 'id', handovers: [], view: { id, planId: 'p', state: 'running' } });
    await commit('absent', { cluster, migration: migration('first') });
    const change = { cluster: { ...cluster, version: 2 }, map: { text: '{}', reason: 'r' }, audit: [event('own')] };
    await store.audit.withAuditEntry(
      () => ({ audit: event('request') }),
      async () => {
        await expect(commit(0, { ...change, migration: migration('second') })).rejects.toThrow(/unique/i);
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
    vi.useFakeTimers({ toFake: ['Date'] });
    const access = accessWith('first');
    const { secret: cookie } = await access.signIn(await access.byToken('first'));
    vi.advanceTimersByTime(11 * HOUR);
    expect((await accessWith('first').bySession(cookie)).token.role).toBe('admin');
    expect(await accessWith('second').bySession(cookie)).toBeUndefined();
    vi.advanceTimersByTime(HOUR);
    expect(await access.bySession(cookie)).toBeUndefined();
  });

  test('a token in use stops working once it is revoked or its cluster is deleted, even during a lookup', async () => {
    const access = accessWith('admin');
    await commit('absent', { cluster });
    const viewer = await access.createToken({ name: 'v', role: 'viewer' }, undefined);
    const client = await access.createToken({ name: 'c', role: 'client' }, cluster);
    await Promise.all([access.byToken(viewer.token), access.revokeToken(viewer.id)]);
    expect(await access.byToken(viewer.token)).toBeUndefined();
    expect(await access.byToken(client.token)).toBeDefined();
    await commit(0, { cluster: 'deleted' });
    expect(await access.byToken(client.token)).toBeUndefined();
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
    await driver.queries
      .insertInto('audit')
      .values({ seq: 100_000, at: '', ...event('b') })
      .execute();
    await store.audit.record(event('b'));
    expect((await store.audit.entries({ limit: 10 })).items.map(({ id }) => id)).toEqual([100_001, 100_000, 2]);
  });

  test('an idempotency key is free again after a day', async () => {
    vi.useFakeTimers({ toFake: ['Date'] });
    const keys = store.idempotencyKeys;
    await keys.put({ id: 'key', encrypted: Buffer.from('first') });
    vi.advanceTimersByTime(24 * HOUR);
    expect(await keys.get('key')).toBeUndefined();
    await keys.put({ id: 'key', encrypted: Buffer.from('second') });
    expect(String(await keys.get('key'))).toBe('second');
  });

  test('a term can be taken once, and a commit of an earlier one stores nothing', async () => {
    expect(await store.leases.take(NO_TERM, SECOND)).toBe(false);
    expect(await store.leases.confirm(FIRST)).toBe(true);
    expect(await store.leases.take(FIRST, SECOND)).toBe(true);
    expect(await store.leases.confirm(FIRST)).toBe(false);
    await expect(commit('absent', { cluster, term: FIRST })).rejects.toThrow(NotLeaderError);
    expect(await store.clusters.loadClusters()).toEqual([]);
  });

  test('a database that has lost an acknowledged write ends the term', async () => {
    await store.audit.record(event('lost'));
    await driver.queries.updateTable('leadership').set({ writes: 0 }).execute();
    expect(await store.leases.confirm(FIRST)).toBe(false);
    await expect(store.audit.record(event('next'))).rejects.toThrow(NotLeaderError);
  });

  test('ids and versions that no record can have are not found', async () => {
    for (const version of ['x', '1.5', '1e30']) {
      await expect(store.history.map(cluster, version)).rejects.toMatchObject({ code: 'not-found' });
    }
    await expect(store.history.plan(cluster, 'a\0b')).rejects.toMatchObject({ code: 'not-found' });
  });

  test('the hundred newest plans that were never started are kept', async () => {
    await commit('absent', {
      cluster,
      migration: { clusterId: 'id', view: { id: 'm', planId: '0', state: 'running' } },
    });
    for (let id = 0; id < 102; id++) await store.history.savePlan(cluster, { view: { id: String(id) } });
    const isKept = (id) => store.history.plan(cluster, id).then(Boolean, () => false);
    expect(await Promise.all(['0', '1', '2'].map(isKept))).toEqual([true, false, true]);
  });
});

describe('a shared database', () => {
  beforeEach(() => lead('PostgreSQL'));

  /** Another process's store, through a relay, in the second term. */
  async function successor() {
    const relay = await Relay.start(postgres.port);
    onTestFinished(() => relay.stop());
    const other = await openForTest(driverAt(postgres.urlOf(database, relay.port)));
    await other.leases.take(FIRST, SECOND);
    return { relay, other };
  }
  const onCommit = (relay, act) => {
    relay.inspect = (chunk, direction, link) => {
      if (direction !== 'request' || !chunk.includes('COMMIT\0')) return;
      relay.inspect = undefined;
      act(link);
    };
  };

  test('a term cannot be taken from a holder that has its lease, unless that is cut off', async () => {
    const holder = { id: FIRST.holder, url: '', adminTokenHash: '' };
    const other = await openForTest(driverAt(postgres.urlOf(database), HOUR));
    await other.leases.renew(holder);
    expect(await other.leases.take(FIRST, SECOND)).toBe(false);
    await other.leases.renew(holder, { progress: [], isCutOff: true });
    expect(await other.leases.take(FIRST, SECOND)).toBe(true);
  });

  test('a former leader can write nothing at all', async () => {
    await successor();
    const writes = [
      store.audit.record(event('b')),
      store.access.revokeToken('t'),
      store.idempotencyKeys.delete('k'),
      store.history.savePlan(cluster, { view: { id: 'p' } }),
    ];
    for (const { reason } of await Promise.allSettled(writes)) expect(reason).toBeInstanceOf(NotLeaderError);
  });

  test('a leader that stalls inside a transaction does not keep its successor waiting for ever', async () => {
    const { relay, other } = await successor();
    let heal;
    onCommit(relay, () => (heal = relay.partition()));
    const stalled = other.audit.record(event('stalled')).catch((error) => error);
    await expect.poll(() => heal).toBeDefined();
    expect(await store.leases.take(SECOND, { number: 3, holder: 'a' })).toBe(true);
    heal();
    expect(await stalled).toMatchObject({ code: 'database-unavailable' });
    expect(await actions()).toEqual([]);
  });

  test("a commit whose answer is lost has an unknown outcome, and the request's audit entry is stored once", async () => {
    const { relay, other } = await successor();
    onCommit(relay, (link) => {
      link.hold('reply', new Promise(() => {}));
      void until('the commit', async () => (await actions()).length > 0).then(link.cut);
    });
    const entry = { ...event('request'), at: new Date().toISOString() };
    await other.audit.withAuditEntry(
      () => ({ audit: entry }),
      async () => {
        await expect(other.audit.record(event('first'))).rejects.toThrow(UnknownOutcomeError);
        await other.audit.record(event('second'));
      },
    );
    expect(await actions()).toEqual(['second', 'request', 'first']);
  });

  test('coordinators that start at once make the tables once, and share one secret', async () => {
    const url = postgres.urlOf(await postgres.createDatabase());
    const stores = await Promise.all([1, 2, 3].map(() => openForTest(driverAt(url))));
    expect(new Set(stores.map(({ secret }) => secret)).size).toBe(1);
  });

  test("a database that holds another program's tables is refused", async () => {
    const name = await postgres.createDatabase();
    await postgres.query(name, 'CREATE TABLE tokens (id int)');
    await expect(openForTest(driverAt(postgres.urlOf(name)))).rejects.toThrow(/database of its own/);
  });
});
