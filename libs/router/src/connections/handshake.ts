import type { MapNode } from '@slotwise/protocol/wire';
import type { Argument, Protocol } from '@slotwise/resp';
import { ClientError, ignore } from '../errors.ts';
import { nameOf } from './failures.ts';

type Ask = <T>(...words: [string, ...Argument[]]) => Promise<T>;

export interface Identity {
  node: MapNode;
  /** The node's data user, or the map's observer. */
  user: string;
  /** Set if the connection carries the frames of sessions, which speak this version of RESP. */
  protocol?: Protocol;
}

/**
 * Signs in and checks who answers, in one round trip. No other command may ride along: if AUTH fails, an open default
 * user would run it. A restarted server can bring retired users back from its config file, hence the run_id.
 */
export async function handshake(ask: Ask, { node, user }: Identity, password: string, name: string): Promise<void> {
  const replies = Promise.all([
    ask('auth', user, password),
    ask<string>('acl', 'whoami'),
    ask<string>('info', 'server', 'replication', 'persistence'),
  ]);
  ask('client', 'setname', name.replace(/[^!-~]/g, '_')).catch(ignore);
  const [, whoami, info] = await replies;
  const says = (line: string) => info.includes(`\n${line}\r`);
  const mismatch = (what: string) => new ClientError('node-mismatch', `${nameOf(node)} ${what}`, { node: node.id });
  if (whoami !== user) throw mismatch('did not sign this connection in as the user that the map names');
  if (user !== node.user) return;
  if (!says(`run_id:${node.runId}`)) throw mismatch('has restarted, and the coordinator has not armed it again');
  if (!says('role:master')) throw mismatch('is a replica now');
  if (!says('loading:0')) throw mismatch('is loading its data');
}
