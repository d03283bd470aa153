import type { OutgoingHttpHeaders } from 'node:http';
import { changeBetween, type ClusterMap, HEARTBEAT_MS, type Migration, SlotwiseError } from '@slotwise/protocol';
import type { FastifyReply } from 'fastify';
import type { Caller } from '../services/access/access.ts';
import type { Coordinator } from '../main.ts';
import type { Published } from '../model/published.ts';
import { type MapFrames, Watcher } from './watcher.ts';

const MAX_WATCHERS = 50_000;
/** Several times what it costs to take a watcher on, so that their return after a restart leaves room for other work. */
const RETURN_MS_EACH = 2;
const SHORTEST_RETURN_MS = 250;
const LONGEST_RETURN_MS = 30_000;

const frameOf = (event: string, json: string) => Buffer.from(`event: ${event}\ndata: ${json}\n\n`);

/** One cluster's watchers, and the map that they were last sent. */
class Audience {
  readonly watchers = new Set<Watcher>();
  frames!: MapFrames;
  #map: ClusterMap | undefined;

  constructor(published: Published) {
    this.announce(published);
  }

  announce({ mapText }: Published): void {
    const map = JSON.parse(mapText) as ClusterMap;
    const change = this.#map && changeBetween(this.#map, map);
    this.#map = map;
    this.frames = {
      version: map.version,
      whole: frameOf('map', mapText),
      change: change && { base: change.base, frame: frameOf('map-change', JSON.stringify(change)) },
    };
    for (const watcher of this.watchers) watcher.sendMap(this.frames);
  }
}

/** Every cluster's event streams. An event is serialised once, and is on the sockets when its emitter returns. */
export class Feed {
  readonly #audiences = new Map<string, Audience>();
  readonly #heartbeat = setInterval(() => this.#beat(), HEARTBEAT_MS).unref();
  #count = 0;

  constructor(private readonly coordinator: Coordinator) {
    coordinator.controller.on('map', (published) => this.#audiences.get(published.cluster.name)?.announce(published));
    coordinator.migrations.on('progress', (migration) => this.progress(migration));
    coordinator.access.on('ended', (isEnded) => this.#endWhere(({ caller }) => isEnded(caller)));
  }

  countOf(name: string): number {
    return this.#audiences.get(name)?.watchers.size ?? 0;
  }

  watch(name: string, wants: Watcher['wants'], caller: Caller, reply: FastifyReply): FastifyReply {
    const published = this.coordinator.controller.current(name);
    if (this.#count >= MAX_WATCHERS) {
      throw new SlotwiseError('too-many-requests', `A coordinator serves at most ${MAX_WATCHERS} event streams.`);
    }
    const response = reply.hijack().raw;
    if (response.destroyed) return reply;
    response.writeHead(200, {
      ...(reply.getHeaders() as OutgoingHttpHeaders),
      'content-type': 'text/event-stream',
      'cache-control': 'no-store, no-transform',
      'x-accel-buffering': 'no',
    });
    const watcher = new Watcher(response, caller, wants);
    const audience = this.#audiences.get(name) ?? new Audience(published);
    this.#audiences.set(name, audience);
    audience.watchers.add(watcher);
    this.#count++;
    response.on('close', () => {
      this.#count--;
      audience.watchers.delete(watcher);
      if (audience.watchers.size === 0 && this.#audiences.get(name) === audience) this.#audiences.delete(name);
    });
    watcher.sendMap(audience.frames);
    watcher.send('beat', this.#beatFrame());
    return reply;
  }

  /** Tells a migration's progress to the watchers of its cluster. */
  progress(migration: Migration): void {
    const frame = frameOf('migration', JSON.stringify(migration));
    for (const watcher of this.#audiences.get(migration.cluster)?.watchers ?? []) {
      if (!watcher.wants.only) watcher.send('migration', frame);
    }
  }

  /** Ends a cluster's streams, so that none hears of a later cluster with the same name. */
  dismiss(name: string): void {
    for (const watcher of this.#audiences.get(name)?.watchers ?? []) watcher.end();
    this.#audiences.delete(name);
  }

  close(): void {
    clearInterval(this.#heartbeat);
    this.#endWhere(() => true);
  }

  *#all(): Generator<Watcher> {
    for (const { watchers } of this.#audiences.values()) yield* watchers;
  }

  #beat(): void {
    this.#endWhere((watcher) => watcher.isSpent);
    const frame = this.#beatFrame();
    for (const watcher of this.#all()) watcher.send('beat', frame);
  }

  #beatFrame(): Buffer {
    return Buffer.from(`retry: ${Math.min(LONGEST_RETURN_MS, SHORTEST_RETURN_MS + this.#count * RETURN_MS_EACH)}\n\n`);
  }

  #endWhere(test: (watcher: Watcher) => boolean): void {
    for (const watcher of this.#all()) if (test(watcher)) watcher.end();
  }
}
