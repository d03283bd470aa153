import type { Settings } from '../settings.ts';
import type { Topology } from '../topology.ts';

export interface Timed {
  /** Called a few times a second. Whatever falls due before `soon`, the time of the next check, is due now. */
  checkDeadlines(now: number, soon: number): void;
}

export interface Flushable {
  flush(now: number): void;
}

/** What a handshake needs of the map feed. */
export interface MapSource {
  readonly topology: Topology;
  readonly credentials: { password: string };
  offerJson(json: string): void;
}

/** Whole milliseconds, never 0. */
export const clock = (): number => Math.ceil(performance.now());

/** Gives a client's connections one write in each turn of the event loop, one timer for all deadlines, and the map. */
export class WriteScheduler {
  readonly timed = new Set<Timed>();
  /** Is called when writes have begun to wait in vain for a replica. */
  onStalledWait = (): void => {};
  #due: Flushable[] = [];
  readonly #timer: NodeJS.Timeout;

  constructor(
    readonly settings: Settings,
    readonly maps: MapSource,
  ) {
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
