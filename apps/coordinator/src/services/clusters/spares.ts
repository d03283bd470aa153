import { MAX_NODES, type NodeInput, SlotwiseError } from '@slotwise/protocol';
import type { Core } from '../../publish/core.ts';
import type { Cluster } from '../../model/records.ts';
import { assertWellFormed, inspectAdditions } from './admission.ts';

export async function addSpare(core: Core, name: string, node: NodeInput): Promise<Cluster> {
  const assertRoom = ({ nodes, spares }: Cluster) => {
    assertWellFormed([node], [...nodes, ...spares]);
    if (spares.length >= MAX_NODES)
      throw new SlotwiseError('limit-exceeded', `A cluster has at most ${MAX_NODES} spares.`);
  };
  assertRoom(core.publisher.cluster(name));
  await inspectAdditions(core, [node], core.publisher.cluster(name));
  return core.publisher.amend(name, (cluster) => {
    assertRoom(cluster);
    return { ...cluster, spares: [...cluster.spares, node] };
  });
}

export function spareOf(cluster: Cluster, id: string): NodeInput {
  const spare = cluster.spares.find((candidate) => candidate.id === id);
  if (!spare) throw new SlotwiseError('not-found', `Cluster ${cluster.name} has no spare ${id}.`);
  return spare;
}

export function removeSpare(core: Core, name: string, id: string): void {
  core.publisher.amend(name, (cluster) => {
    const gone = spareOf(cluster, id);
    return { ...cluster, spares: cluster.spares.filter((spare) => spare !== gone) };
  });
}
