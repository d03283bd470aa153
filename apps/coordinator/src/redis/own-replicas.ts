import { replicaAddress } from '../model/address.ts';
import type { ServerUse } from '../model/seal.ts';
import type { Server, ServerAddress } from '../model/servers.ts';
import type { Admins } from './admins.ts';
import { fieldsOf } from './connection.ts';
import { replicasOf } from './fingerprint.ts';
import { readUse } from './seal.ts';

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
