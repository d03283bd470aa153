import type { NodeInput } from '@slotwise/protocol';
import { parseAddress } from '../nodes/address.ts';
import type { Cluster } from '../store/records.ts';

function credentialsIn(url: string, id: string): string | undefined {
  const { username, password } = parseAddress(url, `node ${id}`);
  return (username ?? password) && JSON.stringify([username ?? 'default', password]);
}

/** The ids of the nodes whose URLs give credentials other than those stored. A URL without any claims nothing. */
export function withOtherCredentials(cluster: Cluster, nodes: readonly NodeInput[]): string[] {
  const stored = new Map(cluster.nodes.map((node) => [node.id, node]));
  return nodes.flatMap(({ id, url, sentinel }) => {
    const known = stored.get(id);
    const isNew = (given: string, among: string[]) => {
      const credentials = credentialsIn(given, id);
      return credentials !== undefined && !among.some((other) => credentialsIn(other, id) === credentials);
    };
    const differs =
      known && (isNew(url, [known.url]) || sentinel?.urls.some((at) => isNew(at, known.sentinel?.urls ?? [])));
    return differs ? [id] : [];
  });
}
