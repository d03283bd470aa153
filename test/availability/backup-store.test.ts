import { gzipSync } from 'node:zlib';
import { decodeArchive, encodeArchive, readContents } from '@slotwise/coordinator/for-store-tests';
import { expect, test } from 'vitest';
import { DATABASES, newStore, usePostgres } from './databases.ts';

const postgres = usePostgres();
const cluster = { id: 'id', name: 'c', version: 1, revision: 0, seal: {}, rewrittenServers: [] };
const ALL = { limit: 1000 };
const read = (archive) => readContents(decodeArchive(archive));
const commit = (store, change) => store.clusters.commit({ clusterId: 'id', expectedRevision: 0, cluster, ...change });
const migration = (id, state) => ({
  clusterId: 'id',
  handovers: [],
  checked: true,
  view: { id, planId: `plan ${id}`, state },
});

const openStore = async (kind) => (await newStore(kind, postgres)).store;

async function storeWithMigrations(kind, states, padding = '') {
  const store = await openStore(kind);
  await commit(store, { expectedRevision: 'absent', map: { text: '{"version":1}', reason: 'made' } });
  for (const [index, state] of states.entries()) {
    await store.history.savePlan(cluster, { view: { id: `plan ${index}` }, padding });
    await commit(store, { migration: migration(String(index), state) });
  }
  return store;
}

test.each(DATABASES)('%s: an export shows the instant at which it began, while writes go on', async (kind) => {
  const store = await storeWithMigrations(kind, ['completed', 'running']);
  async function* withWrites() {
    let version = 1;
    for await (const batch of store.backups.export()) {
      yield batch;
      await commit(store, {
        cluster: { ...cluster, version: ++version },
        map: { text: '{}', reason: 'later' },
        migration: migration('1', 'completed'),
        audit: [{ actor: 'a', action: 'later', detail: '' }],
      });
    }
  }
  const { clusters, audit } = await read(await encodeArchive(withWrites()));
  expect(audit).toEqual([]);
  expect(clusters).toMatchObject([{ cluster, wasMigrating: true }]);
  expect(clusters[0].history.flat()).toMatchObject([
    { kind: 'map', version: 1 },
    { id: 'plan 1' },
    { id: '1', doc: expect.stringContaining('"failed"') },
    { id: 'plan 0' },
    { id: '0', doc: expect.stringContaining('"completed"') },
  ]);
});

test.each(DATABASES)(
  '%s: a long history comes back in its order on the other database, in several batches that may be repeated',
  async (kind) => {
    const padding = 'é\n'.repeat(150_000);
    const source = await storeWithMigrations(kind, Array(8).fill('completed'), padding);
    const [{ history }] = (await read(await encodeArchive(source.backups.export()))).clusters;
    expect(history.length).toBeGreaterThan(2);

    const target = await openStore(DATABASES.find((other) => other !== kind));
    await commit(target, { expectedRevision: 'absent', history: history[0] });
    await commit(target, { migration: migration('new', 'running') });
    for (const batch of [...history, ...history]) await target.backups.importOlderHistory(batch);
    const ids = [];
    let cursor;
    do {
      const page = await target.history.migrations(cluster, { limit: 1, cursor });
      ids.push(page.items[0].id);
      cursor = page.next;
    } while (cursor);
    expect(ids).toEqual(['new', ...'76543210']);
    expect((await target.history.plan(cluster, 'plan 0')).padding === padding).toBe(true);
  },
);

test.each(DATABASES)('%s: imported audit entries go before the stored ones, once', async (kind) => {
  const store = await openStore(kind);
  const entry = (second) => ({
    at: new Date(second * 1000).toISOString(),
    actor: 'a',
    action: 'b',
    detail: `${second}`,
  });
  const entries = Array.from({ length: 2502 }, (_, age) => entry(2502 - age));
  for (const second of [2501, 2502]) await store.audit.record(entry(second));
  await Promise.all([store.backups.importAudit(entries), store.audit.record(entry(2503))]);
  await store.backups.importAudit(entries);
  for (const cursor of [undefined, '1600', '900']) {
    const { items } = await store.audit.entries({ ...ALL, cursor });
    expect(items.map(({ id }) => String(id))).toEqual(items.map(({ detail }) => detail));
    expect(items[0].id).toBe((cursor ?? 2504) - 1);
  }
});

test.each([
  ['nothing', '', /damaged/],
  ['a newer format', '{"format":4}\n', /format 4.*Run a newer one/],
  ['half a line', '{"format":2}\n{"kind":"revo', /damaged/],
  [
    'a record that is not JSON',
    '{"format":2}\n{"kind":"cluster","doc":"hunter2"}\n',
    /^The backup is damaged or cut short/,
  ],
  ['a broken database', 'SQLite format 3\0'.padEnd(9000, 'x'), /damaged/],
])('an archive that holds %s is refused', (_, text, message) =>
  expect(read(gzipSync(text).toString('base64'))).rejects.toThrow(message),
);
