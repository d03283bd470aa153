import { MAP_KEY, type MapNode } from '@slotwise/protocol/wire';
import type { Argument } from '@slotwise/resp';
import type { CallContext } from '../call-context.ts';
import { unlistedError } from '../databases.ts';
import { ClientError, ignore } from '../errors.ts';
import { nameOf } from './call-errors.ts';
import type { MapSource } from './write-scheduler.ts';

type Ask = <T>(...words: [string, ...Argument[]]) => Promise<T>;

export interface Identity {
  node: MapNode;
  /** A context has one `shared` connection to each node, and `extra` ones. An `observer` may not touch the data. */
  role: 'shared' | 'extra' | 'observer';
  context: CallContext;
}

export const userOf = ({ node, role }: Identity, maps: MapSource): string =>
  role === 'observer' ? maps.topology.map.observer : node.user;

/** In CLIENT LIST, this comes before the client's name on each connection but the shared one. */
export const AUXILIARY_PREFIX = 'aux:';

/** The start of a map's text, which is all that is read unless the map is newer. */
const MAP_HEAD = /"clusterId":"(\w+)","version":(\d+)/;

/**
 * Signs in and checks that the server is the one in the map, in one round trip. None of the application's commands may
 * go with it: if AUTH fails, an open default user would run them. A successful AUTH does not show that the user is
 * current, since retired users come back with a restart, which changes the run_id, and with ACL LOAD, which leaves the
 * node's newer map in place. Returns the id that the server has given a data user's connection.
 */
async function signIn(ask: Ask, identity: Identity, maps: MapSource, name: string): Promise<string | undefined> {
  const { node, role } = identity;
  const user = userOf(identity, maps);
  const replies = Promise.all([
    ask('auth', user, maps.credentials.password),
    ask<string>('acl', 'whoami'),
    ask<string>('info', 'server', 'replication', 'persistence'),
  ]);
  const mapHead = role === 'observer' ? undefined : ask<string>('getrange', MAP_KEY, '0', '99');
  mapHead?.catch(ignore);
  const clientId = mapHead && ask<number | string>('client', 'id').then(String, () => undefined);
  ask('client', 'setname', (role === 'shared' ? '' : AUXILIARY_PREFIX) + name.replace(/[^!-~]/g, '_')).catch(ignore);
  const [, whoami, info] = await replies;
  const says = (line: string) => info.includes(`\n${line}\r`);
  const mismatch = (what: string) => new ClientError('node-mismatch', `${nameOf(node)} ${what}`, { node: node.id });
  if (whoami !== user) throw mismatch('did not sign this connection in as the user that the map names');
  if (!mapHead) return undefined;
  if (!says(`run_id:${node.runId}`))
    throw mismatch('has restarted, and the coordinator has not yet given it new users');
  if (!says('role:master')) throw mismatch('is a replica now');
  if (!says('loading:0')) throw mismatch('is loading its data');

  const [, clusterId, version] = MAP_HEAD.exec(await mapHead) ?? [];
  if (clusterId === undefined) return clientId;
  if (clusterId !== maps.topology.map.clusterId) throw mismatch('belongs to another cluster now');
  if (Number(version) > maps.topology.map.version) maps.offerJson((await ask<string | null>('get', MAP_KEY)) ?? '');
  if (Number(version) > maps.topology.map.version) throw mismatch('has a newer map, which this client cannot read');
  if (maps.topology.node(node.id)?.user !== user) throw mismatch('has a newer map, which retires this user');
  return clientId;
}

/**
 * A data user may not select, or its scripts could leave the database. So the connection is the observer for a moment.
 * It is closed unless every step succeeds, and so never carries a call in another database.
 */
async function select(ask: Ask, { node, context: { db } }: Identity, maps: MapSource): Promise<void> {
  if (!maps.topology.databases.has(db)) throw unlistedError(db);
  const { password } = maps.credentials;
  const explain = (error: Error) => {
    if (!error.message.includes('out of range')) throw error;
    const message = `${nameOf(node)} has no database ${db}. Start it with \`databases ${db + 1}\` or more`;
    throw new ClientError('node-mismatch', message, { node: node.id });
  };
  await Promise.all([
    ask('auth', maps.topology.map.observer, password),
    ask('select', String(db)).catch(explain),
    ask('auth', node.user, password),
  ]);
}

/** Makes a new connection ready for the calls of its context. Returns what `signIn` does. */
export async function handshake(ask: Ask, identity: Identity, maps: MapSource, name: string) {
  const clientId = await signIn(ask, identity, maps, name);
  if (identity.context.db !== 0 && identity.role !== 'observer') await select(ask, identity, maps);
  if (identity.context.protocol === 3) await ask('hello', '3');
  return clientId;
}
