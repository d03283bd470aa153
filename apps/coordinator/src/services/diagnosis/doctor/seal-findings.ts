import { describeClients, outsideClients, sealObstacles } from '../../../decide/seal/obstacles.ts';
import { OPERATOR_USER } from '../../../model/user-names.ts';
import { counted, type Finding } from '@slotwise/protocol';
import { firstOf } from '../../../model/figures.ts';
import type { Cluster } from '../../../model/records.ts';
import { type ObservedClient, type RefusedClient, sealState, type UseCounts } from '../../../model/seal.ts';
import type { Connection } from '../../../redis/connection.ts';
import { readRefusedClients } from '../../../redis/refused-clients.ts';
import { readUse } from '../../../redis/server-use.ts';
import { acknowledgeable } from './acknowledgements.ts';

const REFUSALS_NAMED = 10;

export function unsealedFindings(cluster: Cluster): Finding[] {
  if (sealState(cluster) !== 'due') return [];
  return [
    {
      code: 'not-sealed',
      severity: 'critical',
      title: 'Clients that bypass Slotwise get wrong answers, and no error',
      evidence:
        'The cluster is split but not sealed, so a plain client reads misses and writes keys that nobody finds.',
      remedy: `It is sealed as soon as that cuts nobody off. To seal it regardless, run any plan with --accept outside-clients, such as: slotwise migrate ${cluster.name} --balance-by slots --accept outside-clients`,
    },
  ];
}

/** Names the programs that the seal has lately refused, with the latest refusal for each host and user. */
function describeRefusals({ seal, trustedUsers = [] }: Cluster, node: string, log: RefusedClient[]): string[] {
  const servers = seal.servers.filter(({ id }) => id === node);
  const isDefaultOff = !trustedUsers.includes('default') && servers.some((each) => each.defaultSwitchedOff);
  const sealed = [OPERATOR_USER, ...servers.flatMap(({ formerRights }) => formerRights.map(({ user }) => user))];
  const named = new Map<string, string>();
  for (const { address, user, command, secondsAgo, atSignIn } of log) {
    const program = `${address.replace(/:\d+$/, '')} ${user}`;
    if (named.has(program) || (atSignIn ? !isDefaultOff : !sealed.includes(user) || trustedUsers.includes(user)))
      continue;
    const refusal = atSignIn ? 'could not sign in' : `was refused ${command}`;
    named.set(program, `${address} (user ${user}, ${refusal} ${counted(secondsAgo, 'second')} ago)`);
  }
  return [...named.values()];
}

/** Gives the findings on the connections to one node that are not Slotwise's own. */
export async function outsideClientFindings(
  cluster: Cluster,
  node: string,
  clients: ObservedClient[],
  admin: Connection,
  earlierUse: readonly UseCounts[],
): Promise<Finding[]> {
  const state = sealState(cluster);
  const outside = outsideClients(cluster, clients);
  const refused = outside.filter(({ user }) => state === 'sealed' && !cluster.trustedUsers?.includes(user));
  const served = outside.filter((client) => !refused.includes(client));
  const replicatingAsDefault = clients.filter(
    ({ user, activity }) => user === 'default' && (activity === 'replica' || activity === 'sentinel'),
  );
  // Every scrape of the metrics comes here for every node, so the ACL users are read only where they matter.
  const server = state === 'due' || replicatingAsDefault.length > 0 ? await readUse(admin) : undefined;
  const isDefaultOff = server?.users.some(({ name }) => name === OPERATOR_USER);
  const lockedOut = isDefaultOff ? replicatingAsDefault : [];
  const obstacles = (server && state === 'due' ? sealObstacles(cluster, node, server, earlierUse) : []).filter(
    ({ kind }) => kind !== 'doubt',
  );
  const log = state === 'sealed' ? await readRefusedClients(admin) : [];
  const gone = log.filter(({ address }) => !refused.some((client) => client.address === address));
  const refusals = [describeClients(refused), firstOf(describeRefusals(cluster, node, gone), REFUSALS_NAMED)].filter(
    Boolean,
  );
  const findings: (Finding | false)[] = [
    served.length > 0 && {
      ...acknowledgeable('bypassing-client', node, [...new Set(served.map(({ user }) => user))].sort()),
      severity: 'warning',
      title: `Programs use node ${node} without Slotwise`,
      evidence: `${describeClients(served)}.`,
      remedy:
        'Move them to Slotwise. They do not follow keys that move, and what they write to the wrong node is never seen.',
    },
    refusals.length > 0 && {
      code: 'refused-client',
      severity: 'warning',
      title: `The seal on node ${node} refuses programs that ask for data`,
      evidence: `${refusals.join(', ')}.`,
      remedy:
        'They get errors. Move them to Slotwise, or trust their user. A refusal is shown for 15 minutes, or until ACL LOG RESET.',
    },
    lockedOut.length > 0 && {
      code: 'default-user-off',
      severity: 'critical',
      title: `Replicas or Sentinels of node ${node} cannot sign in again`,
      evidence: `It has an AOF, so the seal has switched default off. Still connected as default: ${describeClients(lockedOut)}.`,
      remedy: 'Give each a user of its own: masteruser for a replica, auth-user for a Sentinel.',
    },
    obstacles.length > 0 && {
      code: 'seal-waiting',
      severity: 'warning',
      title: `Node ${node} keeps the cluster from being sealed`,
      evidence: obstacles.map(({ message }) => message).join(' '),
      remedy: 'Once that is settled, the cluster is sealed within seconds.',
    },
  ];
  return findings.flatMap((finding) => (finding ? { ...finding, node } : []));
}
