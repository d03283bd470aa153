// Looks into a server's numbered databases. A script selects them, which leaves the connection in database 0.
import { type NodeInput, SlotwiseError } from '@slotwise/protocol';
import pMap from 'p-map';
import { addressOf, privateAddress, publicAddress, replicaAddress } from '../model/address.ts';
import { type DatabaseKeys, lacksDatabase } from '../model/databases.ts';
import { type ServerAddress, SERVERS_AT_ONCE } from '../model/servers.ts';
import type { Admins } from './admins.ts';
import { type Connection, type Info, keyCount } from './connection.ts';
import { replicasOf } from './fingerprint.ts';
import { readOwnKeys } from './stamps.ts';

const TRY_TO_SELECT = `#!lua flags=no-writes,allow-stale
for _, db in ipairs(ARGV) do
  local failure = redis.pcall('SELECT', db).err
  if failure then return {db, failure} end
end`;

/** The databases that have keys, ours included, from INFO's keyspace section. */
export const keysByDatabase = (info: Info): DatabaseKeys[] =>
  Object.keys(info)
    .filter((field) => /^db\d+$/.test(field))
    .map((field) => Number(field.slice(2)))
    .map((database) => ({ database, keys: keyCount(info, [database]) }));

/** The databases that have keys other than ours, which are looked for only where `readOwnKeys` looks. */
export async function countDataKeys(
  admin: Connection,
  info: Info,
  listed?: readonly number[],
): Promise<DatabaseKeys[]> {
  const { ownKeys, others } = await readOwnKeys(admin, listed);
  const ours = (db: number) => (db === 0 ? ownKeys : (others.find(({ database }) => database === db)?.ownKeys ?? 0));
  return keysByDatabase(info)
    .map(({ database, keys }) => ({ database, keys: keys - ours(database) }))
    .filter(({ keys }) => keys > 0);
}

/** Why a server cannot have these databases listed, if it cannot. */
async function problemWith(admin: Connection, databases: readonly number[]): Promise<SlotwiseError | undefined> {
  const others = databases.filter((database) => database !== 0);
  if (others.length === 0) return undefined;
  const [database, failure] = (await admin.call<string[] | null>('EVAL', TRY_TO_SELECT, 0, ...others)) ?? [];
  if (failure === undefined) return undefined;
  const address = publicAddress(admin.address);
  if (failure.includes('out of range')) return lacksDatabase(address, admin.node, database!);
  const message = `The server ${address} of node ${admin.node} does not let our ACL user SELECT ${database}.`;
  return new SlotwiseError('node-rights-missing', message);
}

export async function assertHasDatabases(admin: Connection, databases: readonly number[]): Promise<void> {
  const problem = await problemWith(admin, databases);
  if (problem) throw problem;
}

/** A node's managed replicas, or those among which its Sentinels choose. */
async function successorsOf(admins: Admins, node: NodeInput): Promise<ServerAddress[]> {
  if (!node.sentinel) return (node.replicas ?? []).map((replica) => replicaAddress(node, replica));
  const info = await (await admins.get(node)).info('replication');
  return replicasOf(info).map(({ ip, port }) => ({
    ...replicaAddress(node, node),
    url: privateAddress({ ...addressOf(node), host: ip!, port: Number(port) }),
  }));
}

/**
 * Why these nodes cannot have these databases, if a primary or a replica that could take its place lacks one. A server that
 * does not answer is judged when it is to serve.
 */
export async function problemOnNodes(
  admins: Admins,
  nodes: readonly NodeInput[],
  databases: readonly number[],
): Promise<SlotwiseError | undefined> {
  if (databases.every((database) => database === 0)) return undefined;
  const ask = async (server: ServerAddress) => problemWith(await admins.get(server), databases);
  const askAll = async (node: NodeInput) => {
    const servers = [node, ...(await successorsOf(admins, node).catch(() => []))];
    return Promise.all(servers.map((server) => ask(server).catch(() => undefined)));
  };
  return (await pMap(nodes, askAll, { concurrency: SERVERS_AT_ONCE })).flat().find(Boolean);
}
