import { SLOT_COUNT } from '@slotwise/placement';
import { type ClientReport, type ClientView, type HotSpots, SlotwiseError } from '@slotwise/protocol';
import { LRUCache } from 'lru-cache';
import type { Published } from '../../model/published.ts';
import type { Cluster } from '../../model/records.ts';
import { SlotTraffic, type TrafficShares } from './slot-traffic.ts';

const CLIENTS_KEPT = 20_000;
const FORGET_AFTER_MS = 30_000;
const CLUSTERS_KEPT = 1000;
const SHORTEST_WINDOW_MS = 1000;
const HOT_SPOTS_SHOWN = 20;

type AboutFields = Omit<ClientView, 'id' | 'address' | 'lag' | 'lastSeenAt'>;
/** What a client says of itself. Every field is required, so that the compiler notices one that is not copied. */
type AboutClient = { [Field in keyof Required<AboutFields>]: AboutFields[Field] };

export interface KeyRate {
  key: string;
  db?: number;
  slot: number;
  rate: number;
}

interface Client {
  clusterId: string;
  id: string;
  address: string;
  lastSeenAt: number;
  about: AboutClient;
  /** How many of its reports named any traffic. */
  busyReports: number;
  /** This flat list holds pairs of a slot and its calls a second. */
  slotRates: Float32Array;
  keyRates: KeyRate[];
}

/** The first map with the cluster's present key mapping. The slots in reports on earlier maps say nothing any more. */
const mappingVersion = ({ groupsVersion = 0 }: Cluster) => groupsVersion;

/** The fields are named one by one, because copying the rest of an object is slow and thousands of clients report. */
function aboutClient(report: ClientReport): AboutClient {
  const { name, sdkVersion, kind, connections, mapVersion, countsWrites, calls, errors, redirects } = report;
  return { name, sdkVersion, kind, connections, mapVersion, countsWrites, calls, errors, redirects };
}

/** Keeps the SDKs' latest reports and the traffic that they sampled. It lives in memory only. */
export class ClientReports {
  readonly #clients = new LRUCache<string, Client>({ max: CLIENTS_KEPT, ttl: FORGET_AFTER_MS });
  readonly #traffic = new LRUCache<string, SlotTraffic>({ max: CLUSTERS_KEPT, memoMethod: () => new SlotTraffic() });

  report(cluster: Cluster, id: string, address: string, report: ClientReport): void {
    if (id.length > 100) throw new SlotwiseError('invalid-request', "A client's id has at most 100 characters.");
    const { windowMs } = report;
    const hasMapping = ({ mapVersion }: AboutClient | ClientReport) => mapVersion >= mappingVersion(cluster);
    const { hotKeys, slotCalls } = hasMapping(report) ? report : { hotKeys: [], slotCalls: [] };
    const entry = `${cluster.id} ${id}`;
    const previous = this.#clients.get(entry);
    const seconds = Math.max(windowMs, SHORTEST_WINDOW_MS) / 1000;
    // A report sent early, after a new map, covers too short a time to replace the previous traffic figures.
    const { slotRates, keyRates } =
      (windowMs < SHORTEST_WINDOW_MS && previous && hasMapping(previous.about) && previous) || {};
    const busyReports = (previous?.busyReports ?? 0) + Number(slotCalls.length > 0);
    // `SlotTraffic` keeps two halves. The id picks a client's first one, so that short-lived clients fill both.
    const turn = busyReports + id.charCodeAt(id.length - 1);
    this.#trafficOf(cluster).add(slotCalls, turn, Date.now());
    this.#clients.set(entry, {
      busyReports,
      clusterId: cluster.id,
      id,
      address,
      lastSeenAt: Date.now(),
      about: aboutClient(report),
      slotRates: slotRates?.length
        ? slotRates
        : Float32Array.from(slotCalls.flatMap(([slot, calls]) => [slot, calls / seconds])),
      keyRates: keyRates?.length
        ? keyRates
        : hotKeys.map(({ key, db, slot, calls }) => ({ key, db: db || undefined, slot, rate: calls / seconds })),
    });
  }

  #of(cluster: Cluster): Client[] {
    return [...this.#clients.values()].filter(({ clusterId }) => clusterId === cluster.id);
  }

  #withPresentMapping(cluster: Cluster): Client[] {
    return this.#of(cluster).filter(({ about }) => about.mapVersion >= mappingVersion(cluster));
  }

  #trafficOf(cluster: Cluster): SlotTraffic {
    return this.#traffic.memo(`${cluster.id} ${mappingVersion(cluster)}`);
  }

  /** The clients of a cluster, or only those that `isWanted` picks. */
  all(cluster: Cluster, isWanted: (about: AboutClient) => boolean = () => true): ClientView[] {
    return this.#of(cluster)
      .filter(({ about }) => isWanted(about))
      .map(({ id, address, lastSeenAt, about }) => ({
        id,
        address,
        lastSeenAt: new Date(lastSeenAt).toISOString(),
        lag: Math.max(0, cluster.version - about.mapVersion),
        ...about,
      }));
  }

  /** Gives the calls a second that clients have reported for each slot. */
  slotRates(cluster: Cluster): Float64Array {
    const rates = new Float64Array(SLOT_COUNT);
    for (const { slotRates } of this.#withPresentMapping(cluster)) {
      for (let at = 0; at < slotRates.length; at += 2) rates[slotRates[at]!]! += slotRates[at + 1]!;
    }
    return rates;
  }

  /** Gives the calls a second on each key that is among some client's busiest. */
  keyRates(cluster: Cluster): KeyRate[] {
    const keys = new Map<string, KeyRate>();
    for (const spot of this.#withPresentMapping(cluster).flatMap(({ keyRates }) => keyRates)) {
      const id = `${spot.db} ${spot.key}`;
      keys.set(id, { ...spot, rate: spot.rate + (keys.get(id)?.rate ?? 0) });
    }
    return [...keys.values()];
  }

  /** How calls were shared among the slots over the last minutes. */
  recentShares({ cluster, table }: Published): TrafficShares {
    return this.#trafficOf(cluster).estimate(table);
  }

  /** Gives the busiest keys and slots. Their shares are of the total of `rates`, which is each slot's traffic. */
  hotSpots({ cluster, table }: Published, rates: readonly number[]): HotSpots {
    const total = rates.reduce((sum, rate) => sum + rate, 0);
    const top = <Spot extends { slot: number; rate: number }>(spots: Spot[]) =>
      spots
        .filter(({ slot, rate }) => rate > 0 && table[slot] !== undefined)
        .sort((a, b) => b.rate - a.rate)
        .slice(0, HOT_SPOTS_SHOWN)
        .map(({ rate, ...spot }) => ({
          ...spot,
          node: table[spot.slot]!,
          callsPerSecond: rate,
          share: rate / Math.max(rate, total),
        }));

    const slots: { slot: number; rate: number }[] = [];
    this.slotRates(cluster).forEach((rate, slot) => rate > 0 && slots.push({ slot, rate }));
    return { keys: top(this.keyRates(cluster)), slots: top(slots) };
  }
}
