// The findings on what the servers' own configuration files hold, which the coordinator cannot read.
import type { Finding } from '@slotwise/protocol';
import type { ClusterController } from '../../../controller/cluster-controller.ts';
import { needsOperatorToSave } from '../../../decide/saves.ts';
import { shownAddress } from '../../../model/address.ts';
import type { Observation } from '../../../model/servers.ts';
import { acknowledgeable } from './acknowledgements.ts';

interface Server {
  node: string;
  address: string;
  /** Absent if it has not answered this coordinator yet. */
  seen: Observation | undefined;
}

const serversOf = (cluster: ClusterController): Server[] =>
  cluster.record.nodes.flatMap(({ id, replicas = [] }) =>
    [cluster.loopOf(id), ...replicas.map((replica) => cluster.replicaLoopOf(id, replica))].map(
      ({ address, lastSeen }) => ({ node: id, address: shownAddress(address), seen: lastSeen }),
    ),
  );

function rewrittenFindings(addresses: string[], servers: Server[]): Finding[] {
  const files = addresses.flatMap((address) => {
    const file = servers.find((server) => server.address === address)?.seen?.info.config_file;
    return file === '' ? [] : `${file ?? 'the configuration file'} of ${address}`;
  });
  if (files.length === 0) return [];
  return [
    {
      ...acknowledgeable('config-rewritten', addresses),
      severity: 'warning',
      title: 'Release 0.2.0 may have left servers unable to restart, or without their password',
      evidence: `It may have run CONFIG REWRITE on these: ${files.join(', ')}.`,
      remedy:
        'Before a server restarts, look at its file. Remove each loadmodule or user line that the command line or an include has too. ' +
        'Remove a line for user default with nopass, which beats requirepass. ' +
        'Remove replicaof, and masteruser slotwise-nobody with its masterauth. Then acknowledge this finding.',
    },
  ];
}

const savedSealFinding = ({ node, address, seen }: Server): Finding => ({
  ...acknowledgeable('seal-saved-with-aof', address, seen!.runId),
  severity: 'critical',
  title: `${address} of node ${node} may lose transactions when it restarts`,
  evidence:
    'It has an AOF, and its users may have been saved while default had no keys. Redis would skip the transactions and scripts in that AOF.',
  remedy:
    'Save its users again as you did before, with ACL SAVE or CONFIG REWRITE. If they were never saved, or you have corrected the file yourself, acknowledge this finding.',
  node,
});

export function savedFileFindings(cluster: ClusterController): Finding[] {
  const { rewrittenServers, seal } = cluster.record;
  const unsaved = seal.servers.filter(({ needsSave }) => needsSave).map(({ address }) => address);
  if (rewrittenServers.length === 0 && unsaved.length === 0) return [];
  const servers = serversOf(cluster);
  const isAtRisk = ({ address, seen }: Server) =>
    unsaved.includes(address) && seen?.acl.hasAof && seen.acl.databases === undefined && needsOperatorToSave(seen.acl);
  return [...rewrittenFindings(rewrittenServers, servers), ...servers.filter(isAtRisk).map(savedSealFinding)];
}
