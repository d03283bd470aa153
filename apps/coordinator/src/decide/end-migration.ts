// What the end of a migration does to its cluster and its own record.
import { parseSlots, type SlotMove } from '@slotwise/placement';
import { counted, type Migration, type MigrationReport, tableOf } from '@slotwise/protocol';
import { type Change, COORDINATOR_ACTOR } from '../model/change.ts';
import { leavingServers, withTombstones } from '../model/cluster.ts';
import { placedNodeOf } from '../model/layout.ts';
import type { Cluster, ClusterNode, StoredMigration, StoredPlan } from '../model/records.ts';
import { formerSlotOf, withSlotsMoved } from './leftovers.ts';
import { removedNodes, switchOffVerdicts, whyStillMember } from './removed-servers.ts';
import { stillSealed } from './seal/open-server.ts';

type Ending = Partial<Change> & { view: Partial<Migration> };

/** Whether the plan was carried out. A migration that was stopped after its last commit has nothing to undo. */
export const isPlanCarriedOut = ({ checked, stopping, view }: StoredMigration, remainingMoves: number): boolean =>
  view.keyMapping
    ? view.keyMapping.version !== undefined
    : checked === true && remainingMoves === 0 && (view.slotsTotal > 0 || !stopping);

/** Whether a node can leave: it has no slots, no held keys and no sweep due. */
const isClear = ({ holds }: Cluster, node: ClusterNode): boolean =>
  node.slots === '' && !node.needsSweep && !holds.some((hold) => hold.node === node.id);

/** Whether a node that the plan removes can leave. Unlike `isClear`, it does not wait for a sweep. */
const isDrained = (cluster: Cluster, node: ClusterNode): boolean => isClear(cluster, { ...node, needsSweep: false });

function completed(cluster: Cluster, plan: StoredPlan): Cluster {
  const weights = new Map(plan.to.nodes.map(({ id, weight }) => [id, weight]));
  return {
    ...cluster,
    strategy: plan.to.strategy,
    nodes: cluster.nodes
      .filter((node) => weights.has(node.id) || !isDrained(cluster, node))
      .map((node) => ({ ...node, weight: weights.get(node.id) ?? 0 })),
  };
}

/** New nodes that got nothing leave again, and become spares so that the plan is easy to repeat. */
function rolledBack(cluster: Cluster, plan: StoredPlan): Cluster {
  const former = new Set(plan.from.nodes.map(({ id }) => id));
  const unused = cluster.nodes.filter((node) => !former.has(node.id) && isClear(cluster, node));
  const spares = unused.map(placedNodeOf).map(({ slots, ordinal, ...input }) => input);
  return {
    ...cluster,
    nodes: cluster.nodes.filter((node) => !unused.includes(node)),
    spares: [...cluster.spares, ...spares],
  };
}

/** Gives the cluster the plan's weights and strategy if it was carried out, and lets go of the nodes that are to leave. */
export function updateMembership(cluster: Cluster, plan: StoredPlan, isCarriedOut: boolean, now: number): Change {
  const settled = isCarriedOut ? completed(cluster, plan) : rolledBack(cluster, plan);
  const staying = new Set(settled.nodes.map(({ id }) => id));
  const leaving = cluster.nodes.filter(({ id }) => !staying.has(id));
  if (leaving.length === 0) return { cluster: settled };
  return {
    cluster: withTombstones(settled, leaving.flatMap(leavingServers), now),
    reason: `Leaving: ${leaving.map(({ id }) => id).join(', ')}`,
  };
}

/** Ends the tidying of a `cache` that has to fail over. The nodes that may have leftovers are swept afterwards. */
export function leaveToSweeps(
  cluster: Cluster,
  plan: StoredPlan,
  { handovers, report }: StoredMigration,
  remaining: SlotMove[],
) {
  const sources = [...new Set(handovers.map(({ from }) => from))];
  const untidy = new Set([...sources, ...remaining.map(({ to }) => to)]);
  const nodes = cluster.nodes.map((node) => (untidy.has(node.id) ? { ...node, needsSweep: true } : node));
  const moves = handovers.map((handover) => ({ ...handover, slots: parseSlots(handover.slots) }));
  const notCleanedUp = sources.map((node) => ({ node, reason: 'The clean-up gave way to a failover.' }));
  return {
    cluster: withSlotsMoved({ ...cluster, nodes }, moves, cluster.version, formerSlotOf(plan)),
    record: { handovers: [] },
    report: { notCleanedUp: [...(report.notCleanedUp ?? []), ...notCleanedUp] },
  };
}

/** What stayed as it was, once a migration that stopped short has been tidied up. */
function stopReport(
  cluster: Cluster,
  plan: StoredPlan,
  { checked, report }: StoredMigration,
): MigrationReport['stopped'] {
  const [from, to, now] = [tableOf(plan.from), tableOf(plan.to), tableOf(cluster)];
  const stayed = new Map<string, number>();
  const targets = new Set(checked && plan.view.keyMapping ? plan.view.moves.map((move) => move.to) : []);
  for (const [slot, owner] of now.entries()) {
    if (owner !== from[slot] || owner === to[slot]) continue;
    stayed.set(owner, (stayed.get(owner) ?? 0) + 1);
    if (checked) targets.add(to[slot]!);
  }
  const mayHaveCopies = (id: string) =>
    cluster.nodes.some((node) => node.id === id && node.needsSweep) || report.kept.some(({ node }) => node === id);
  const joined = checked ? plan.to.nodes.map(({ id }) => id) : [];
  return {
    stayed: Array.from(stayed, ([node, slots]) => ({ node, slots })),
    copiesDiscardedOn: [...targets].filter((id) => !mayHaveCopies(id)),
    copiesLeftOn: [...targets].filter(mayHaveCopies),
    spares: cluster.spares.map(({ id }) => id).filter((id) => joined.includes(id)),
  };
}

export function endMigration(
  cluster: Cluster,
  plan: StoredPlan,
  record: StoredMigration,
  isCarriedOut: boolean,
  now: number,
): Ending {
  const { view, report, stopping } = record;
  const members = new Set(cluster.nodes.map(({ id }) => id));
  const found = new Map(report.notSafeToSwitchOff?.map(({ node, reason }) => [node, reason]));
  const verdictOf = ({ id }: { id: string }) => ({
    node: id,
    reason: members.has(id) ? whyStillMember(cluster, id) : found.get(id),
  });
  const seconds = view.startedAt ? (now - Date.parse(view.startedAt)) / 1000 : 0;
  const ending = withAudit(view, {
    state: isCarriedOut ? 'completed' : stopping,
    ...(isCarriedOut && { progress: 1 }),
    ...(isCarriedOut &&
      stopping && {
        reason: `${view.keyMapping ? 'The key mapping had already changed' : 'Every slot had already moved'} when it was stopped. ${view.reason}`,
      }),
    finishedAt: new Date(now).toISOString(),
    bytesPerSecond: 0,
    etaSeconds: undefined,
    report: {
      ...report,
      actual: { ...report.actual, slots: view.slotsMoved, bytes: view.bytesCopied, seconds },
      // A node that leaves gets one more sweep, which may have done what its clean-up could not.
      notCleanedUp: report.notCleanedUp?.filter(({ node }) => members.has(node) || found.has(node)),
      ...switchOffVerdicts(isCarriedOut ? removedNodes(plan).map(verdictOf) : []),
      stillSealed: stillSealed(cluster, [...plan.from.nodes, ...plan.to.nodes]),
      stopped: isCarriedOut ? undefined : stopReport(cluster, plan, record),
    },
  });
  if (stopping !== 'aborted' || view.startedBy !== COORDINATOR_ACTOR) return ending;
  // An operator who aborts a failback does not want it tried again.
  const targets = new Set(plan.view.moves.map(({ to }) => to));
  const nodes = cluster.nodes.map((node) => (targets.has(node.id) ? { ...node, lentSlots: undefined } : node));
  return { ...ending, cluster: { ...cluster, nodes } };
}

/** Fails a migration without tidying up. That is for an outdated database, where only the nodes know what really moved. */
export const abandonMigration = ({ view, report }: StoredMigration, reason: string, now: number): Ending =>
  withAudit(view, { state: 'failed', reason, finishedAt: new Date(now).toISOString(), report });

function withAudit(before: Migration, view: Partial<Migration>): Ending {
  const { id, state, slotsMoved, slotsTotal, keyMapping, reason = '' } = { ...before, ...view };
  const outcome = keyMapping
    ? `the key mapping ${keyMapping.version ? `changed in map ${keyMapping.version}` : 'unchanged'}`
    : `${slotsMoved} of ${counted(slotsTotal, 'slot')} moved`;
  const detail = `Migration ${id} ${state}, with ${outcome}. ${reason}`.trim();
  return { view, audit: { action: 'endMigration', detail } };
}
