import { messageOf, type NodeInput, type SentinelInput, SlotwiseError } from '@slotwise/protocol';
import { privateAddress, publicAddress } from '../model/address.ts';
import { addressOf, type Admins, type NodeRef } from './admins.ts';
import { within } from './within.ts';

const ANSWER_TIMEOUT_MS = 1000;

export interface Primary extends NodeRef {
  /** Rises with each failover. */
  epoch: number;
  failingOver: boolean;
}

export const sentinelsOf = ({ urls, passwordFrom }: SentinelInput): NodeRef[] =>
  urls.map((url) => ({ id: 'Sentinel', url, passwordFrom }));

/** The primary after the latest failover that any Sentinel knows, with the node's credentials. Throws if none answers. */
export async function askSentinels(admins: Admins, node: NodeRef, sentinel: SentinelInput): Promise<Primary> {
  const own = addressOf(node);
  const asking = sentinelsOf(sentinel).map(async (ref): Promise<Primary> => {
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
  const answers = await Promise.all(asking.map((answer) => within(ANSWER_TIMEOUT_MS, answer).catch(() => undefined)));
  const latest = answers.reduce<Primary>((best, other) => (other && other.epoch > best.epoch ? other : best), first);
  // Only the Sentinel that leads a failover knows of it at first.
  return { ...latest, failingOver: answers.some((answer) => answer?.failingOver) };
}

/** Throws if the node has Sentinels, unless they take the server with this run_id for its primary. */
export async function assertMonitored(admins: Admins, node: NodeInput, runId: string): Promise<void> {
  if (!node.sentinel) return;
  const primary = await askSentinels(admins, node, node.sentinel);
  if (primary.failingOver)
    throw new SlotwiseError('node-unreachable', `The Sentinels are failing node ${node.id} over.`);
  // One server can have several addresses.
  if (primary.url === node.url || (await (await admins.get(primary)).info('server')).run_id === runId) return;
  throw new SlotwiseError(
    'node-unsupported',
    `The Sentinels of node ${node.id} name ${publicAddress(addressOf(primary))} as the primary of ${node.sentinel.name}, not ${publicAddress(addressOf(node))}.`,
  );
}
