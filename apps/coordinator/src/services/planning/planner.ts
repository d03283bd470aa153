import { randomUUID } from 'node:crypto';
import { type KeyMapping, parseSlots } from '@slotwise/placement';
import {
  type Check,
  NO_CHANGE_CHECK,
  type ClusterCompareRequest,
  type Comparison,
  type Plan,
  type PlanRequest,
  SlotwiseError,
  tableOf,
} from '@slotwise/protocol';
import { withAccepted } from '../../decide/accepted-checks.ts';
import { estimateSeconds, MIGRATIONS_CONSULTED, ranAtFullSpeed } from '../../decide/duration.ts';
import { askedMapping, isSameMapping } from '../../decide/routing.ts';
import { sealState } from '../../model/seal.ts';
import { layoutOf, sameLayout } from '../../model/layout.ts';
import { checkPlan } from '../../movers/checks.ts';
import { sealsCluster } from '../../movers/checks/outside-clients.ts';
import { chooseMovers } from '../../movers/choose-movers.ts';
import type { Detail, LoadEstimator, PlanningLoad } from '../diagnosis/load-estimator.ts';
import type { Controller } from '../../controller/controller.ts';
import { assertSparesKept, isStale } from '../../decide/start-migration.ts';
import type { Admins } from '../../redis/admins.ts';
import type { Newcomers } from '../../redis/newcomers.ts';
import type { Published } from '../../model/published.ts';
import type { HistoryStore } from '../../model/store.ts';
import type { Cluster, Layout } from '../../model/records.ts';
import { checkBalance, checkJustBalanced, checkRanges } from './balance-checks.ts';
import { previewMapping } from './mapping-preview.ts';
import { type MemberNode, membershipOf } from './membership.ts';
import { movedHomes } from './moved-homes.ts';
import { runPlacement } from './placement-pool.ts';
import { preview, summarise, summariseMapping } from './preview.ts';
import { chosenSlots, balancesByLoad, targetLayout } from './target-layout.ts';
import { assertOnlyField, assertOnlyMapping, resolveRequest } from './resolve-request.ts';
import { mappingAtEnd, reverseOrFinish } from './reverse-or-finish.ts';
import { trafficRange } from './traffic-range.ts';

/** After a balance by traffic, the next ones leave the slots that it moved alone for this long. */
const BALANCED_SLOTS_REST_MS = 10 * 60_000;

interface Draft {
  to: Layout;
  /** The mapping that the cluster is to have, if the request is about that. */
  keyMapping?: KeyMapping;
  /** Absent where the differences of the mapping say it all. */
  summary?: string;
  load: PlanningLoad;
  /** The checks that the plan being rechecked had accepted. */
  accepted?: string[];
  /** The request of the plan being rechecked. */
  origin?: PlanRequest;
  formerMover?: Plan['mover'];
  justBalanced?: number[];
}

const NO_CHANGE: Check = {
  name: NO_CHANGE_CHECK,
  verdict: 'fail',
  message: 'The cluster is already as this plan asks.',
};

/** Turns a requested change into a stored plan, and changes nothing else. */
export class Planner {
  constructor(
    private readonly controller: Controller,
    private readonly admins: Admins,
    private readonly newcomers: Newcomers,
    private readonly history: HistoryStore,
    private readonly load: LoadEstimator,
  ) {}

  async get(name: string, id: string): Promise<Plan> {
    const cluster = this.controller.cluster(name);
    const plan = await this.history.plan(cluster, id);
    const [migration] = (await this.history.migrations(cluster, { limit: 1, planId: id })).items;
    return { ...plan.view, stale: isStale(cluster, plan), migration };
  }

  async create(name: string, { accept, mover, ...asked }: PlanRequest, actor: string): Promise<Plan> {
    // Everything below is worked out from this one version. If the table changes meanwhile, the plan cannot start.
    const published = this.controller.current(name);
    const { cluster } = published;
    const from = layoutOf(cluster);
    const request = await resolveRequest(this.history, published, asked);
    const {
      to,
      keyMapping = cluster.keyMapping,
      summary,
      load,
      accepted = [],
      formerMover,
      origin = request,
      justBalanced = [],
    } = await this.#draft(published, request);
    const ofSlots = preview(from, to, load);
    const ofMapping = isSameMapping(keyMapping, cluster.keyMapping)
      ? undefined
      : await previewMapping(this.admins, published, keyMapping, ofSlots.nodes, load.biggestKeys);
    const work = { ...ofSlots, ...ofMapping, load: this.load.recent(name) };
    const isSame = sameLayout(from, to) && !ofMapping;
    const view: Plan = {
      id: randomUUID(),
      cluster: name,
      summary: isSame ? 'Nothing to change' : (summary ?? summariseMapping(work.keyMapping!.changes)),
      createdAt: new Date().toISOString(),
      createdBy: actor,
      baseVersion: cluster.version,
      ...work,
      homes: cluster.keyMapping.spread && movedHomes(cluster.keyMapping, published.table, tableOf(to), load),
      estimatedSeconds: 0,
      mover: mover ?? formerMover,
      trafficExcess: ofMapping ? undefined : trafficRange(work.nodes, load),
      checks: [],
      accept: [...new Set([...accepted, ...(accept ?? [])])],
      startable: true,
    };
    view.seals = (sealState(cluster) !== 'sealed' && sealsCluster(cluster, view)) || undefined;
    view.movers = await chooseMovers(this.admins, cluster, { view, from, to }, view.moves);
    view.estimatedSeconds = estimateSeconds(view, cluster, await this.#pastRuns(cluster));
    view.checks = [
      ...withAccepted(await checkPlan(this.controller.of(name), this.admins, { view, from, to }), view.accept),
      ...(ofMapping ? [] : checkBalance(view, request, cluster.keyMapping, load, () => this.load.hotSpots(name).keys)),
      ...checkJustBalanced(view, request, justBalanced.length),
      ...checkRanges(view, request, published.table),
    ];
    // Starting any plan seals the cluster, which is a change too.
    const seals = sealState(cluster) === 'due' && view.accept?.includes('outside-clients');
    if (isSame && !seals) view.checks.unshift(NO_CHANGE);
    view.startable = view.checks.every(({ verdict }) => verdict !== 'fail');
    await this.history.savePlan(cluster, { view, from, to, request: origin });
    return view;
  }

  async compare(name: string, asked: ClusterCompareRequest): Promise<Comparison> {
    const load = await this.load.forPlanning(name);
    const { cluster, table } = this.controller.current(name);
    const { keyMapping, strategy } = cluster;
    const before = cluster.nodes.map(({ id, weight }) => ({ id, weight }));
    return runPlacement('compareOnCluster', { asked, keyMapping, strategy, current: table, before, load });
  }

  async #pastRuns(cluster: Cluster) {
    const { items } = await this.history.migrations(cluster, { limit: MIGRATIONS_CONSULTED });
    const runs = items.filter(ranAtFullSpeed).map(async ({ planId, report }) => ({
      work: (await this.history.plan(cluster, planId)).view,
      seconds: report!.actual.seconds,
    }));
    return Promise.all(runs);
  }

  async #justBalanced(cluster: Cluster): Promise<number[]> {
    const { items } = await this.history.migrations(cluster, { limit: MIGRATIONS_CONSULTED });
    const recent = items.filter(
      ({ slotsMoved, finishedAt }) =>
        slotsMoved > 0 && finishedAt && Date.now() - Date.parse(finishedAt) < BALANCED_SLOTS_REST_MS,
    );
    const plans = await Promise.all(recent.map(async ({ planId }) => (await this.history.plan(cluster, planId)).view));
    const owners = tableOf(cluster);
    return plans
      .filter(
        ({ strategy, nodes }) => strategy.balanceBy === 'traffic' && nodes.every(({ change }) => change === 'kept'),
      )
      .flatMap(({ moves }) =>
        moves.flatMap(({ slots, to }) => parseSlots(slots).filter((slot) => owners[slot] === to)),
      );
  }

  /** Works out the target layout. The whole request is validated before any node is contacted. */
  async #draft({ cluster, table }: Published, request: PlanRequest): Promise<Draft> {
    if (request.recheck !== undefined) return this.#draftAgain(cluster, request);
    if (request.reverse !== undefined || request.finish !== undefined) {
      const derived = await reverseOrFinish(this.history, cluster, table, request);
      return { ...derived, load: await this.#inspectAndMeasure(cluster, derived.to.nodes) };
    }
    if (request.keyMapping) {
      assertOnlyMapping(request);
      const keyMapping = askedMapping(cluster.keyMapping, request.keyMapping);
      return { to: layoutOf(cluster), keyMapping, load: await this.load.forPlanning(cluster.name, 'totals') };
    }
    const membership = membershipOf(cluster, request);
    const chosen = chosenSlots(request, membership.members);
    const detail = chosen.size > 0 || balancesByLoad(request, cluster.strategy) ? 'slots' : 'totals';
    const load = await this.#inspectAndMeasure(cluster, membership.members, detail);
    const justBalanced = detail === 'slots' ? await this.#justBalanced(cluster) : [];
    const to = await targetLayout({ cluster, table, request, ...membership, chosen, load, justBalanced });
    return {
      to,
      load,
      justBalanced,
      summary: summarise(request, layoutOf(cluster), new Map([...chosen].filter(([slot, id]) => table[slot] !== id))),
    };
  }

  async #draftAgain(cluster: Cluster, asked: PlanRequest): Promise<Draft> {
    assertOnlyField(asked, 'recheck', 'another');
    const { view, from, to, request } = await this.history.plan(cluster, asked.recheck!.trim());
    if (!sameLayout(from, layoutOf(cluster))) {
      throw new SlotwiseError('plan-stale', 'The cluster has changed since that plan was made. Make a new one.');
    }
    // Nodes may have had their addresses or passwords changed since.
    const present = new Map(layoutOf(cluster).nodes.map((node) => [node.id, node]));
    const nodes = to.nodes.map((node) => ({
      ...(present.get(node.id) ?? node),
      weight: node.weight,
      slots: node.slots,
    }));
    const load = await this.#inspectAndMeasure(cluster, nodes, 'slots');
    return {
      to: { ...to, nodes },
      keyMapping: view.keyMapping && mappingAtEnd(cluster, view.keyMapping, 'after'),
      summary: view.summary,
      accepted: view.accept,
      origin: request,
      formerMover: view.mover,
      load,
    };
  }

  /** Checks that the nodes to be added are fit to join, and measures the present ones. */
  async #inspectAndMeasure(cluster: Cluster, members: readonly MemberNode[], detail?: Detail) {
    const present = new Set(cluster.nodes.map(({ id }) => id));
    const newcomers = members.filter(({ id }) => !present.has(id));
    assertSparesKept(cluster, newcomers);
    await this.newcomers.inspectAdditions(newcomers, cluster);
    return this.load.forPlanning(cluster.name, detail);
  }
}
