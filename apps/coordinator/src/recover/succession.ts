import { SlotwiseError } from '@slotwise/protocol';
import { publicAddress } from '../model/address.ts';
import { addressOf } from '../redis/admins.ts';
import { askSentinels } from '../redis/sentinel.ts';
import { assertOurs, readMapHead } from '../redis/stored-map.ts';
import { within } from '../redis/within.ts';
import type { Core } from '../publish/core.ts';
import { rearm } from '../publish/fence.ts';
import { assertUpToDate, nodeOf, withNode } from '../publish/publisher.ts';
import type { ClusterNode } from '../model/records.ts';
import type { Deed } from './context.ts';
import { asFormer, retireFormer, withFormerServer } from './former-servers.ts';
import { assertNoOtherNode, empty } from './mend-node.ts';
import { noteMapHead } from './outdated.ts';

const FORMER_TIMEOUT_MS = 1000;

/**
 * Puts another server in a node's place. The former one is shut first where it answers, so that the two never take
 * writes together. Needs the server lock.
 */
export async function succeed(
  core: Core,
  name: string,
  successor: Pick<ClusterNode, 'id' | 'url' | 'runId'> & Partial<ClusterNode>,
  keys: 'keep' | 'empty',
): Promise<void> {
  const { publisher, locks } = core;
  const { runId, ...change } = successor;
  await locks.users(name, change.id, async () => {
    const cluster = publisher.cluster(name);
    assertUpToDate(cluster);
    const former = asFormer(nodeOf(cluster, change.id));
    await within(FORMER_TIMEOUT_MS, retireFormer(core, cluster.id, former)).catch(() => {});
    // With no run_id, neither a client nor a migration takes either server for the node until it is armed.
    publisher.publish(name, `Node ${change.id} is now ${publicAddress(addressOf(successor))}`, (latest) =>
      withFormerServer(withNode(latest, change.id, { ...change, runId: '' }), former),
    );
  });
  if (keys === 'empty') await empty(core, publisher.cluster(name), nodeOf(publisher.cluster(name), change.id), runId);
  await rearm(core, name, change.id, runId);
}

/** Follows the failover that a node's Sentinels have made, if any. The choice of primary is theirs alone. */
export async function followSentinels(core: Core, name: string, asked: ClusterNode): Promise<Deed | undefined> {
  const { publisher, admins, locks } = core;
  const { epoch, failingOver, ...primary } = await askSentinels(admins, asked, asked.sentinel!);
  if (epoch < (asked.sentinelEpoch ?? 0)) {
    throw new SlotwiseError(
      'node-unreachable',
      `The Sentinels that answer for node ${asked.id} know failover ${epoch}, but ${asked.sentinelEpoch} was already followed.`,
    );
  }
  if (primary.url === asked.url && epoch === asked.sentinelEpoch) return;

  const admin = await admins.get(primary);
  const [{ run_id: runId = '', role }, head] = await Promise.all([
    admin.info('server', 'replication'),
    readMapHead(admin),
  ]);
  return locks.server(name, asked.id, async () => {
    noteMapHead(core, name, asked.id, head);
    const cluster = publisher.cluster(name);
    const node = nodeOf(cluster, asked.id);
    if (node.url !== asked.url || node.sentinel !== asked.sentinel || role !== 'master') return;
    // The same server may go by another name, and may have restarted: that is for the health check.
    const present = async () => (await (await admins.get(node)).info('server')).run_id;
    const same = runId === node.runId || (await within(FORMER_TIMEOUT_MS, present()).catch(() => {})) === runId;
    if (same || primary.url === node.url) {
      if (epoch !== node.sentinelEpoch)
        publisher.amend(name, (latest) => withNode(latest, node.id, { sentinelEpoch: epoch }));
      return;
    }
    assertOurs(node.id, head, publisher.cluster(name));
    assertNoOtherNode(core, cluster, node.id, runId, head);
    // Without a failover, this is the same server after a restart. Slots that were lent out have changed elsewhere.
    const stale = cluster.purpose === 'cache' && (epoch === node.sentinelEpoch || node.lentSlots !== undefined);
    await succeed(core, name, { ...primary, runId, sentinelEpoch: epoch }, stale ? 'empty' : 'keep');
    return { action: 'followSentinel', detail: `Node ${node.id} is now ${publicAddress(addressOf(primary))}.` };
  });
}
