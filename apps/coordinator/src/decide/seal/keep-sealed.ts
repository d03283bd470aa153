import type { Cluster } from '../../model/records.ts';
import { type SealedServer, type SealSettings, sealState, type ServerAcl } from '../../model/seal.ts';
import type { Observation, ServerAddress } from '../../model/servers.ts';
import { applying, type ServerAction } from '../actions.ts';
import type { ServerMemory } from '../users.ts';
import { decideSeal, withSealedServers } from './seal-server.ts';

const store = (server: SealedServer): ServerAction => ({
  type: 'commit',
  transition: (cluster) => ({ cluster: withSealedServers(cluster, [server]) }),
});

function isStored({ seal }: SealSettings, server: SealedServer): boolean {
  const stored = seal.servers.find(({ address }) => address === server.address);
  return JSON.stringify(server) === JSON.stringify(stored);
}

/** Whether a server's users are as the seal wants them, and the record has what it takes to open them again. */
export function isSealIntact(cluster: SealSettings, node: ServerAddress, acl: ServerAcl): boolean {
  const { server, isNeeded, settled } = decideSeal(cluster, node, acl);
  return !isNeeded && !settled && isStored(cluster, server);
}

/** The steps that seal a node of a sealed cluster again, after a restart, a failover, ACL LOAD or a change of trust or databases. */
export function keepSealed(
  cluster: Cluster,
  node: ServerAddress,
  { acl }: Observation,
  memory: ServerMemory,
): ServerAction[] {
  if (sealState(cluster) !== 'sealed' || (memory.isSealed && memory.isSealIntact)) return [];
  const step = decideSeal(cluster, node, acl);
  const { server } = step;
  return [
    ...(isStored(cluster, server) ? [] : [store(server)]),
    ...applying(step.isNeeded || !memory.isSealed ? [{ type: 'seal', step }] : []),
    ...(step.settled ? [store(step.settled)] : []),
  ];
}
