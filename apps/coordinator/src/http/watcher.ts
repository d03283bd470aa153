import type { ServerResponse } from 'node:http';
import type { Caller } from '../services/access/access.ts';

const STALL_MS = 60_000;

/** A map, serialised once for all watchers: in full and, where possible, as a change from the previous version. */
export interface MapFrames {
  version: number;
  whole: Buffer;
  change?: { base: number; frame: Buffer };
}

/** One event stream. While its socket is full, it keeps only the newest event of each kind, shared with the others. */
export class Watcher {
  readonly #waiting = new Map<string, Buffer>();
  #fullSince: number | undefined;
  #version = 0;

  constructor(
    private readonly response: ServerResponse,
    readonly caller: Caller,
    readonly wants: { only?: 'maps'; maps?: 'changes' },
  ) {
    response.on('drain', () => {
      const waiting = [...this.#waiting];
      this.#waiting.clear();
      this.#fullSince = undefined;
      for (const [kind, frame] of waiting) this.send(kind, frame);
    });
  }

  sendMap({ version, whole, change }: MapFrames): void {
    // A queued event may be replaced by a newer one, so it must be a whole map.
    const canFollow = this.wants.maps === 'changes' && this.#fullSince === undefined;
    this.send('map', canFollow && change?.base === this.#version ? change.frame : whole);
    this.#version = version;
  }

  send(kind: string, frame: Buffer): void {
    const { response } = this;
    if (response.writableEnded) return;
    if (this.#fullSince !== undefined) return void this.#waiting.set(kind, frame);
    // Corking and uncorking flushes at once. Node would wait for the next tick, while clients wait for a freeze to end.
    response.socket?.cork();
    const hasRoom = response.write(frame);
    response.socket?.uncork();
    // A frame above the high-water mark reports no room even when the kernel took all of it.
    if (!hasRoom && response.writableLength > 0) this.#fullSince = Date.now();
  }

  get isStalledOrExpired(): boolean {
    const now = Date.now();
    return now - (this.#fullSince ?? now) > STALL_MS || now > (this.caller.session?.expiresAt ?? now);
  }

  end(): void {
    if (this.#fullSince === undefined) this.response.end();
    else this.response.destroy();
  }
}
