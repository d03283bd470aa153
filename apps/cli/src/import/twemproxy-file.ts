import { isDeepStrictEqual } from 'node:util';
import { parseAddress, publicAddress } from '@slotwise/coordinator/address';
import { formatSlots, parseDatabase, resolveKeyMapping, slotsByOwner, twemproxyTable } from '@slotwise/placement';
import type { TwemproxyMapping } from '@slotwise/placement';
import {
  MAX_NODES,
  MAX_WEIGHT,
  nameSchema,
  twemproxyInputSchema,
  type TwemproxySampleRequest,
} from '@slotwise/protocol';
import { z } from 'zod';
import { badInput } from '../exit.ts';
import { idFromAddress } from '../option-values.ts';
import { YamlInput } from '../yaml-input.ts';

/** These tune twemproxy itself, and have no bearing on where a key lives. */
const TUNING = `listen timeout backlog client_connections server_connections preconnect tcpkeepalive reuseport
  server_retry_timeout server_failure_limit`.split(/\s+/);

const flag = z
  .string()
  .trim()
  .toLowerCase()
  .pipe(z.enum(['true', 'false']))
  .transform((text) => text === 'true');

/** An unknown setting is refused, since a misspelt `hash_tag`, or a fork's own setting, would change where keys live. */
const poolSchema = z.strictObject({
  ...Object.fromEntries(TUNING.map((name) => [name, z.unknown().optional()])),
  hash: twemproxyInputSchema.shape.hash,
  hash_tag: z.string('Quote it, as in "{}"').optional(),
  distribution: z.string().trim().toLowerCase().default('ketama'),
  redis: flag.default(false),
  redis_auth: z.string().optional(),
  redis_db: z.string().trim().default('0'),
  auto_eject_hosts: flag.default(false),
  servers: z.array(z.string('Write it as host:port:weight, and then its name if it has one')).min(1).max(MAX_NODES),
});

const poolsSchema = z.record(z.string(), z.looseObject({ redis: z.unknown().optional() }));

const SERVER = /^(?<host>\S+):(?<port>\d+):(?<weight>\d+)(?:\s+(?<name>\S+))?$/;
const MEMCACHED_PORT = 11211;

interface PoolSettings extends TwemproxySampleRequest {
  name: string;
  db: number;
  ejectsHosts: boolean;
}

export interface Pool extends PoolSettings {
  /** The file's pools that have another database on any of the same servers. One that `joins` is taken over too. */
  neighbours: { name: string; db: number; joins: boolean }[];
}

/** Whether a file that was given as a cluster file has the outline of twemproxy's: pools that each list servers. */
export const isTwemproxyFile = (input: YamlInput): boolean =>
  input.fits(
    z.record(z.string(), z.object({ servers: z.array(z.unknown()) })).refine((pools) => Object.keys(pools).length > 0),
  );

function choosePool(input: YamlInput, source: string, wanted: string | undefined): string {
  const pools = input.read(poolsSchema);
  const names = Object.keys(pools);
  if (wanted !== undefined) {
    const found = names.find((name) => name === wanted.trim());
    if (found !== undefined) return found;
    throw badInput(`${source} has no pool named ${wanted}. It has ${names.join(', ') || 'none'}.`);
  }
  const ofRedis = names.filter((name) => flag.safeParse(pools[name]!.redis).data);
  const candidates = ofRedis.length > 0 ? ofRedis : names;
  if (candidates.length === 1) return candidates[0]!;
  if (candidates.length === 0) throw badInput(`${source} has no pool.`);
  throw badInput(`${source} has several pools. Choose one with --pool: ${candidates.join(', ')}.`);
}

function readServer(text: string) {
  if (text.trim().startsWith('/'))
    throw new Error('This server is a Unix socket, and Slotwise reaches its nodes by TCP.');
  const { host, port, weight, name } = SERVER.exec(text.trim())?.groups ?? {};
  if (!host) throw new Error('A server is written as host:port:weight, and then its name if it has one.');
  if (Number(weight) === 0) throw new Error("A server's weight must be 1 or more.");
  const bracketed = host.includes(':') && !host.startsWith('[') ? `[${host}]` : host;
  return {
    address: publicAddress(parseAddress(`${bracketed}:${port}`, 'this server')),
    weight: Number(weight),
    givenName: name,
    name: name ?? (Number(port) === MEMCACHED_PORT ? host : `${host}:${port}`),
  };
}

/** Makes one node for each address, since twemproxy lets several names share a server. */
function nodesOf(
  servers: ReturnType<typeof readServer>[],
  mapping: TwemproxyMapping,
  password?: string,
): Pool['nodes'] {
  const slotsOf = slotsByOwner(twemproxyTable(mapping));
  const byAddress = new Map<string, typeof servers>();
  for (const server of servers) byAddress.set(server.address, [...(byAddress.get(server.address) ?? []), server]);
  const weightOf = (names: typeof servers) => names.reduce((sum, { weight }) => sum + weight, 0);
  const scale = Math.min(1, MAX_WEIGHT / Math.max(...[...byAddress.values()].map(weightOf)));
  return [...byAddress].map(([address, names]) => ({
    id: nameSchema.safeParse(names[0]!.givenName).data ?? idFromAddress(address),
    url: password ? address.replace('//', `//:${encodeURIComponent(password)}@`) : address,
    weight: Math.min(MAX_WEIGHT, weightOf(names) * scale),
    slots: formatSlots(names.flatMap(({ name }) => slotsOf.get(name) ?? []).sort((a, b) => a - b)),
  }));
}

function readSettings(input: YamlInput, name: string): PoolSettings {
  const pool = input.read(poolSchema, [name]);
  const refuse = (field: string, why: string) => input.refuse([name, field], `Pool ${name} ${why}.`);
  const { distribution } = pool;
  if (!pool.redis)
    throw refuse('redis', 'is a memcached pool, since it lacks "redis: true", and Slotwise shards only Redis');
  if (distribution === 'random') {
    throw refuse('distribution', 'has the distribution random, under which a key has no server of its own');
  }
  if (distribution !== 'ketama' && distribution !== 'modula') {
    throw refuse('distribution', 'has an unknown distribution. Write ketama or modula');
  }
  const db = input.checked([name, 'redis_db'], () => parseDatabase(pool.redis_db));

  const servers = pool.servers.map((server, index) =>
    input.checked([name, 'servers', index], () => readServer(server)),
  );
  const mapping = input.checked([name], () =>
    resolveKeyMapping({
      type: 'twemproxy',
      hash: pool.hash,
      distribution,
      hashTag: pool.hash_tag,
      servers,
      // The table does not depend on this. The coordinator finds the right value from sampled keys.
      keyBytes: 'signed',
    }),
  ) as TwemproxyMapping;
  return {
    name,
    db,
    ejectsHosts: pool.auto_eject_hosts,
    keyMapping: { ...mapping, keyBytes: undefined },
    nodes: nodesOf(servers, mapping, pool.redis_auth),
  };
}

/** Whether two pools put every key on the same server, and under the same slot. */
function placeAlike(...pools: [PoolSettings, PoolSettings]): boolean {
  const [a, b] = pools.map(({ keyMapping, nodes }) => [
    keyMapping,
    new Map(nodes.map(({ url, slots }) => [idFromAddress(url), slots])),
  ]);
  return isDeepStrictEqual(a, b);
}

function neighboursOf(input: YamlInput, pool: PoolSettings): Pool['neighbours'] {
  const addresses = new Set(pool.nodes.map(({ url }) => idFromAddress(url)));
  return Object.keys(input.read(poolsSchema)).flatMap((name) => {
    let other;
    try {
      other = readSettings(input, name);
    } catch {
      // Only the chosen pool has to be one that can be taken over.
      return [];
    }
    if (other.db === pool.db || !other.nodes.some(({ url }) => addresses.has(idFromAddress(url)))) return [];
    return { name, db: other.db, joins: placeAlike(pool, other) };
  });
}

/**
 * Reads one pool of a twemproxy configuration, and refuses by name what Slotwise cannot take over. A server is in one
 * cluster only, so the pools that shard other databases of the same servers in the same way come with it.
 */
export function readPool(text: string, source: string, wanted?: string): Pool {
  const input = new YamlInput(text, source, 'text');
  const pool = readSettings(input, choosePool(input, source, wanted));
  const neighbours = neighboursOf(input, pool);
  const listed = [0, pool.db, ...neighbours.filter(({ joins }) => joins).map(({ db }) => db)];
  const rival = neighbours.find(({ db, joins }) => !joins && listed.includes(db));
  if (rival) {
    throw input.refuse(
      [rival.name],
      `Pool ${rival.name} places the keys of database ${rival.db} otherwise than pool ${pool.name} does, on the same servers. ` +
        `A cluster of these servers has that database too, and would take those keys for strays. Move pool ${rival.name} to other servers or another database first.`,
    );
  }
  const spread = pool.db > 0 || neighbours.length > 0 ? Object.fromEntries(listed.map((db) => [db, ['*']])) : undefined;
  return { ...pool, neighbours, keyMapping: { ...pool.keyMapping, spread } };
}
