import type { OutgoingHttpHeaders } from 'node:http';
import { changeBetween, type ClusterMap, HEARTBEAT_MS, type Migration, SlotwiseError } from '@slotwise/protocol';
import type { FastifyReply } from 'fastify';
import type { Caller } from '../services/access/access.ts';
import type { Coordinator } from '../coordinator.ts';
import { mapOf } from '../model/map-document.ts';
import type { Published } from '../model/published.ts';
import { type MapFrames, Watcher } from './watcher.ts';

const MAX_WATCHERS = 50_000;
/**
 * Watchers are told to spread their reconnections over this long for each of them, so that a restart is not swamped.
 */
const RECONNECT_MS_PER_WATCHER = 2;
const SHORTEST_RECONNECT_MS = 250;
const LONGEST_RECONNECT_MS = 30_000;
/** A client that hears this no more asks a replica whether its server is still the primary, and then stops reading. */
const CURRENT_EVERY_MS = 2000;

const STREAM_HEADERS = {
  'content-type': 'text/event-stream',
  'cache-control': 'no-store, no-transform',
  'x-accel-buffering': 'no',
};

const frameOf = (event: string, json: string) => Buffer.from(`event: ${event}\ndata: ${json}\n\n`);

/** One cluster's watchers, and the map that they were last sent. */
class ClusterWatchers {
  readonly watchers = new Set<Watcher>();
  frames!: MapFrames;
  #map: ClusterMap | undefined;

  constructor(published: Published) {
    this.announce(published);
  }

  announce({ cluster, mapText }: Published): void {
    const map = mapOf(cluster);
    const change = this.#map && changeBetween(this.#map, map);
    this.#map = map;
    this.frames = {
      version: map.version,
      whole: frameOf('map', mapText),
      change: change && { base: change.base, frame: frameOf('map-change', JSON.stringify(change)) },
    };
    for (const watcher of this.watchers) watcher.sendMap(this.frames);
  }

  /** Tells clients that their map is still the newest, if a failover could leave them on a former primary. */
  confirm(): void {
    if (!this.#map!.nodes.some((node) => node.waitForReplica)) return;
    const frame = frameOf('current', String(this.frames.version));
    for (const watcher of this.watchers) if (watcher.wants.only) watcher.send('current', frame);
  }
}

/**
 * Serves every cluster's event streams. An event is serialised once, and written to the sockets before `emit` returns.
 */
export class EventStreams {
  readonly #byCluster = new Map<string, ClusterWatchers>();
  readonly #heartbeat = setInterval(() => this.#sendHeartbeats(), HEARTBEAT_MS).unref();
  readonly #confirmations = setInterval(() => this.#confirmMaps(), CURRENT_EVERY_MS).unref();
  /** Recent revocations are kept, since a token can be revoked between its check and the start of its stream. */
  readonly #justEnded = new Set<(caller: Caller) => boolean>();
  #count = 0;

  constructor(private readonly coordinator: Pick<Coordinator, 'maps' | 'progress' | 'access' | 'election'>) {
    coordinator.maps.on('deleted', (name) => this.#dismiss(name));
    coordinator.maps.on('map', (published) => this.#byCluster.get(published.cluster.name)?.announce(published));
    coordinator.progress.on('progress', (migration) => this.#progress(migration));
    coordinator.access.on('ended', (isEnded) => {
      this.#endWhere(({ caller }) => isEnded(caller));
      this.#justEnded.add(isEnded);
      setTimeout(() => this.#justEnded.delete(isEnded), HEARTBEAT_MS).unref();
    });
  }

  countOf(name: string): number {
    return this.#byCluster.get(name)?.watchers.size ?? 0;
  }

  watch(name: string, wants: Watcher['wants'], caller: Caller, reply: FastifyReply): FastifyReply {
    const published = this.coordinator.maps.current(name);
    if ([...this.#justEnded].some((isEnded) => isEnded(caller))) {
      throw new SlotwiseError('unauthorized', 'The token has been revoked, or the session has ended.');
    }
    if (this.#count >= MAX_WATCHERS) {
      throw new SlotwiseError('too-many-requests', `A coordinator serves at most ${MAX_WATCHERS} event streams.`);
    }
    const response = reply.hijack().raw;
    if (response.destroyed) return reply;
    response.writeHead(200, reply.headers(STREAM_HEADERS).getHeaders() as OutgoingHttpHeaders);
    const watcher = new Watcher(response, caller, wants);
    const group = this.#byCluster.get(name) ?? new ClusterWatchers(published);
    this.#byCluster.set(name, group);
    group.watchers.add(watcher);
    this.#count++;
    response.on('close', () => {
      this.#count--;
      group.watchers.delete(watcher);
      if (group.watchers.size === 0 && this.#byCluster.get(name) === group) this.#byCluster.delete(name);
    });
    watcher.sendMap(group.frames);
    watcher.send('heartbeat', this.#heartbeatFrame());
    return reply;
  }

  /** Tells a migration's progress to the watchers of its cluster. */
  #progress(migration: Migration): void {
    const frame = frameOf('migration', JSON.stringify(migration));
    for (const watcher of this.#byCluster.get(migration.cluster)?.watchers ?? []) {
      if (!watcher.wants.only) watcher.send('migration', frame);
    }
  }

  /** Ends a cluster's streams, so that none hears of a later cluster with the same name. */
  #dismiss(name: string): void {
    for (const watcher of this.#byCluster.get(name)?.watchers ?? []) watcher.end();
    this.#byCluster.delete(name);
  }

  close(): void {
    clearInterval(this.#heartbeat);
    clearInterval(this.#confirmations);
    this.#endWhere(() => true);
  }

  *#all(): Generator<Watcher> {
    for (const { watchers } of this.#byCluster.values()) yield* watchers;
  }

  #confirmMaps(): void {
    // A coordinator that has lost the database cannot know that another has not replaced a primary.
    if (this.coordinator.election.outage) return;
    for (const group of this.#byCluster.values()) group.confirm();
  }

  #sendHeartbeats(): void {
    this.#endWhere((watcher) => watcher.isStalledOrExpired);
    const frame = this.#heartbeatFrame();
    for (const watcher of this.#all()) watcher.send('heartbeat', frame);
  }

  #heartbeatFrame(): Buffer {
    return Buffer.from(
      `retry: ${Math.min(LONGEST_RECONNECT_MS, SHORTEST_RECONNECT_MS + this.#count * RECONNECT_MS_PER_WATCHER)}\n\n`,
    );
  }

  #endWhere(test: (watcher: Watcher) => boolean): void {
    for (const watcher of this.#all()) if (test(watcher)) watcher.end();
  }
}
