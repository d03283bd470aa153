// The checks on the servers of a node with managed replicas. Plans, other requests and the doctor all use them.
import type { Check, NodeInput, Purpose } from '@slotwise/protocol';
import pMap from 'p-map';
import { checkDirectClients } from '../../decide/seal/direct-clients.ts';
import { replicaConcerns } from '../../decide/replica-settings.ts';
import { serverConcerns } from '../../decide/server-settings.ts';
import type { Cluster } from '../../model/records.ts';
import type { UseCounts } from '../../model/seal.ts';
import type { ServerSettings, SettingConcern } from '../../model/server-settings.ts';
import { SERVERS_AT_ONCE } from '../../model/servers.ts';
import type { Admins } from '../../redis/admins.ts';
import { readUse } from '../../redis/server-use.ts';
import { readServerSettings } from '../../redis/server-settings.ts';

/** A server no longer shows that it started as a replica once the coordinator has set its role, but the record does. */
export const withNotedStart = ({ startedAsReplicas }: Cluster, server: ServerSettings): ServerSettings =>
  startedAsReplicas?.[server.address] === server.runId ? { ...server, startedAsReplica: true } : server;

export const concernsOf = (purpose: Purpose, primary: ServerSettings, replicas: ServerSettings[]): SettingConcern[] => [
  ...serverConcerns(purpose, primary),
  ...replicas.flatMap((replica) => [
    ...serverConcerns(purpose, replica),
    ...replicaConcerns(purpose, replica, primary),
  ]),
];

export const checkOf = (node: string, { name, verdict, server, problem, remedy }: SettingConcern): Check => ({
  name,
  verdict,
  node,
  message: `${server.address} (node ${node}) ${problem} ${remedy}`,
});

/** Gives the checks that do not pass. A node without replicas is not looked at. `earlierUse` is that of the only node. */
export async function checkReplicas(
  admins: Admins,
  cluster: Cluster,
  nodes: readonly NodeInput[],
  occasion: 'failover' | 'switchover' = 'failover',
  earlierUse?: readonly UseCounts[],
): Promise<Check[]> {
  const checkNode = async ({ replicas = [], ...node }: NodeInput) => {
    if (replicas.length === 0) return [];
    const { id } = node;
    const [use, primary, ...others] = await Promise.all([
      admins.get(node).then(readUse),
      readServerSettings(admins, node),
      ...replicas.map((replica) => readServerSettings(admins, { ...replica, id })),
    ]);
    const followers = others.map((replica) => withNotedStart(cluster, replica));
    return [
      ...concernsOf(cluster.purpose, primary, followers).map((concern) => checkOf(id, concern)),
      ...checkDirectClients(cluster, id, use, occasion, earlierUse),
    ];
  };
  return (await pMap(nodes, checkNode, { concurrency: SERVERS_AT_ONCE })).flat();
}
