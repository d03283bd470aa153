// What earlier releases stored is brought to the present shape as it is read, so no other code knows an old one. The
// database has it in that shape after its next commit.
import { allServersOf, shownAddress } from '../model/address.ts';
import { clusterNodeOf } from '../model/layout.ts';
import type { Cluster, PlacedNode, Primary, StoredMigration, Tombstone } from '../model/records.ts';
import type { Seal } from '../model/seal.ts';

/** Release 0.2.0 also stored no seal for a cluster that it had from 0.1.0, until it sealed that. */
type SecondFormat = Omit<Cluster, 'seal' | 'rewrittenServers'> & Partial<Cluster>;

type FirstFormat = Omit<SecondFormat, 'revision' | 'nodes' | 'freezes' | 'tombstones'> & {
  nodes: (PlacedNode & Pick<Primary, 'user' | 'runId'>)[];
  frozen: string;
  formerServers?: Tombstone[];
};

export const isFirstFormat = (stored: FirstFormat | SecondFormat): stored is FirstFormat => 'frozen' in stored;

function fromFirstFormat(
  { frozen, formerServers = [], ...rest }: FirstFormat,
  unfinished: StoredMigration[],
): SecondFormat {
  // Release 0.1.0 had no seal, so outside clients may have written to the keys that it handed over and had yet to delete.
  // The sweep that follows the migration ends that doubt.
  const handovers = unfinished.flatMap((migration) => (migration.clusterId === rest.id ? migration.handovers : []));
  const nodes = rest.nodes.map(({ user, runId, ...node }) => ({
    ...clusterNodeOf(node, { user, runId }),
    ...(handovers.some(({ from }) => from === node.id) && { writtenWhileUnsealed: true, needsSweep: true }),
  }));
  // Nobody owns this freeze, so the controller thaws it.
  const freezes = frozen ? [{ id: 'stored', owner: '', node: '', user: '', slots: frozen, deadline: 0 }] : [];
  return { revision: 0, ...rest, nodes, freezes, tombstones: formerServers, rewrittenServers: [] };
}

/** A record from before the seal does not say whether slots have moved, so any split cluster is taken to need it. */
const missingSeal = ({ nodes }: SecondFormat): Seal => ({
  state: nodes.filter(({ slots }) => slots !== '').length > 1 ? 'due' : 'open',
  servers: [],
});

/** Release 0.2.0 rewrote the configuration of servers that had been replicas, and of sealed ones that got an AOF. */
function rewrittenServersOf({ nodes, seal }: SecondFormat): string[] {
  const replicated = allServersOf({ nodes: nodes.filter(({ replicas }) => replicas?.length), spares: [] });
  const withAof = seal?.servers.filter(({ defaultSwitchedOff }) => defaultSwitchedOff) ?? [];
  return [...new Set([...replicated, ...withAof].map(shownAddress))];
}

/** Only a record in the first format needs the migrations that are `unfinished`. */
export function upgradeCluster(stored: FirstFormat | SecondFormat, unfinished: StoredMigration[] = []): Cluster {
  const cluster = isFirstFormat(stored) ? fromFirstFormat(stored, unfinished) : stored;
  const { seal = missingSeal(cluster), rewrittenServers = rewrittenServersOf(cluster) } = cluster;
  return { ...cluster, seal, rewrittenServers };
}

/**
 * Release 0.1.0 had the replication id in a target's identity, and not the counts of the three commands that change its
 * role. They are taken to be 0. On a server that had run one, the source then holds its keys instead of deleting them.
 */
export const upgradeMigration = (migration: StoredMigration): StoredMigration => ({
  ...migration,
  handovers: migration.handovers.map((handover) => ({
    ...handover,
    identity: handover.identity.replace(/^(\w+ \w+) [\da-f]{40} (.*)/, '$1 $2 0 0 0'),
  })),
});

/** Release 0.1.0 did not record who made a map. */
export const upgradeAuthor = (author: string | null): string => author ?? 'unknown';
