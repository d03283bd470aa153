// What the servers must be like for a cluster to list one more database, or one fewer.
import { createKeyMapper } from '@slotwise/placement';
import { keyText, RESERVED_PREFIX, SlotwiseError, tableOf } from '@slotwise/protocol';
import { onEachServer } from '../../controller/each-server.ts';
import { soleOwner } from '../../decide/routing.ts';
import { keepsOutsidersOut } from '../../decide/leftovers.ts';
import { primaryAddress, replicaAddress } from '../../model/address.ts';
import { placedNodeOf } from '../../model/layout.ts';
import type { Cluster } from '../../model/records.ts';
import type { Admins } from '../../redis/admins.ts';
import type { Connection } from '../../redis/connection.ts';
import { assertHasDatabases, problemOnNodes } from '../../redis/databases.ts';
import { OUR_KEYS } from '../../redis/key-list.ts';
import { isReserved, scanKeys } from '../../redis/scan.ts';

async function findKey(admin: Connection, matches: (key: Buffer) => boolean): Promise<Buffer | undefined> {
  for await (const page of scanKeys(admin)) {
    const found = page.find((key) => matches(key) && !OUR_KEYS.includes(key.toString()));
    if (found) return found;
  }
  return undefined;
}

/** Throws unless every server has these databases, and each of their keys is on the node that `cluster` gives it to. */
export async function assertListable(admins: Admins, cluster: Cluster, databases: number[]): Promise<void> {
  const problem = await problemOnNodes(admins, [...cluster.nodes.map(placedNodeOf), ...cluster.spares], databases);
  if (problem) throw problem;
  for (const db of databases) {
    const [table, { slotOf }] = [tableOf(cluster), createKeyMapper(cluster.keyMapping, db)];
    await onEachServer(cluster.nodes, async (node) => {
      // A managed replica has to answer, since it may be copying its primary even so.
      for (const replica of node.replicas ?? [])
        await assertHasDatabases(await admins.get(replicaAddress(node, replica)), [db]);
      const isMisplaced = (key: Buffer) => isReserved(key) || table[slotOf(key)] !== node.id;
      const key = await findKey((await admins.get(primaryAddress(node))).in(db), isMisplaced);
      if (!key) return;
      const why = isReserved(key)
        ? `names that begin with ${RESERVED_PREFIX} are reserved. Rename it`
        : `clients would look for it on ${table[slotOf(key)]}. Move slot ${slotOf(key)} to ${node.id}, or empty the database there,`;
      const message = `Node ${node.id} has the key ${keyText(key)} in database ${db}, but ${why} first.`;
      throw new SlotwiseError('node-not-empty', message);
    });
  }
}

/** Whether a database may leave with its keys: they are all on one server, where plain clients can still reach them. */
export const mayGiveBack = (cluster: Cluster): boolean =>
  soleOwner(cluster.nodes) !== undefined && !keepsOutsidersOut(cluster);

/** Throws if a node has a key in one of these databases. */
export async function assertUnlistable(admins: Admins, cluster: Cluster, databases: number[]): Promise<void> {
  await onEachServer(cluster.nodes, async (node) => {
    for (const db of databases) {
      const key = await findKey((await admins.get(primaryAddress(node))).in(db), () => true);
      if (!key) continue;
      throw new SlotwiseError(
        'node-not-empty',
        `Database ${db} has keys, such as ${keyText(key)} on node ${node.id}, which no client could reach if it were not listed. Empty it first.`,
      );
    }
  });
}
