import { unescape } from 'node:querystring';
import type { SecureContext } from 'node:tls';
import { SlotwiseError } from '@slotwise/protocol';
import type { Cluster, ClusterNode } from './records.ts';
import type { Server, ServerAddress } from './servers.ts';

export interface Address {
  host: string;
  port: number;
  tls: boolean;
  trust?: SecureContext;
  username?: string;
  password?: string;
  /** The URL's credentials have a `%NN`, which was read as one character. */
  hasEscapes?: true;
}

// The credentials end at the last @, so a password needs no escaping unless it contains a %.
const NODE_URL = /^(?:(?<scheme>[a-z+]+):\/\/)?(?:(?<credentials>.*)@)?(?<place>[^@/]*)(?<path>\/.*)?$/is;
const PLACE = /^(?:\[(?<ipv6>[\da-f:.]+)\]|(?<name>[\w.-]+))(?:\s*:\s*(?<port>\d+))?$/i;

/** Reads a node's URL or `host:port`. Its errors name `owner` and never quote the text, which may contain a password. */
export function parseAddress(text: string, owner: string): Address {
  const refuse = (why: string) => new SlotwiseError('invalid-request', `The address of ${owner} ${why}.`);
  const { scheme = 'redis', credentials, place = '', path = '' } = NODE_URL.exec(text.trim())?.groups ?? {};
  if (!/^(redis|valkey)s?$/i.test(scheme)) throw refuse('must begin with redis:// or rediss://');
  const { ipv6, name, port = '6379' } = PLACE.exec(place.trim())?.groups ?? {};
  const host = (ipv6 ?? name)?.toLowerCase();
  if (!host) throw refuse('must look like redis://[user:password@]host:port, with an IPv6 host in brackets');
  if (Number(port) < 1 || Number(port) > 65_535) throw refuse('needs a port from 1 to 65535');
  if (!/^\/?0?$/.test(path))
    throw refuse(
      "may not name a database or options. A node is a whole server, and the cluster's spread lists its databases",
    );

  const address = { host, port: Number(port), tls: /^(redis|valkey)s$/i.test(scheme) };
  if (!credentials) return address;
  const colon = credentials.indexOf(':');
  const username = colon > 0 ? unescape(credentials.slice(0, colon)) : undefined;
  const password = unescape(credentials.slice(colon + 1)) || undefined;
  return { ...address, username, password, ...(/%[\da-f]{2}/i.test(credentials) && { hasEscapes: true }) };
}

/** Give an `id` with a URL that is yet to be checked, so that an error names its node. */
export function addressOf({ id, url, passwordFrom }: Server & { id?: string }): Address {
  // A lone word before the @ is the password, as redis-cli has it, unless the password comes from elsewhere.
  return parseAddress(passwordFrom ? url.replace(/(^|\/\/)([^:@/]+)@/, '$1$2:@') : url, `node ${id}`);
}

/** Where clients and replicas reach a server. */
export function advertisedAddress(server: ServerAddress): Pick<Address, 'host' | 'port' | 'tls'> {
  const own = addressOf(server);
  const { host, port, tls } = server.advertise ? parseAddress(server.advertise, `node ${server.id} (advertise)`) : own;
  return { host, port, tls: tls || own.tls };
}

/** The URL without credentials, fit for logs and answers. */
export function publicAddress({ host, port, tls }: Address): string {
  return `${tls ? 'rediss' : 'redis'}://${host.includes(':') ? `[${host}]` : host}:${port}`;
}

/** The URL with credentials, to be stored. */
export function privateAddress(address: Address): string {
  const { username = '', password = '' } = address;
  const credentials = username || password ? `${encodeURIComponent(username)}:${encodeURIComponent(password)}@` : '';
  return publicAddress(address).replace('//', () => `//${credentials}`);
}

/** A server's URL without credentials, by which operators name it. */
export const shownAddress = (server: Server & { id?: string }): string => publicAddress(addressOf(server));

/** A primary or a replica as the operator gave it, without what the coordinator has noted of it since. */
export const serverOf = ({ url, passwordFrom, advertise }: Server): Server => ({ url, passwordFrom, advertise });

export const replicaAddress = ({ id }: { id: string }, server: Server): ServerAddress => ({ id, ...serverOf(server) });

export const primaryAddress = (node: ClusterNode): ServerAddress => replicaAddress(node, node.primary);

/** The primary and then the replicas of each of a cluster's nodes and spares. */
export const allServersOf = ({ nodes, spares }: Pick<Cluster, 'nodes' | 'spares'>): ServerAddress[] =>
  [...nodes, ...spares].flatMap((node) =>
    ['primary' in node ? node.primary : node, ...(node.replicas ?? [])].map((server) => replicaAddress(node, server)),
  );
