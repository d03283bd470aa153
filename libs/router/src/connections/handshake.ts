import { MAP_KEY, type MapNode } from '@slotwise/protocol/wire';
import type { Argument, Protocol } from '@slotwise/resp';
import { ClientError, ignore } from '../errors.ts';
import { nameOf } from './call-errors.ts';
import type { MapSource } from './write-scheduler.ts';

type Ask = <T>(...words: [string, ...Argument[]]) => Promise<T>;

export interface Identity {
  node: MapNode;
  /** The node's data user, or the map's observer. */
  user: string;
  /** Whether it is the node's shared connection, the only one whose name has no AUXILIARY_PREFIX. */
  isShared?: boolean;
  /** Set if the connection carries the frames of sessions, which speak this version of RESP. */
  protocol?: Protocol;
}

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
export async function handshake(
  ask: Ask,
  { node, user, isShared }: Identity,
  maps: MapSource,
  name: string,
): Promise<string | undefined> {
  const replies = Promise.all([
    ask('auth', user, maps.credentials.password),
    ask<string>('acl', 'whoami'),
    ask<string>('info', 'server', 'replication', 'persistence'),
  ]);
  const mapHead = user === node.user ? ask<string>('getrange', MAP_KEY, '0', '99') : undefined;
  mapHead?.catch(ignore);
  const clientId = mapHead && ask<number | string>('client', 'id').then(String, () => undefined);
  ask('client', 'setname', (isShared ? '' : AUXILIARY_PREFIX) + name.replace(/[^!-~]/g, '_')).catch(ignore);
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
