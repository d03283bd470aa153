import type { ServerResponse } from 'node:http';
import type { Caller } from '../services/access/access.ts';

const STALL_MS = 60_000;

/** A map as events, made once for all watchers: whole, and as a change to the version before it where it can be. */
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
    // A waiting event may be overtaken by a newer one, so it must stand alone.
    const canFollow = this.wants.maps === 'changes' && this.#fullSince === undefined;
    this.send('map', canFollow && change?.base === this.#version ? change.frame : whole);
    this.#version = version;
  }

  send(kind: string, frame: Buffer): void {
    const { response } = this;
    if (response.writableEnded) return;
    if (this.#fullSince !== undefined) return void this.#waiting.set(kind, frame);
    // Left alone, Node holds a write until the next tick, and clients are waiting out a freeze.
    response.socket?.cork();
    const hasRoom = response.write(frame);
    response.socket?.uncork();
    // A frame above the high-water mark reports no room even when the kernel took all of it.
    if (!hasRoom && response.writableLength > 0) this.#fullSince = Date.now();
  }

  get isSpent(): boolean {
    const now = Date.now();
    return now - (this.#fullSince ?? now) > STALL_MS || now > (this.caller.session?.expiresAt ?? now);
  }

  end(): void {
    if (this.#fullSince === undefined) this.response.end();
    else this.response.destroy();
  }
}
