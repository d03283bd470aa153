// Reads who uses a server besides Slotwise.
import { replicaAddress } from '../model/address.ts';
import type { ServerUse } from '../model/seal.ts';
import type { Server, ServerAddress } from '../model/servers.ts';
import { aclOf } from './acl.ts';
import { COORDINATOR_USER, USER_PREFIX } from '../model/user-names.ts';
import type { Admins } from './admins.ts';
import { listClients, othersAmong } from './clients.ts';
import { type Connection, fieldsOf } from './connection.ts';
import { keysByDatabase } from './databases.ts';
import { replicasOf } from './fingerprint.ts';
import { inOneWrite } from './one-write.ts';
import { useCountsOf } from './use-counts.ts';

/** A user of some cluster's, with its role. */
const CLUSTER_USER = new RegExp(`^${USER_PREFIX}[0-9a-f]{12}-([a-z]+)`);

export async function readUse(admin: Connection): Promise<ServerUse> {
  const ownCalls = { ...admin.ownCalls };
  const [lines, info, clients] = await inOneWrite(admin, () => [
    admin.call<string[]>('ACL', 'LIST'),
    admin.info('server', 'persistence', 'stats', 'keyspace', 'commandstats'),
    listClients(admin),
  ]);
  const roleOf = ({ user }: { user: string }) => CLUSTER_USER.exec(user)?.[1];
  return {
    ...(await aclOf(admin, lines, info)),
    clients: othersAmong(clients),
    keyspace: keysByDatabase(info),
    counts: useCountsOf(info, ownCalls),
    connectionAges: clients.flatMap((each) => (roleOf(each) || each.name === COORDINATOR_USER ? [] : Number(each.age))),
    hasOurClients: clients.some(
      (each) => /^(data|worker|observer)$/.test(roleOf(each) ?? '') || each.flags.includes('M'),
    ),
  };
}

/** The address from which a server is connected to its primary, if it is. One that is out of reach gives none. */
const readLinkAddress = (admins: Admins, replica: ServerAddress) =>
  admins
    .get(replica)
    .then((admin) => admin.call('CLIENT', 'LIST', 'TYPE', 'master'))
    .then(
      (link) => fieldsOf(link).laddr,
      () => undefined,
    );

/** Reads who uses a node's primary, and leaves out the replicas that the node names: those get logins of ours. */
export async function readUseByOthers(
  admins: Admins,
  node: ServerAddress & { replicas?: Server[] },
): Promise<ServerUse> {
  const admin = await admins.get(node);
  const use = await readUse(admin);
  if (!node.replicas?.length || !use.clients.some(({ activity }) => activity === 'replica')) return use;
  const links = await Promise.all(node.replicas.map((each) => readLinkAddress(admins, replicaAddress(node, each))));
  // Behind NAT the two ends see different addresses, but the number of links still shows that all are ours.
  const areAllOurs = links.filter(Boolean).length >= replicasOf(await admin.info('replication')).length;
  const clients = use.clients.filter(
    ({ activity, address }) => activity !== 'replica' || !(areAllOurs || links.includes(address)),
  );
  return { ...use, clients };
}
