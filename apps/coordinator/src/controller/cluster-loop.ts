import { formatSlots } from '@slotwise/placement';
import { messageOf } from '@slotwise/protocol';
import type { ClusterAction } from '../decide/actions.ts';
import { assertMayFailOver, lendSlots, slotsAway } from '../decide/cache-failover.ts';
import { type ClusterContext, decideCluster } from '../decide/cluster.ts';
import { beginSweep, isSweepDue } from '../decide/reassign-slots.ts';
import { followSentinels, sentinelsHaveNews } from '../decide/replace-primary.ts';
import { primaryAddress, shownAddress } from '../model/address.ts';
import { nodeOf } from '../model/cluster.ts';
import { resultWithin } from '../model/runtime.ts';
import type { ClusterController } from './cluster-controller.ts';
import { sealIfClear } from './seal-cluster.ts';
import { reassignSlots } from './reassign-slots.ts';
import { switchOver } from './switchover.ts';

const PRESENT_PRIMARY_TIMEOUT_MS = 1000;

/** Decides on a cluster as a whole, once an interval and after each commit or task, and runs what is due. */
export class ClusterLoop {
  /** The goals whose last try failed, each with the reason. */
  readonly blockedGoals = new Map<string, string>();
  readonly #running = new Set<string>();
  /** When each goal may be tried again, by `Runtime.elapsed`. */
  readonly #notBefore = new Map<string, number>();
  #cancelTimer: (() => void) | undefined;

  constructor(private readonly cluster: ClusterController) {}

  start(): void {
    const { runtime, timings } = this.cluster.ports;
    this.#cancelTimer = runtime.setTimer(timings.intervalMs, () => this.start());
    this.decide();
  }

  stop(): void {
    this.#cancelTimer?.();
    this.#cancelTimer = undefined;
  }

  decide(): void {
    const context = this.#context();
    const actions = decideCluster(this.cluster.record, context);
    const goals = new Set(actions.map(({ goal }) => goal));
    for (const goal of this.blockedGoals.keys()) if (!goals.has(goal)) this.blockedGoals.delete(goal);
    for (const [goal, at] of this.#notBefore) if (at <= context.elapsed) this.#notBefore.delete(goal);
    for (const action of actions) {
      if (!this.#running.has(action.goal) && !this.#notBefore.has(action.goal)) void this.#try(action, context.elapsed);
    }
  }

  #context(): ClusterContext {
    const { cluster } = this;
    const { runtime, timings } = cluster.ports;
    return {
      livenessOf: (node) => cluster.livenessOf(node),
      keysOf: (node) => cluster.loopOf(node).keys,
      failoverContextOf: (node) => cluster.loopOf(node).failoverContext(),
      freezeOwners: cluster.freezeOwners,
      isMigrating: cluster.migration !== undefined,
      failoverAfterMs: timings.failoverAfterMs,
      now: runtime.now(),
      elapsed: runtime.elapsed(),
    };
  }

  async #try(action: ClusterAction, elapsed: number): Promise<void> {
    const { goal, retryAfterMs = this.cluster.ports.timings.intervalMs / 2 } = action;
    this.#running.add(goal);
    this.#notBefore.set(goal, elapsed + retryAfterMs);
    try {
      await this.#perform(action);
      this.blockedGoals.delete(goal);
    } catch (error) {
      const { name, ports } = this.cluster;
      if (!this.blockedGoals.has(goal)) ports.log.warn({ cluster: name }, `Cannot yet ${goal}. ${messageOf(error)}`);
      this.blockedGoals.set(goal, messageOf(error));
    } finally {
      this.#running.delete(goal);
    }
  }

  #perform(action: ClusterAction): Promise<unknown> {
    const { cluster } = this;
    switch (action.type) {
      case 'commit':
        return cluster.commit(action.transition);
      case 'fence-live-nodes':
        return cluster.fenceLiveNodes(action.transition);
      case 'follow-sentinels':
        // A failover is followed as soon as it is announced, since the former primary takes writes until then that are lost.
        cluster.ports.servers.listenToSentinels(nodeOf(cluster.record, action.node).sentinel!, () => {
          if (this.#cancelTimer) this.#followSentinels(action.node).catch(() => {});
        });
        return this.#followSentinels(action.node);
      case 'seal-if-clear':
        return sealIfClear(cluster);
      case 'fail-over':
        return this.#failOver(action.dead);
      case 'switch-over':
        return switchOver(cluster, action.node, shownAddress(action.to), `The disk of node ${action.node} failed.`);
      case 'fail-back':
        return cluster.tasks.run(() => this.#failBack(action.node, action.goal));
      case 'sweep':
        return cluster.tasks.run(async (signal) => {
          const { node, keys } = cluster.loopOf(action.node);
          const isDue = !signal.aborted && !cluster.migration && isSweepDue(cluster.record, node, keys);
          if (!isDue) return;
          // A user that has just lost its trust is sealed first, or it could write behind the sweep.
          await cluster.reconcile([action.node]);
          await cluster.commit(beginSweep(action.node));
          await cluster.ports.tasks.sweep(cluster, action.node, signal);
        });
    }
  }

  async #followSentinels(id: string): Promise<void> {
    const { cluster } = this;
    const { servers, runtime } = cluster.ports;
    const node = nodeOf(cluster.record, id);
    const primary = await servers.askSentinels(primaryAddress(node), node.sentinel!);
    if (!sentinelsHaveNews(node, primary)) return;
    const seen = await (await servers.connect(primary)).observe();
    const asking = async () => (await (await servers.connect(primaryAddress(node))).readVitals()).runId;
    const presentRunId =
      seen.runId === node.primary.runId
        ? seen.runId
        : await resultWithin(runtime, PRESENT_PRIMARY_TIMEOUT_MS, asking());
    await cluster.commit(followSentinels({ node, primary, seen, presentRunId }, cluster.ownerOf, runtime.now()));
  }

  #failOver(dead: string[]): Promise<void> {
    const reason = `The slots of ${dead.join(', ')} went to the other nodes, after a long silence`;
    return reassignSlots(this.cluster, {
      dead,
      reason,
      audit: { action: 'failOver', detail: `${reason}.` },
      assertAllowed: (record) => assertMayFailOver(record, dead, this.#context()),
      settle: (after, before) => lendSlots(after, before, dead),
    });
  }

  async #failBack(id: string, goal: string): Promise<void> {
    const { cluster } = this;
    // Another migration got in first. This one is tried again as soon as that has ended, without the usual delay.
    if (cluster.migration) return void this.#notBefore.delete(goal);
    const away = slotsAway(nodeOf(cluster.record, id));
    if (away.length > 0) await cluster.ports.tasks.startFailback(cluster.name, id, formatSlots(away));
  }
}
