import type { NodeInput, ReplicaInput } from '@slotwise/protocol';
import { addressOf, primaryAddress, replicaAddress, shownAddress } from '../../model/address.ts';
import type { ServerAddress } from '../../model/servers.ts';
import { sentinelsOf } from '../../redis/sentinel.ts';
import type { Cluster } from '../../model/records.ts';

function credentialsIn(node: ServerAddress): string | undefined {
  const { username, password } = addressOf(node);
  return (username ?? password) && JSON.stringify([username ?? 'default', password]);
}

/** Gives the ids of the nodes whose URLs carry credentials other than the stored ones. URLs without any are skipped. */
export function withOtherCredentials(cluster: Cluster, nodes: readonly NodeInput[]): string[] {
  const stored = new Map(cluster.nodes.map((node) => [node.id, node]));
  return nodes.flatMap((node) => {
    const { id, sentinel } = node;
    const known = stored.get(id);
    const isNew = (given: ServerAddress, among: ServerAddress[]) => {
      const credentials = credentialsIn(given);
      return credentials !== undefined && !among.some((other) => credentialsIn(other) === credentials);
    };
    const knownSentinels = known?.sentinel ? sentinelsOf(known.sentinel) : [];
    const isNewOnReplica = (given: ReplicaInput) => {
      const [server, ...present] = [given, ...(known?.replicas ?? [])].map((each) => replicaAddress(node, each));
      const same = present.filter((each) => shownAddress(each) === shownAddress(server!));
      return same.length > 0 && isNew(server!, same);
    };
    const differs =
      known &&
      (isNew(node, [primaryAddress(known)]) ||
        node.replicas?.some(isNewOnReplica) ||
        (sentinel && sentinelsOf(sentinel).some((at) => isNew(at, knownSentinels))));
    return differs ? [id] : [];
  });
}
