import { fill } from '../harness/keyspace.ts';

/** Keys enough that a copy at 100 bytes a second does not end. */
const ballast = (client) => fill(client, 300, { prefix: 'ballast:', value: () => 'x'.repeat(300) });

/** Starts a change from n1, and returns once its first keys are copied. The rest waits until `finish` lifts the byte rate. */
export async function crawl(cluster, change, options = {}) {
  await ballast(cluster.server('n1').admin);
  const migration = await cluster.start(change, { maxBytesPerSecond: 100, ...options });
  const which = { name: cluster.name, id: migration.id };
  await cluster.waitFor(migration, ({ keysCopied, finishedAt }) => keysCopied > 0 || finishedAt);
  async function finish() {
    await cluster.api.throttleMigration({ ...which, body: { maxBytesPerSecond: null } });
    return cluster.waitFor(migration);
  }
  return { migration, which, finish, ballast };
}
