// Programs that connect to a node's primary by its address do not follow when a replica takes its place.
import { databasesOf } from '@slotwise/placement';
import type { Check } from '@slotwise/protocol';
import { describeDatabases, unlistedAmong } from '../../model/databases.ts';
import { firstOf } from '../../model/figures.ts';
import type { SealSettings, ServerUse, UseCounts } from '../../model/seal.ts';
import { describeClients } from './obstacles.ts';
import { usersToSeal } from './rights.ts';
import { visitorsOf } from './visitors.ts';

const USERS_NAMED = 10;

/**
 * Says who would be left on the former primary. Only a switchover fails, and only for a client that is seen at work and
 * is not trusted: the operator knows of the trusted ones, and without a replica the others would fare no better.
 */
export function checkDirectClients(
  cluster: SealSettings,
  node: string,
  primary: ServerUse,
  occasion: 'failover' | 'switchover',
  earlier: readonly UseCounts[] = [],
): Check[] {
  const listed = databasesOf(cluster.keyMapping);
  const unsealed = usersToSeal(cluster, primary).map(({ name }) => name);
  const trusted = primary.users.map(({ name }) => name).filter((name) => cluster.trustedUsers?.includes(name));
  const atWork = primary.clients.filter(({ activity }) => activity === 'keys' || activity === 'channels');
  // Where ACLs can name databases, a sealed user keeps those that are not listed.
  const untrusted = atWork.filter(
    ({ user, database }) =>
      !trusted.includes(user) &&
      (unsealed.includes(user) || (!listed.includes(database) && primary.databases !== undefined)),
  );
  const ofTrusted = atWork.filter(({ user }) => trusted.includes(user));
  const visitors = unsealed.length > 0 && visitorsOf(cluster, primary, earlier);
  const databases = unlistedAmong(primary.keyspace, listed).map(({ database }) => database);
  const fate = `After a ${occasion} they stay on ${primary.address}, where their writes fail with READONLY.`;
  const concern = (verdict: Check['verdict'], message: string): Check => ({
    name: 'outside-clients',
    verdict,
    node,
    message,
  });
  return [
    untrusted.length > 0 &&
      concern(
        occasion === 'switchover' ? 'fail' : 'warn',
        `Clients use node ${node} without Slotwise: ${describeClients(untrusted)}. ${fate} Move them to Slotwise, or stop them first.`,
      ),
    visitors &&
      concern(
        occasion === 'switchover' && visitors.areCertain ? 'fail' : 'warn',
        `Programs that connect for each call ${visitors.areCertain ? 'use' : 'may use'} node ${node} without Slotwise: ${visitors.evidence}. ${fate} Move them to Slotwise, or stop them first.`,
      ),
    trusted.length > 0 &&
      concern(
        'warn',
        `Trusted users may use node ${node} without Slotwise: ${ofTrusted.length > 0 ? describeClients(ofTrusted) : firstOf(trusted, USERS_NAMED)}. ${fate} Point them at the new primary then.`,
      ),
    databases.length > 0 &&
      concern(
        'warn',
        `Node ${node} has keys in ${describeDatabases(databases)}, whose clients do not use Slotwise. ${fate} Point them at the new primary then.`,
      ),
  ].filter((check) => !!check);
}
