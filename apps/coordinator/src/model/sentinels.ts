import { type NodeInput, SlotwiseError } from '@slotwise/protocol';
import { addressOf, publicAddress } from './address.ts';
import type { Servers } from './servers.ts';

/** Throws if the node has Sentinels, unless they take the server with this run_id for its primary. */
export async function confirmPrimary(servers: Servers, node: NodeInput, runId: string): Promise<void> {
  if (!node.sentinel) return;
  const primary = await servers.askSentinels(node, node.sentinel);
  if (primary.failingOver)
    throw new SlotwiseError('node-unreachable', `The Sentinels are failing node ${node.id} over.`);
  // One server can have several addresses, so a different URL is settled by its run_id.
  if (primary.url === node.url || (await (await servers.connect(primary)).readVitals()).runId === runId) return;
  throw new SlotwiseError(
    'node-unsupported',
    `The Sentinels of node ${node.id} name ${publicAddress(addressOf(primary))} as the primary of ${node.sentinel.name}, not ${publicAddress(addressOf(node))}.`,
  );
}
