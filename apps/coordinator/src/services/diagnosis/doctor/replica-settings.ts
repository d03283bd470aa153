import type { Finding } from '@slotwise/protocol';
import type { ClusterController } from '../../../controller/cluster-controller.ts';
import type { ClusterNode } from '../../../model/records.ts';
import { resultWithin } from '../../../model/runtime.ts';
import type { SettingConcern } from '../../../model/server-settings.ts';
import type { Server } from '../../../model/servers.ts';
import { concernsOf, withNotedStart } from '../../../movers/checks/replicas.ts';
import type { Admins } from '../../../redis/admins.ts';
import { readServerSettings } from '../../../redis/server-settings.ts';
import { acknowledgeable } from './acknowledgements.ts';

/** A server that has just begun to hang must not hold up the other findings. */
const TIMEOUT_MS = 1500;

function findingOf(node: string, { name, verdict, server, problem, remedy }: SettingConcern): Finding {
  const { address, runId } = server;
  const common = {
    severity: verdict === 'fail' ? 'warning' : 'info',
    evidence: `${address} ${problem}`,
    node,
  } as const;
  if (name === 'starts-as-replica') {
    return {
      ...acknowledgeable(name, address, runId),
      ...common,
      title: `${address} of node ${node} starts as a replica of its own accord`,
      remedy: 'Take replicaof out of its configuration file and its command line, and then acknowledge this finding.',
    };
  }
  const title = `${address} of node ${node} does not pass the ${name} check`;
  return { ...acknowledgeable('replica-settings', name, address, remedy), ...common, title, remedy };
}

/** Runs the checks for taking servers in on the members that answer. */
export async function replicaSettingFindings(cluster: ClusterController, admins: Admins): Promise<Finding[]> {
  const nodes = cluster.liveNodes().filter(({ replicas }) => replicas?.length);
  return (await Promise.all(nodes.map((node) => examine(cluster, admins, node)))).flat();
}

async function examine(cluster: ClusterController, admins: Admins, { id, primary, replicas = [] }: ClusterNode) {
  const read = async (server: Server) => {
    const found = await resultWithin(cluster.ports.runtime, TIMEOUT_MS, readServerSettings(admins, { ...server, id }));
    return found && withNotedStart(cluster.record, found);
  };
  const upReplicas = replicas.filter((replica) => cluster.replicaLoopOf(id, replica).liveness.status !== 'down');
  const [first, ...others] = await Promise.all([primary, ...upReplicas].map(read));
  if (!first) return [];
  const answering = others.filter((settings) => settings !== undefined);
  return concernsOf(cluster.record.purpose, first, answering).map((concern) => findingOf(id, concern));
}
