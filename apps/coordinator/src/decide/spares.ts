// A cluster's spares: servers that were found fit, and wait to be added.
import { MAX_NODES, type NodeInput, SlotwiseError } from '@slotwise/protocol';
import type { Cluster } from '../model/records.ts';

export function spareOf(cluster: Cluster, id: string): NodeInput {
  const spare = cluster.spares.find((candidate) => candidate.id === id);
  if (!spare) throw new SlotwiseError('not-found', `Cluster ${cluster.name} has no spare ${id}.`);
  return spare;
}

export function withSpare(cluster: Cluster, spare: NodeInput): Cluster {
  const { nodes, spares } = cluster;
  if ([...nodes, ...spares].some(({ id }) => id === spare.id))
    throw new SlotwiseError('invalid-request', `The node id ${spare.id} is already in use.`);
  if (spares.length >= MAX_NODES)
    throw new SlotwiseError('limit-exceeded', `A cluster has at most ${MAX_NODES} spares.`);
  return { ...cluster, spares: [...spares, spare] };
}

export function withoutSpare(cluster: Cluster, id: string): Cluster {
  const gone = spareOf(cluster, id);
  return { ...cluster, spares: cluster.spares.filter((spare) => spare !== gone) };
}
