import { withSpread } from '@slotwise/placement';
import { type ClusterMap, type ClusterView, type Databases, measured, troubleOf } from '@slotwise/protocol';
import { total } from '@slotwise/coordinator/figures';
import { shortened, size, table, whole } from '../format.ts';
import type { Lines } from '../terminal.ts';
import { databaseLines } from './databases.ts';

/** A strategy or key mapping with its settings, such as `ring (virtualNodes 160)`. */
export function strategyText({ type, ...settings }: { type: string }): string {
  const parts = Object.entries(settings).map(([name, value]) => `${name} ${shortened(JSON.stringify(value), 200)}`);
  return parts.length === 0 ? type : `${type} (${parts.sort().join(', ')})`;
}

export const clusterListLines = (clusters: ClusterView[]): Lines =>
  table(
    clusters,
    {
      NAME: ({ name }) => name,
      HEALTH: ({ health }) => health,
      PURPOSE: ({ purpose }) => purpose,
      STRATEGY: ({ strategy }) => strategy.type,
      NODES: ({ nodes }) => nodes.length,
      KEYS: ({ nodes }) => measured(nodes, 'keys', total, whole),
      MAP: ({ version }) => version,
      MIGRATION: ({ activeMigration }) => activeMigration,
    },
    'No clusters yet. Make one with: slotwise cluster create',
  );

function replicaLines({ nodes, acknowledge }: ClusterView): Lines {
  const replicas = nodes.flatMap((node) => node.replicas?.map((replica) => ({ ...replica, node })) ?? []);
  if (replicas.length === 0) return [];
  return [
    '',
    `Replicas, with acknowledge ${acknowledge}:`,
    ...table(replicas, {
      NODE: ({ node }) => node.id,
      REPLICA: ({ address }) => address,
      STATUS: ({ status }) => status,
      STATE: ({ state }) => state,
      LAG: ({ lagBytes }) => (lagBytes === undefined ? undefined : size(lagBytes)),
      'WRITES WAIT': ({ node }) => (node.waitsForReplica ? 'yes' : 'no'),
      ERROR: ({ error }) => error,
    }),
  ];
}

export const clusterLines = (cluster: ClusterView, databases?: Databases): Lines => [
  `Cluster ${cluster.name} (${cluster.purpose}) is ${cluster.health}, at map ${cluster.version}.`,
  `Strategy ${strategyText(cluster.strategy)}, keys by ${strategyText(databases ? withSpread(cluster.keyMapping) : cluster.keyMapping)}.`,
  `${cluster.sealed ? 'Sealed' : 'Not sealed'} against clients that bypass Slotwise. Trusted users: ${cluster.trustedUsers.join(', ') || 'none'}.`,
  cluster.activeMigration && `Migration ${cluster.activeMigration} is under way.`,
  cluster.trial && `It is in a trial. See: slotwise trial ${cluster.name}`,
  cluster.outdated && `Its nodes hold a newer map. Run: slotwise catch-up ${cluster.name}`,
  '',
  ...table(cluster.nodes, {
    NODE: ({ id }) => id,
    ADDRESS: ({ address }) => address,
    STATUS: ({ status }) => status,
    ZONE: ({ zone }) => zone,
    WEIGHT: ({ weight }) => String(weight),
    SLOTS: ({ slots }) => slots,
    KEYS: ({ stats }) => stats?.keys,
    MEMORY: ({ stats }) => stats && size(stats.usedMemory),
    'OPS/S': ({ stats }) => stats?.opsPerSecond,
    ERROR: troubleOf,
  }),
  ...(databases ? ['', ...databaseLines(databases)] : []),
  ...replicaLines(cluster),
  ...cluster.nodes.map(
    ({ id, promotion }) =>
      promotion &&
      `Node ${id} waits. ${promotion.reason} To go on with ${promotion.to}: slotwise node promote ${cluster.name} ${id} --accept-loss-of ${id}`,
  ),
  ...cluster.spares.map(({ id, address }) => `Spare ${id} is at ${address}.`),
  ...cluster.notes,
];

export const mapLines = (map: ClusterMap): Lines => [
  `Map ${map.version} of ${map.name}${map.frozen && `, with slots ${shortened(map.frozen)} frozen`}.`,
  ...table(map.nodes, {
    NODE: ({ id }) => id,
    ADDRESS: ({ host, port }) => `${host.includes(':') ? `[${host}]` : host}:${port}`,
    SLOTS: ({ slots }) => shortened(slots) || 'none',
  }),
];
