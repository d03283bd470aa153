import type { ServerResponse } from 'node:http';
import type { Caller } from '../access/access.ts';

const STALL_MS = 60_000;

/** One event stream. While its socket is full, it keeps only the newest event of each kind, shared with the others. */
export class Watcher {
  readonly #waiting = new Map<string, Buffer>();
  #fullSince: number | undefined;

  constructor(
    private readonly response: ServerResponse,
    readonly caller: Caller,
    readonly onlyMaps: boolean,
  ) {
    response.on('drain', () => {
      const waiting = [...this.#waiting];
      this.#waiting.clear();
      this.#fullSince = undefined;
      for (const [kind, frame] of waiting) this.send(kind, frame);
    });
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
