import type { ClusterView } from '@slotwise/protocol';
import { capitalise, plural } from '../ui/format.ts';

export const describeCluster = ({ nodes, purpose, strategy, keyMapping }: ClusterView) =>
  `${capitalise(purpose)} on ${plural(nodes.length, 'node')} · ${strategy.type} strategy · ${keyMapping.type} keys`;

export const downIn = ({ nodes }: ClusterView) => nodes.filter(({ status }) => status === 'down').map(({ id }) => id);
