// A file names a node's servers, and failovers and switchovers decide which of them is the primary.
import type { NodeView, ReplicaInput } from '@slotwise/protocol';
import { publicAddressOf } from '../option-values.ts';
import type { ClusterFile, FileNode } from './cluster-file.ts';

/** Rewrites a node from the file so that its present primary is the primary, if a failover has swapped the roles. */
export function withPresentPrimary<Node extends FileNode>(file: ClusterFile, node: Node, known?: NodeView): Node {
  if (!known?.replicas || known.address === node.address) return node;
  const { url, passwordFrom, advertise, replicas } = node;
  const primary = replicas?.find((replica) => publicAddressOf(replica.url) === known.address);
  const { address } = known;
  if (primary) {
    const others = [...replicas!.filter((replica) => replica !== primary), { url, passwordFrom, advertise }];
    return { ...node, address, passwordFrom: undefined, advertise: undefined, ...primary, replicas: others };
  }
  if (!known.replicas.some((replica) => replica.address === node.address)) return node;
  if (!replicas)
    return { ...node, address, url: address, passwordFrom: known.passwordFrom, advertise: known.advertise };
  throw file.input.refuse(
    ['nodes'],
    `The primary of node ${known.id} is now ${address}, which the file leaves out. First run: slotwise node switchover ${file.name} ${known.id}`,
  );
}

/** How a node's replicas differ from the file's, in words. */
export function replicaChanges(id: string, wanted: ReplicaInput[], { replicas: present = [] }: NodeView): string[] {
  const given = new Map(wanted.map((replica) => [publicAddressOf(replica.url), replica]));
  const changes = [...given].flatMap(([address, { url, advertise, passwordFrom }]) => {
    const known = present.find((replica) => replica.address === address);
    if (!known) return `+ replica ${address} of node ${id}`;
    const differs = (field: string, now = 'none', then = 'none') =>
      now === then ? [] : [`~ replica ${address} of node ${id}: ${field} ${now} → ${then}`];
    const keepsCredentials = !url.includes('@') && !passwordFrom;
    return [
      ...differs('advertise', publicAddressOf(known.advertise), publicAddressOf(advertise)),
      ...(keepsCredentials ? [] : differs('passwordFrom', known.passwordFrom, passwordFrom)),
    ];
  });
  const removed = present.filter(({ address }) => !given.has(address));
  return [...changes, ...removed.map(({ address }) => `- replica ${address} of node ${id}`)];
}

export const additionLines = (id: string, replicas: ReplicaInput[] = []): string[] =>
  replicas.map(({ url }) => `+ replica ${publicAddressOf(url)} of node ${id}`);
