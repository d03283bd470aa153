import type { Migration } from '@slotwise/protocol';
import type { Controller } from '../../controller/controller.ts';
import { removedNodes, switchOffVerdicts, whyInUse, whyStillMember } from '../../decide/removed-servers.ts';
import { shownAddress } from '../../model/address.ts';
import type { PlacedNode } from '../../model/records.ts';
import { resultWithin } from '../../model/runtime.ts';
import type { HistoryStore } from '../../model/store.ts';
import { systemRuntime } from '../../model/system-runtime.ts';
import type { Admins } from '../../redis/admins.ts';
import { readServerContents } from '../../redis/server-contents.ts';

const LOOK_TIMEOUT_MS = 1000;

interface Sources {
  controller: Controller;
  admins: Admins;
  history: HistoryStore;
}

/**
 * Updates which of a migration's removed nodes are safe to switch off. A server that does not answer, or is not asked
 * because `look` is false, keeps the verdict that it had when the migration ended.
 */
export async function withCurrentVerdicts(sources: Sources, migration: Migration, look = true): Promise<Migration> {
  const { controller, admins, history } = sources;
  const { report } = migration;
  const earlier = new Map(report?.notSafeToSwitchOff?.map(({ node, reason }) => [node, reason]));
  if (!report || report.safeToSwitchOff.length + earlier.size === 0) return migration;
  const cluster = controller.cluster(migration.cluster);
  const members = new Map(
    controller
      .clusters()
      .flatMap((each) => each.nodes.map((node) => [shownAddress(node.primary), { each, id: node.id }] as const)),
  );

  const reasonFor = async (node: PlacedNode) => {
    const member = members.get(shownAddress(node));
    if (member) return whyStillMember(member.each, member.id);
    if (cluster.nodes.some(({ id }) => id === node.id)) return whyStillMember(cluster, node.id);
    if (!look) return earlier.get(node.id);
    const reading = admins.get(node).then((admin) => readServerContents(admin));
    const contents = await resultWithin(systemRuntime, LOOK_TIMEOUT_MS, reading);
    return contents ? whyInUse(contents) : earlier.get(node.id);
  };
  const removed = removedNodes(await history.plan(cluster, migration.planId));
  const verdicts = await Promise.all(removed.map(async (node) => ({ node: node.id, reason: await reasonFor(node) })));
  return { ...migration, report: { ...report, ...switchOffVerdicts(verdicts) } };
}
