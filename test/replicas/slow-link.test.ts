// A mover lets little queue up for a slow replica, since a client's write would have to wait behind it.
import { afterAll, beforeAll, test } from 'vitest';
import { Bed } from '../harness/bed.ts';
import { fill, keysOn } from '../harness/keyspace.ts';
import { clusterOf } from './setup.ts';
import { serverWithSlowReplica } from './slow-link.ts';

let bed;
// A replica that the coordinator gave up on a busy machine would be paced no more.
const env = { SLOTWISE_HEALTH_INTERVAL_MS: '200', SLOTWISE_DOWN_AFTER_MS: '30000' };
beforeAll(async () => (bed = await Bed.start({ env })));
afterAll(() => bed.stop());

/** A mover outruns this even on a busy machine. */
const BYTES_PER_SECOND = 1e6;
/** So slow a link is given one batch at a time, which is well below this. */
const MOST_QUEUED = 300_000;
const VALUE = 'x'.repeat(1000);

test.concurrent.for(['auto', 'scan'])('a move with the mover %s keeps to the link', async (mover, { expect }) => {
  const [source, target] = await Promise.all([bed.server('n1'), serverWithSlowReplica(bed, 'n2', BYTES_PER_SECOND)]);
  const cluster = await clusterOf(bed, [source, target]);
  const { slot, node } = await cluster.locate('b');
  expect(node).toBe('n1');
  const client = await cluster.connect();
  await fill(client, 1200, { prefix: '{b}', value: () => VALUE });
  await client.rpush('{b}big', ...Array.from({ length: 1200 }, () => VALUE));

  const migration = await cluster.start({ moves: [{ slots: String(slot), to: 'n2' }], mover });
  await cluster.waitFor(migration, ({ keysCopied }) => keysCopied > 0);
  // These writes pile up behind the first copy.
  await Promise.all(Array.from({ length: 1200 }, (_, index) => client.set(`{b}${index}`, VALUE.toUpperCase())));
  const { state, sources } = await cluster.waitFor(migration);
  expect([state, sources[0].mover]).toEqual(['completed', mover === 'auto' ? 'stream' : 'scan']);
  expect(await keysOn(target.replicas[0])).toHaveLength(1201);
  expect(target.link.passed).toBeGreaterThan(2.4e6);
  expect(target.link.mostQueued).toBeLessThan(MOST_QUEUED);
});

test.concurrent("a source's clean-up keeps to the link", async ({ expect }) => {
  const [source, target] = await Promise.all([serverWithSlowReplica(bed, 'n1', BYTES_PER_SECOND), bed.server('n2')]);
  const cluster = await clusterOf(bed, [source, target]);
  const { slot } = await cluster.locate('b');
  await fill(await cluster.connect(), 6000, { prefix: `{b}${'long name '.repeat(20)}` });
  source.link.mostQueued = 0;
  await cluster.migrate({ moves: [{ slots: String(slot), to: 'n2' }], accept: ['durability'] });
  await expect.poll(() => keysOn(source.replicas[0])).toEqual([]);
  expect(source.link.mostQueued).toBeLessThan(MOST_QUEUED);
});
