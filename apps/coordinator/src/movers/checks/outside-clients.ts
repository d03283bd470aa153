import { describeClients, outsideClients, sealObstacles } from '../../decide/seal/obstacles.ts';
import { sealState } from '../../model/seal.ts';
import { nodesById } from '../../model/layout.ts';
import type { Cluster, StoredPlan } from '../../model/records.ts';
import type { Admins } from '../../redis/admins.ts';
import { readUseByOthers } from '../../redis/server-use.ts';
import { type Concern, checkEachNode } from './preflight-context.ts';

/** Whether running this plan leaves its cluster sealed. */
export const sealsCluster = (cluster: Cluster, plan: StoredPlan['view']): boolean =>
  plan.slotsMoved > 0 || sealState(cluster) !== 'open';

/** Fails for whoever the plan's seal would cut off, and warns of trusted users whose keys are about to move. */
export async function checkOutsideClients(
  admins: Admins,
  cluster: Cluster,
  { view, to }: Omit<StoredPlan, 'from'>,
): Promise<Concern[]> {
  if (!sealsCluster(cluster, view)) return [];
  const sealed = new Set(sealState(cluster) === 'sealed' ? cluster.nodes.map(({ id }) => id) : []);
  const sources = new Set(view.moves.map(({ from }) => from));
  const nodes = nodesById(cluster, to);
  const asked = [...nodes.keys()].filter((id) => !sealed.has(id) || sources.has(id));
  const concerns = await checkEachNode(asked, async (node) => {
    const server = await readUseByOthers(admins, nodes.get(node)!);
    const obstacles = sealed.has(node) ? [] : sealObstacles(cluster, node, server);
    const failures = obstacles.map(({ message }): Concern => ({ verdict: 'fail', node, message }));
    const trusted = outsideClients(server.clients).filter(({ user }) => cluster.trustedUsers?.includes(user));
    if (trusted.length === 0 || !sources.has(node)) return failures;
    const message = `Trusted users use node ${node} without Slotwise, and will not follow the keys that move: ${describeClients(trusted)}.`;
    return [...failures, { verdict: 'warn', node, message }];
  });
  // The nodes that take part have answered already. Another may be down, and is then sealed when it is back.
  return concerns.filter(({ name }) => name !== 'reachability');
}
