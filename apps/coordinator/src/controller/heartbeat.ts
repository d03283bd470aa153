import { failoverSilenceMs } from '../model/replicas.ts';
import type { ServerAddress } from '../model/servers.ts';
import type { Ports } from './ports.ts';

const BEATS_PER_SILENCE = 10;

export interface HeartbeatListener {
  /** Whether the primary should be pinged now. */
  isWanted(): boolean;
  /** Called at each beat while the latest ping is unanswered. */
  onSilence(): void;
  onFailure(): void;
}

/** Pings a primary between its checks, so that a failover does not have to wait for the next one. */
export class Heartbeat {
  /** For how long the latest ping has had no answer. It counts beats, so a pause of the coordinator's own adds only one. */
  silentForMs = 0;
  #isAsking = false;
  #cancelTimer: (() => void) | undefined;

  constructor(
    private readonly ports: Ports,
    private readonly address: ServerAddress,
    private readonly listener: HeartbeatListener,
  ) {}

  /** Pings for as long as `isWanted` holds. */
  start(): void {
    if (this.#cancelTimer || !this.listener.isWanted()) return;
    const { runtime, timings } = this.ports;
    const everyMs = failoverSilenceMs(timings.downAfterMs) / BEATS_PER_SILENCE;
    this.#cancelTimer = runtime.setTimer(everyMs, () => {
      this.#cancelTimer = undefined;
      if (this.#isAsking) {
        this.silentForMs += everyMs;
        this.listener.onSilence();
      } else if (this.listener.isWanted()) void this.#ping();
      this.start();
    });
  }

  stop(): void {
    this.#cancelTimer?.();
  }

  async #ping(): Promise<void> {
    this.#isAsking = true;
    try {
      await (await this.ports.servers.connect(this.address)).ping();
    } catch {
      this.listener.onFailure();
    }
    this.#isAsking = false;
    this.silentForMs = 0;
  }
}
