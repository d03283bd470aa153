import { MAP_KEY, type MapNode } from '@slotwise/protocol/wire';
import { backoff } from '../wait.ts';
import { Connection } from '../connections/connection.ts';
import { addressOf } from '../connections/node-connections.ts';
import { clock } from '../clock.ts';
import type { WriteScheduler } from '../connections/write-scheduler.ts';
import { ignore } from '../errors.ts';
import type { MapFeed } from './map-feed.ts';

/** A live feed nearly always brings the map within this time, which spares the nodes a connection from each client. */
const FEED_HEAD_START_MS = 8;
const ASK_COORDINATOR_EVERY_MS = 3000;

/** While calls wait, reads the nodes' copies of the map, which is how a client moves on without the coordinator. */
export class NodeMapPoller {
  #timer: NodeJS.Timeout | undefined;
  #round = 0;
  #askCoordinatorAt = 0;
  readonly #observers = new Map<string, Connection>();

  constructor(
    private readonly scheduler: WriteScheduler,
    private readonly feed: MapFeed,
    /** The nodes that calls are waiting for. Polling ends when there is none. */
    private readonly awaited: () => MapNode[],
  ) {}

  /** Starts polling, or returns to the shortest interval. */
  start(): void {
    if (this.#timer && this.#round === 0) return;
    if (!this.#timer) this.#askCoordinatorAt = clock() + backoff(0, ASK_COORDINATOR_EVERY_MS, Infinity);
    clearTimeout(this.#timer);
    this.#round = 0;
    this.#timer = setTimeout(this.#poll, this.feed.isLive ? FEED_HEAD_START_MS : 0);
  }

  readonly #poll = () => {
    const awaited = this.awaited();
    if (awaited.length === 0) return this.stop();
    const { nodes } = this.feed.topology.map;
    // A node that is dead, or has left the cluster, cannot tell what became of its slots. Another may.
    const anyOther = this.#round > 1 ? [nodes[Math.floor(Math.random() * nodes.length)]!] : [];
    for (const node of [...awaited, ...anyOther]) void this.#read(node, awaited.includes(node));
    if (clock() >= this.#askCoordinatorAt) {
      this.#askCoordinatorAt = clock() + ASK_COORDINATOR_EVERY_MS;
      void this.feed.askCoordinator();
    }
    this.#timer = setTimeout(this.#poll, backoff(this.#round++, this.feed.isLive ? 16 : 2, 200));
  };

  /** Reads every node's copy once, on connections of its own. */
  async readAll(): Promise<void> {
    const read = async (node: MapNode) => {
      const observer = this.#dial(node);
      await this.#offerCopy(observer).catch(ignore);
      observer.close();
    };
    await Promise.all(this.feed.topology.map.nodes.map(read));
  }

  #dial(node: MapNode): Connection {
    return new Connection(this.scheduler, { node, role: 'observer', context: { db: 0 } });
  }

  async #offerCopy(observer: Connection): Promise<void> {
    await observer.opened;
    const json = await observer.ask<string | null>('get', MAP_KEY);
    if (json) this.feed.offerJson(json);
  }

  async #read(node: MapNode, keep: boolean): Promise<void> {
    const address = addressOf(node);
    let observer = this.#observers.get(address);
    if (observer && !observer.cause && !(observer.isOpen && observer.isIdle)) return;
    if (!observer?.isOpen) {
      observer = this.#dial(node);
      this.#observers.set(address, observer);
    }
    try {
      await this.#offerCopy(observer);
      if (!keep) observer.close();
    } catch {
      observer.close();
    }
  }

  stop(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    for (const observer of this.#observers.values()) observer.close();
    this.#observers.clear();
  }
}
