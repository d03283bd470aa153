import type { OutgoingHttpHeaders } from 'node:http';
import { HEARTBEAT_MS, type Migration, SlotwiseError } from '@slotwise/protocol';
import type { FastifyReply } from 'fastify';
import type { Caller } from '../access/access.ts';
import type { Coordinator } from '../coordinator.ts';
import type { Published } from '../publish/publisher.ts';
import { Watcher } from './watcher.ts';

const MAX_WATCHERS = 50_000;
const HEARTBEAT = Buffer.from(':\n\n');

const frameOf = (event: string, json: string) => Buffer.from(`event: ${event}\ndata: ${json}\n\n`);

/** Every cluster's event streams. An event is serialised once, and is on the sockets when its emitter returns. */
export class Feed {
  readonly #watchers = new Map<string, Set<Watcher>>();
  readonly #mapFrames = new WeakMap<Published, Buffer>();
  readonly #heartbeat = setInterval(() => this.#beat(), HEARTBEAT_MS).unref();
  #count = 0;

  constructor(private readonly coordinator: Coordinator) {
    coordinator.core.publisher.on('map', (published) => {
      for (const watcher of this.of(published.cluster.name)) watcher.send('map', this.#mapFrame(published));
    });
    coordinator.access.on('ended', (isEnded) => this.#endWhere(({ caller }) => isEnded(caller)));
  }

  of(name: string): ReadonlySet<Watcher> {
    return this.#watchers.get(name) ?? new Set();
  }

  watch(name: string, query: { only?: 'maps' }, caller: Caller, reply: FastifyReply): FastifyReply {
    const published = this.coordinator.core.publisher.current(name);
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
    const watcher = new Watcher(response, caller, query.only === 'maps');
    const watchers = this.#watchers.get(name) ?? new Set();
    this.#watchers.set(name, watchers.add(watcher));
    this.#count++;
    response.on('close', () => {
      this.#count--;
      watchers.delete(watcher);
      if (watchers.size === 0) this.#watchers.delete(name);
    });
    watcher.send('map', this.#mapFrame(published));
    return reply;
  }

  /** Tells a migration's progress to the watchers of its cluster. */
  progress(migration: Migration): void {
    const frame = frameOf('migration', JSON.stringify(migration));
    for (const watcher of this.of(migration.cluster)) if (!watcher.onlyMaps) watcher.send('migration', frame);
  }

  close(): void {
    clearInterval(this.#heartbeat);
    this.#endWhere(() => true);
  }

  #mapFrame(published: Published): Buffer {
    if (!this.#mapFrames.has(published)) this.#mapFrames.set(published, frameOf('map', published.mapText));
    return this.#mapFrames.get(published)!;
  }

  #beat(): void {
    this.#endWhere((watcher) => watcher.isSpent);
    for (const watchers of this.#watchers.values()) for (const watcher of watchers) watcher.send('beat', HEARTBEAT);
  }

  #endWhere(test: (watcher: Watcher) => boolean): void {
    for (const watchers of this.#watchers.values()) for (const watcher of watchers) if (test(watcher)) watcher.end();
  }
}
