import { messageOf, type SentinelInput, SlotwiseError } from '@slotwise/protocol';
import { addressOf, privateAddress } from '../model/address.ts';
import { resultWithin } from '../model/runtime.ts';
import type { SentinelPrimary, ServerAddress } from '../model/servers.ts';
import { systemRuntime } from '../model/system-runtime.ts';
import type { Admins } from './admins.ts';
import type { Connection } from './connection.ts';

const ANSWER_TIMEOUT_MS = 1000;

export const sentinelsOf = ({ urls, passwordFrom }: SentinelInput): ServerAddress[] =>
  urls.map((url) => ({ id: 'Sentinel', url, passwordFrom }));

/** The primary after the latest failover that any Sentinel knows, with the node's credentials. Throws if none answers. */
export async function askSentinels(
  admins: Admins,
  node: ServerAddress,
  sentinel: SentinelInput,
): Promise<SentinelPrimary> {
  const own = addressOf(node);
  const asking = sentinelsOf(sentinel).map(async (ref): Promise<SentinelPrimary> => {
    const connection = await admins.get(ref);
    // MASTER shows the former address until a failover has ended. Asked second, the address is as new as the epoch.
    const [fields, place] = await Promise.all([
      connection.call<string[]>('SENTINEL', 'MASTER', sentinel.name),
      connection.call<[string, string]>('SENTINEL', 'GET-MASTER-ADDR-BY-NAME', sentinel.name),
    ]);
    const [host, port] = [place[0].toLowerCase(), Number(place[1])];
    const field = (name: string) => fields[fields.indexOf(name) + 1]!;
    return {
      id: node.id,
      url: host === own.host && port === own.port ? node.url : privateAddress({ ...own, host, port }),
      passwordFrom: node.passwordFrom,
      epoch: Number(field('config-epoch')),
      failingOver: field('flags').includes('failover_in_progress'),
    };
  });
  const first = await Promise.any(asking).catch(({ errors }: AggregateError) => {
    const message = `No Sentinel names the primary ${sentinel.name} of node ${node.id}. ${messageOf(errors[0])}`;
    throw new SlotwiseError('node-unreachable', message);
  });
  const answers = await Promise.all(asking.map((answer) => resultWithin(systemRuntime, ANSWER_TIMEOUT_MS, answer)));
  const latest = answers.reduce<SentinelPrimary>(
    (best, other) => (other && other.epoch > best.epoch ? other : best),
    first,
  );
  // Only the Sentinel that leads a failover knows of it at first.
  return { ...latest, failingOver: answers.some((answer) => answer?.failingOver) };
}

/** The Sentinel that leads a failover tells of the promotion, and the others of the switch once they learn of it. */
const ANNOUNCEMENTS = ['+promoted-slave', '+switch-master'];
const listenersOn = new WeakMap<Connection, Map<string, () => void>>();

/** See `Servers.listenToSentinels`. A Sentinel whose user may not subscribe is only polled. */
export function listenToSentinels(admins: Admins, sentinel: SentinelInput, onFailover: () => void): void {
  const listen = (connection: Connection) => {
    const known = listenersOn.get(connection);
    const listeners = (known ?? new Map<string, () => void>()).set(sentinel.name, onFailover);
    if (known) return;
    listenersOn.set(connection, listeners);
    return connection.subscribe<Buffer>(ANNOUNCEMENTS, (message) => {
      for (const word of String(message).split(' ')) listeners.get(word)?.();
    });
  };
  // Another id gives another connection, since one that subscribes can do nothing else.
  for (const server of sentinelsOf(sentinel))
    admins
      .get({ ...server, id: 'Sentinel announcements' })
      .then(listen)
      .catch(() => {});
}
