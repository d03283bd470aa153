import { isDeepStrictEqual } from 'node:util';
import { SLOT_COUNT } from '@slotwise/placement';
import { type Databases, type HotSpots, messageOf, type Plan, type SlotLoad } from '@slotwise/protocol';
import { LRUCache } from 'lru-cache';
import pLimit from 'p-limit';
import { primaryAddress } from '../../model/address.ts';
import { type Info, keyCount } from '../../redis/connection.ts';
import type { Controller } from '../../controller/controller.ts';
import type { Admins } from '../../redis/admins.ts';
import { total } from '../../model/figures.ts';
import type { Published } from '../../model/published.ts';
import type { ClusterNode } from '../../model/records.ts';
import type { ClientReports } from './client-reports.ts';
import { BIG_KEYS_SHOWN, type SampledKey } from './database-sample.ts';
import { databaseViews } from './database-views.ts';
import type { Health } from './health.ts';
import { type KeyListener, type SampleLimits, type NodeSample, sampleNode } from './node-sample.ts';
import { ownedSlots, sumOver } from './owned-slots.ts';

/** A sample is used again while the node's slots are the same, and its keys and memory within this share. */
const DRIFT = 0.01;
/** Sampling itself changes a node's memory by this much, through its buffers and scripts. */
const MEMORY_NOISE = 128 * 1024;
const FRESH_MS = 60_000;
const MONITORING_FRESH_MS = 5 * 60_000;

/**
 * A `totals` sample is accurate only when summed over many slots, and costs a tenth as much. `monitoring` takes such a
 * sample too, and reuses any for minutes, so that a scrape of the metrics costs the nodes little.
 */
export type Detail = 'slots' | 'totals' | 'monitoring';

const limitsFor = (nodes: number, detail: Detail): SampleLimits => ({
  enough: detail === 'slots' ? Infinity : 5000,
  sample: Math.min(50_000, Math.max(1000, 400_000 / nodes)),
  search: Math.min(2_000_000, 10_000_000 / nodes),
});

function hasSimilarSize(a: Info, b: Info, databases: number[]): boolean {
  const near = (x: number, y: number, noise = 0) => Math.abs(x - y) <= Math.max(x * DRIFT, noise);
  return (
    databases.every((db) => near(keyCount(a, [db]), keyCount(b, [db]))) &&
    near(Number(a.used_memory_dataset), Number(b.used_memory_dataset), MEMORY_NOISE)
  );
}

/** Whether a node's last sample will do. `if-similar` means that it will if the node's size has hardly changed. */
export function reuseOf(sample: NodeSample | undefined, slots: string, detail: Detail, now: number) {
  if (sample?.slots !== slots) return 'no';
  if (detail === 'monitoring' && now - sample.at < MONITORING_FRESH_MS) return 'yes';
  return now - sample.at < FRESH_MS && (detail === 'totals' || !sample.rough) ? 'if-similar' : 'no';
}

const zeroForEachSlot = () => new Array<number>(SLOT_COUNT).fill(0);

function sizesBySlot(samples: NodeSample[], mostBigKeys: number): Omit<SlotLoad, 'callsPerSecond'> {
  const [keys, bytes] = [zeroForEachSlot(), zeroForEachSlot()];
  for (const sample of samples) {
    ownedSlots(sample).forEach((slot, index) => {
      keys[slot] = Math.round(sample.keys[index]! * 100) / 100;
      bytes[slot] = Math.round(sample.bytes[index]!);
    });
  }
  return {
    sampledAt: new Date(Math.min(Date.now(), ...samples.map(({ at }) => at))).toISOString(),
    keys,
    bytes,
    biggestKeys: samples
      .flatMap(({ biggestKeys }) => biggestKeys)
      .sort((a, b) => b.bytes - a.bytes)
      .slice(0, mostBigKeys),
  };
}

/** The load that a plan is made from. Its `callsPerSecond` are the present total, shared as over the last minutes. */
export interface PlanningLoad extends SlotLoad {
  /** See `TrafficShares`. */
  trafficVariance: number;
  /** Each slot's calls a second in the clients' latest reports alone. */
  latestCalls: number[];
}

/** Estimates the keys, bytes and traffic of each slot. Nodes are sampled only on request. */
export class LoadEstimator {
  readonly #samples = new LRUCache<string, Promise<NodeSample | undefined>>({ max: 5000 });
  readonly #limit = pLimit(16);

  constructor(
    private readonly controller: Controller,
    private readonly admins: Admins,
    private readonly health: Health,
    private readonly clients: ClientReports,
  ) {}

  /** Estimates each slot's load. For a node that cannot be reached, its last sample is used if there is one. */
  async of(name: string): Promise<SlotLoad> {
    return this.bySlot(name, [...(await this.samples(name)).values()]);
  }

  async databases(name: string): Promise<Databases> {
    return databaseViews(this.controller.current(name), await this.samples(name, 'totals'));
  }

  async forPlanning(name: string, detail?: Detail): Promise<PlanningLoad> {
    // Keep every big key, since the biggest keys that move may not be the cluster's biggest.
    const sizes = sizesBySlot([...(await this.samples(name, detail)).values()], Infinity);
    const published = this.controller.current(name);
    const latestCalls = Array.from(this.clients.slotRates(published.cluster));
    const { shares, variance } = this.clients.recentShares(published);
    const calls = total(latestCalls);
    return {
      callsPerSecond: latestCalls.map((_, slot) => shares[slot]! * calls),
      trafficVariance: variance,
      latestCalls,
      ...sizes,
    };
  }

  bySlot(name: string, samples: NodeSample[]): SlotLoad {
    return { callsPerSecond: this.#callsPerSecond(name), ...sizesBySlot(samples, BIG_KEYS_SHOWN) };
  }

  /** Commands a second over the whole cluster, now and over the last day. */
  recent(name: string): Plan['load'] {
    return this.health.traffic(this.controller.cluster(name));
  }

  hotSpots(name: string, callsPerSecond = this.#callsPerSecond(name)): HotSpots {
    return this.clients.hotSpots(this.controller.current(name), callsPerSecond);
  }

  /**
   * Samples every node anew, and gives the keys themselves, of all listed databases. Reserved keys, and those on a node
   * that does not own them, are left out. So are the keys of a node that cannot be reached.
   */
  async sampledKeys(name: string): Promise<SampledKey[]> {
    const found: SampledKey[][] = [];
    await this.samples(name, 'slots', (keys) => found.push(keys));
    return found.flat();
  }

  /** Gives a current sample of each node, by node id. */
  async samples(name: string, detail: Detail = 'slots', onKeys?: KeyListener): Promise<Map<string, NodeSample>> {
    const published = this.controller.current(name);
    const { id, nodes, keyMapping } = published.cluster;
    const sampling = nodes.map(async (node) => {
      const entry = `${id} ${node.id}`;
      // Callers queue behind one another, so that many of them cost a node one sample.
      const next = Promise.resolve(this.#samples.get(entry)).then((last) =>
        this.#refresh(
          published,
          node,
          detail,
          isDeepStrictEqual(last?.keyMapping, keyMapping) ? last : undefined,
          onKeys,
        ),
      );
      this.#samples.set(entry, next);
      const sample = await next;
      return sample?.slots === node.slots ? [[node.id, sample] as const] : [];
    });
    return new Map((await Promise.all(sampling)).flat());
  }

  async #refresh(
    published: Published,
    node: ClusterNode,
    detail: Detail,
    previous?: NodeSample,
    onKeys?: KeyListener,
  ): Promise<NodeSample | undefined> {
    const { cluster, databases } = published;
    if (this.health.liveness(cluster, node.id)?.isLive === false) return previous;
    const reuse = onKeys ? 'no' : reuseOf(previous, node.slots, detail, Date.now());
    if (reuse === 'yes') return previous;
    try {
      const admin = await this.admins.get(primaryAddress(node));
      const sizeFields = ['used_memory_dataset', ...databases.map((db) => `db${db}`)];
      if (
        reuse === 'if-similar' &&
        hasSimilarSize(previous!.info, await admin.infoFields(sizeFields, 'memory', 'keyspace'), databases)
      )
        return previous;
      const info = await admin.infoFields([...sizeFields, 'valkey_version'], 'server', 'memory', 'keyspace');
      const limits = limitsFor(cluster.nodes.length, detail);
      const request = { published, node, admin, info, limits, previous, onKeys };
      const statistics = this.health.statistics(cluster, node.id);
      return await this.#limit(() =>
        statistics.whileSampling((countCommands) => sampleNode({ ...request, countCommands })),
      );
    } catch (error) {
      this.controller.ports.log.warn({ cluster: cluster.name, node: node.id }, `Node not sampled. ${messageOf(error)}`);
      return previous;
    }
  }

  /**
   * Gives each slot's traffic as the SDKs reported it, plus the node's unreported traffic spread evenly over its
   * slots.
   */
  #callsPerSecond(name: string): number[] {
    const cluster = this.controller.cluster(name);
    const reported = this.clients.slotRates(cluster);
    const rates = zeroForEachSlot();
    for (const node of cluster.nodes) {
      const slots = ownedSlots(node);
      const rest = Math.max(0, this.health.nodeTraffic(cluster, node.id) - sumOver(slots, reported));
      for (const slot of slots) rates[slot] = Math.round((reported[slot]! + rest / slots.length) * 1e4) / 1e4;
    }
    return rates;
  }
}
