import { clock } from '../clock.ts';
import type { Settings } from '../settings.ts';
import type { Topology } from '../topology.ts';
import { FormerConnections } from './former-connections.ts';

export interface Timed {
  /** Is called a few times a second. `soon` is the time of the next check, so a deadline before it counts as passed. */
  checkDeadlines(now: number, soon: number): void;
}

export interface Flushable {
  flush(now: number): void;
}

/** What a connection needs of the map feed. */
export interface MapSource {
  readonly topology: Topology;
  readonly credentials: { password: string };
  /** When a coordinator last said that the map is the newest. */
  readonly confirmedAt: number;
  offerJson(json: string): void;
}

/**
 * Flushes all of a client's connections once in each turn of the event loop, and checks every deadline with one timer.
 * It also carries the settings and the map, which every connection needs.
 */
export class WriteScheduler {
  readonly timed = new Set<Timed>();
  readonly former: FormerConnections;
  /** Is called when a WAIT for a replica has timed out. */
  onStalledWait = (): void => {};
  #due: Flushable[] = [];
  readonly #timer: NodeJS.Timeout;

  constructor(
    readonly settings: Settings,
    readonly maps: MapSource,
  ) {
    this.former = new FormerConnections(maps);
    const everyMs = Math.ceil(Math.min(100, settings.commandTimeout / 10));
    const checkDeadlines = () => {
      const now = clock();
      for (const item of this.timed) item.checkDeadlines(now, now + everyMs);
    };
    // After a stall of the event loop, replies that have arrived are read before anything is called late.
    this.#timer = setInterval(() => setImmediate(checkDeadlines), everyMs);
  }

  /** Flushes at the end of this turn, by when every socket's replies have been read and have led to new calls. */
  flushSoon(connection: Flushable): void {
    if (this.#due.push(connection) === 1) setImmediate(this.flush);
  }

  readonly flush = () => {
    const due = this.#due;
    this.#due = [];
    const now = clock();
    for (const connection of due) connection.flush(now);
  };

  close(): void {
    clearInterval(this.#timer);
  }
}
