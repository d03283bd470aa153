// A visitor is a program that connects for each call, such as a shell loop. No list of clients shows it, but the server's
// counters do. They do not name its user or tie a command to a connection, so the evidence is weighed here.
import { databasesOf } from '@slotwise/placement';
import { counted } from '@slotwise/protocol';
import { unlistedAmong } from '../../model/databases.ts';
import type { SealSettings, ServerUse, UseCounts } from '../../model/seal.ts';

/** Fewer calls are taken for somebody at a prompt. */
const LEAST_CALLS = 3;
/** A program counts as running if it was seen since the latest counts that are at least this old. */
const RUNNING_SECONDS = 5;

export interface Visitors {
  /** They used data just now, and as one of the users in question. Otherwise they may have. */
  areCertain: boolean;
  /** What was seen, as a sentence without its full stop. */
  evidence: string;
}

function visitsSince(before: UseCounts, server: ServerUse, sparesKeys: boolean) {
  const since = (figure: keyof UseCounts) => server.counts[figure] - before[figure];
  const seconds = since('uptime') + 1;
  const stillOpen = server.connectionAges.filter((age) => age <= seconds).length;
  const isOpenToAll = server.users.some(
    ({ name, enabled, passwords }) => name === 'default' && enabled && passwords.includes('nopass'),
  );
  // One that did not sign in where it had to was a probe of the port.
  const connections = Math.min(since('otherConnections'), isOpenToAll ? Infinity : since('otherSignIns')) - stillOpen;
  const dataCalls = since('dataCalls');
  // Unless nobody else could have run the commands, a connection may have been there only for a PING or an INFO.
  const areOnlyUsers = !server.hasOurClients && since('ourConnections') <= 0 && dataCalls >= connections;
  const harmless = (areOnlyUsers ? 0 : Math.max(0, since('probes'))) + (sparesKeys ? since('selects') : 0);
  return {
    possible: Math.min(connections, dataCalls),
    certain: Math.min(connections - harmless, dataCalls),
    evidence: `${counted(connections, 'connection')} that were not Slotwise's came and went in the last ${counted(seconds, 'second')}, while commands used data`,
  };
}

/** The visitors of a server since its `earlier` counts, which stand oldest first. Those of `trustedUsers` are no concern. */
export function visitorsOf(
  { trustedUsers = [], keyMapping }: Pick<SealSettings, 'trustedUsers' | 'keyMapping'>,
  server: ServerUse,
  earlier: readonly UseCounts[],
): Visitors | undefined {
  const [oldest] = earlier;
  if (!oldest) return undefined;
  const recent = earlier.findLast(({ uptime }) => server.counts.uptime - uptime >= RUNNING_SECONDS) ?? oldest;
  const mayBeTrusted = server.users.some(({ name, enabled }) => enabled && trustedUsers.includes(name));
  // Where the seal leaves a database with keys open, a connection that ran SELECT may have gone there.
  const sparesKeys =
    server.databases !== undefined && unlistedAmong(server.keyspace, databasesOf(keyMapping)).length > 0;
  const now = visitsSince(recent, server, sparesKeys);
  if (now.certain >= LEAST_CALLS && !mayBeTrusted) return { areCertain: true, evidence: now.evidence };
  const seen = [now, visitsSince(oldest, server, sparesKeys)].find(({ possible }) => possible >= LEAST_CALLS);
  return seen && { areCertain: false, evidence: seen.evidence };
}
