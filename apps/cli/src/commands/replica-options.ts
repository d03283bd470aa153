import type { NodeInput, NodeView, ReplicaInput } from '@slotwise/protocol';
import type { Command } from 'commander';
import { badInput } from '../exit.ts';
import { repeatable, idAndAddressOf, publicAddressOf } from '../option-values.ts';

export const withReplicaOption = (command: Command): Command =>
  command.option(
    '--replica <id=address>',
    'a replica for the new node with this id; may be repeated',
    repeatable(String),
  );

/** Gives new nodes the replicas that `--replica` names for them. A lone node's id may be left out. */
export function withReplicas(nodes: NodeInput[], given: string[] = []): NodeInput[] {
  const replicas = given.map(idAndAddressOf).map(({ id, url }) => {
    const node = id === undefined && nodes.length === 1 ? nodes[0] : nodes.find((node) => node.id === id);
    if (node) return { node, url };
    throw badInput(
      id === undefined
        ? 'Say whose replica it is, as in --replica n1=10.0.0.2:6379.'
        : `--replica names node ${id}, which is not among the new nodes.`,
    );
  });
  return nodes.map((node) => {
    const own = replicas.filter((replica) => replica.node === node);
    if (own.length === 0) return node;
    return { ...node, replicas: own.map(({ url }) => ({ url, passwordFrom: node.passwordFrom })) };
  });
}

/** Builds a node's new list of replicas. A new replica without a password gets the node's `passwordFrom`. */
export function replicaListOf(given: string[], node: NodeView | undefined, passwordFrom?: string): ReplicaInput[] {
  if (given.length === 1 && /^\s*(none)?\s*$/i.test(given[0]!)) return [];
  return given.map(idAndAddressOf).map(({ url }) => {
    const known = node?.replicas?.find(({ address }) => address === publicAddressOf(url));
    const needsPassword = !known && !/:[^/]*@/.test(url);
    const source = needsPassword ? (passwordFrom ?? node?.passwordFrom) : undefined;
    return { url, advertise: known?.advertise, passwordFrom: source };
  });
}
