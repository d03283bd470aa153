import type { AclUser } from '../model/acl.ts';
import type { Cluster } from '../model/records.ts';
import type { Seal, SealedServer, ServerUse } from '../model/seal.ts';
import type { Observation, ServerAddress } from '../model/servers.ts';
import type { ServerAction } from './actions.ts';
import { sealObstacles } from './outside-clients.ts';
import { decideSeal, sealState, withSealedServers } from './seal.ts';
import type { ServerMemory } from './users.ts';

const store = (server: SealedServer): ServerAction => ({
  type: 'commit',
  transition: (cluster) => ({ cluster: withSealedServers(cluster, [server]) }),
});

/** For each list of users, the other inputs with which nothing was left to do. Most checks find them all unchanged. */
const foundSealed = new WeakMap<AclUser[], unknown[]>();

/** The steps that seal a node of a sealed cluster again, after a restart, a failover, ACL LOAD or a change of trust. */
export function keepSealed(
  cluster: Cluster,
  node: ServerAddress,
  { acl }: Observation,
  memory: ServerMemory,
): ServerAction[] {
  if (sealState(cluster) !== 'sealed') return [];
  const { users, ...settings } = acl;
  const inputs = [cluster.seal, cluster.trustedUsers, node.id, node.url, node.passwordFrom, ...Object.values(settings)];
  if (memory.isSealed && foundSealed.get(users)?.every((input, index) => input === inputs[index])) return [];

  const step = decideSeal(cluster, node, acl);
  const { server } = step;
  const stored = cluster.seal!.servers.find(({ address }) => address === server.address);
  const isStored = JSON.stringify(server) === JSON.stringify(stored);
  if (isStored && !step.isNeeded && !step.settlesSave) foundSealed.set(users, inputs);
  return [
    ...(isStored ? [] : [store(server)]),
    ...(step.isNeeded || !memory.isSealed
      ? [{ type: 'apply', effects: [{ type: 'seal', step }] } satisfies ServerAction]
      : []),
    ...(step.settlesSave ? [store({ ...server, needsSave: false })] : []),
  ];
}

/**
 * The seal of a cluster that is made from several empty servers, with notes on whom it cuts off. They have no data to
 * lose. Where it would break replication or strand another database, the seal is left due instead.
 */
export function firstSeal(
  cluster: Cluster,
  nodes: ServerAddress[],
  uses: ServerUse[],
): { seal: Seal; notes: string[] } {
  const obstacles = nodes.flatMap(({ id }, index) => sealObstacles(cluster, id, uses[index]!));
  if (obstacles.some(({ kind }) => kind === 'replication' || kind === 'other-database')) {
    return { seal: { state: 'due', servers: [] }, notes: [] };
  }
  return {
    seal: { state: 'sealed', servers: nodes.map((node, index) => decideSeal(cluster, node, uses[index]!).server) },
    notes: obstacles.map(({ message }) => `Found as the cluster was sealed: ${message}`),
  };
}
