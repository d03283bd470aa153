// How a sealed server is opened again, by the coordinator or by an operator.
import { databasesOf } from '@slotwise/placement';
import { type Check, describeSealed, type StillSealed } from '@slotwise/protocol';
import { allServersOf, shownAddress } from '../../model/address.ts';
import { isAhead, isForeign } from '../../model/identity.ts';
import type { Cluster } from '../../model/records.ts';
import type { AclChanges, SealedServer, SealSettings, ServerAcl, Unsealing } from '../../model/seal.ts';
import { hasNotes, hasSeal } from '../../model/server-notes.ts';
import type { Observation, ServerAddress } from '../../model/servers.ts';
import { OPERATOR_USER, SERVER_USERS } from '../../model/user-names.ts';
import { rulesToRestorePsync } from '../psync.ts';
import { saveToRepeat } from '../saves.ts';
import { isAsSealed, rulesFor, userNamed } from './rights.ts';

/** What is stored of a server's seal. An unknown address inherits from the node's last server, which it may be a copy of. */
export function recordOf(
  { seal }: SealSettings,
  { id, url, passwordFrom }: ServerAddress,
  address: string,
): SealedServer {
  const { servers } = seal;
  const known = servers.find((server) => server.address === address) ?? servers.findLast((server) => server.id === id);
  return { ...known, id, url, passwordFrom, address, formerRights: known?.formerRights ?? [] };
}

export const formerRightsOf = ({ formerRights }: SealedServer, name: string) =>
  formerRights.find(({ user }) => user === name);

/** Gives users back what the seal took. One that has data rights again was set by the operator, and is left so. */
export function reopen(
  server: SealedServer,
  acl: ServerAcl,
  listed: number[],
  isToOpen: (name: string) => boolean,
): AclChanges {
  const setUsers = acl.users.flatMap((user) => {
    const former = isToOpen(user.name) && formerRightsOf(server, user.name);
    const isSealed = former && isAsSealed(user, former, listed) && rulesFor(user).join() !== rulesFor(former).join();
    return isSealed ? [[user.name, ...rulesFor(former)]] : [];
  });
  return isToOpen('default') && userNamed(acl, OPERATOR_USER)
    ? { setUsers: [...setUsers, ['default', 'on']], deleteUsers: [OPERATOR_USER] }
    : { setUsers, deleteUsers: [] };
}

/** The servers to open as a cluster is deleted: its nodes and spares with their replicas and former servers, but no removed node. */
export function serversToOpen(cluster: Cluster): ServerAddress[] {
  const { seal, nodes } = cluster;
  const present = allServersOf(cluster);
  if (seal.state !== 'sealed') return present;
  const ids = new Set(nodes.map(({ id }) => id));
  const addresses = new Set(present.map(shownAddress));
  return [...present, ...seal.servers.filter(({ id, address }) => ids.has(id) && !addresses.has(address))];
}

/** What gives a server's users back their data and PSYNC. Undefined if this cluster took neither, or it now belongs to somebody else. */
export function decideUnseal(
  cluster: Cluster,
  server: ServerAddress,
  { acl, head }: Observation,
): Unsealing | undefined {
  const isOthers = isForeign(head, cluster) || isAhead(head, cluster) || head?.released;
  const isOnRecord = cluster.seal.servers.some(({ id, address }) => id === server.id || address === acl.address);
  if (isOthers || (hasSeal(acl) ? !isOnRecord : !hasNotes(acl))) return undefined;
  const { setUsers, deleteUsers } = reopen(
    recordOf(cluster, server, acl.address),
    acl,
    databasesOf(cluster.keyMapping),
    () => hasSeal(acl),
  );
  return { setUsers: [...rulesToRestorePsync(acl), ...setUsers], deleteUsers, save: saveToRepeat(acl) };
}

/** Quotes an argument as redis-cli reads it at its prompt. */
const quoted = (word: string) => (/^[^\s"'\\]+$/.test(word) ? word : `"${word.replace(/["\\]/g, '\\$&')}"`);

const commandsToOpen = ({ formerRights, defaultSwitchedOff }: SealedServer): string[] =>
  [
    ...formerRights.map((rights) => ['SETUSER', rights.user, ...rulesFor(rights)]),
    ...(defaultSwitchedOff ? [['SETUSER', 'default', 'on']] : []),
    ['DELUSER', ...SERVER_USERS],
  ].map((words) => ['ACL', ...words.map(quoted)].join(' '));

const withCommands = (server: SealedServer): StillSealed => ({
  node: server.id,
  address: server.address,
  signInAs: server.defaultSwitchedOff ? OPERATOR_USER : undefined,
  commands: commandsToOpen(server),
});

/** The servers of these nodes that have left the cluster sealed, replicas included, each with the Redis commands that open it. */
export function stillSealed({ seal, nodes }: Cluster, planned: { id: string }[]): StillSealed[] {
  const left = new Set(planned.map(({ id }) => id));
  for (const { id } of nodes) left.delete(id);
  return seal.servers.filter(({ id }) => left.has(id)).map(withCommands);
}

/** Those among these servers that the cluster has sealed, each with the Redis commands that open it. */
export function stillSealedAmong({ seal }: Cluster, servers: ServerAddress[]): StillSealed[] {
  const addresses = new Set(servers.map(shownAddress));
  return seal.servers.filter(({ address }) => addresses.has(address)).map(withCommands);
}

/** The warning for a server that leaves by another way than a migration, whose report would name it. */
export const staysSealedCheck = (server: StillSealed): Check => ({
  name: 'stays-sealed',
  verdict: 'warn',
  node: server.node,
  message: describeSealed(server).join('\n'),
});
