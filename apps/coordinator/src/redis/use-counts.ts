// Reads from INFO's server, stats and commandstats sections how much a server has been used, and by whom.
import { total } from '../model/figures.ts';
import type { UseCounts } from '../model/seal.ts';
import { usesKeys } from './clients.ts';
import { type Connection, fieldsOf, type Info } from './connection.ts';

/** The coordinator's checks and samples run these all the time. The commands inside a script are counted by themselves. */
const COORDINATOR_COMMANDS = /^(getrange|exists|hmget|type|eval|memory\|usage)$/;

const usesData = (command: string) =>
  /^s?publish$/.test(command) || (usesKeys(command) && !COORDINATOR_COMMANDS.test(command));

/** `own` is the connection's `ownCalls` as they were when it asked for `info`. */
export function useCountsOf(info: Info, own: Connection['ownCalls']): UseCounts {
  const count = (field: string, ...commands: string[]) =>
    total(commands.map((command) => Number(fieldsOf(info[`cmdstat_${command}`])[field] ?? 0)));
  const tries = (...commands: string[]) => count('calls', ...commands) + count('rejected_calls', ...commands);
  const commands = Object.keys(info).flatMap((field) => /^cmdstat_(.*)/.exec(field)?.[1] ?? []);
  // Every connection of a coordinator, an SDK or a proxy asks once who it is, even if it could not sign in.
  const ourConnections = tries('acl|whoami') - own.whoami;
  const failedSignIns = count('failed_calls', 'auth', 'hello');
  const notVisitors = ourConnections + tries('psync', 'sync') + failedSignIns;
  return {
    uptime: Number(info.uptime_in_seconds),
    ourConnections,
    otherConnections: Number(info.total_connections_received) - notVisitors,
    otherSignIns: count('calls', 'auth', 'hello') - notVisitors,
    // A client of ours asks for INFO and for its id as it connects.
    probes: tries('ping', 'info', 'role', 'echo', 'lastsave', 'dbsize') - own.info - tries('client|id'),
    selects: count('calls', 'select'),
    dataCalls: count('calls', ...commands.filter(usesData)),
  };
}
