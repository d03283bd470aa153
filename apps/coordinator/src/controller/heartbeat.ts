import { failoverSilenceMs, type Silence } from '../model/replicas.ts';
import type { ReplicationState, ServerAddress } from '../model/servers.ts';
import type { Ports } from './ports.ts';

const BEATS_PER_SILENCE = 10;
/** The replicas are asked at each of this many beats of a silence. By then a failover has been made, or has to wait. */
const URGENT_BEATS = 5 * BEATS_PER_SILENCE;

export interface HeartbeatListener {
  /** Whether the primary should be pinged now. */
  isWanted(): boolean;
  /** Called at each of the first beats while the primary is silent, and when its port is found closed. */
  onSilence(): void;
  /** Called when pings begin or cease to fail, a replica has come or gone, or acknowledgements have stopped or resumed. */
  onChange(): void;
}

/**
 * Pings a primary between its checks, so that neither a failover nor a replica's repair has to wait for the next one.
 * It measures time in beats, so a pause of the coordinator's own adds only one.
 */
export class Heartbeat {
  /** Present while the latest ping has had no proper answer. */
  silence: Silence | undefined;
  #unacknowledgedForMs = 0;
  #last: ReplicationState | undefined;
  #isAsking = false;
  #hasFailed = false;
  #isProbing = false;
  #cancelTimer: (() => void) | undefined;
  readonly #beatMs: number;

  constructor(
    private readonly ports: Ports,
    private readonly address: ServerAddress,
    private readonly listener: HeartbeatListener,
  ) {
    this.#beatMs = failoverSilenceMs(ports.timings.downAfterMs) / BEATS_PER_SILENCE;
  }

  /** Whether no replica has acknowledged anything for long, although there is something to acknowledge. */
  get isUnacknowledged(): boolean {
    return this.#unacknowledgedForMs >= BEATS_PER_SILENCE * this.#beatMs;
  }

  /** Pings for as long as `isWanted` is true. */
  start(): void {
    if (this.#cancelTimer) return;
    if (!this.listener.isWanted()) {
      [this.silence, this.#last, this.#unacknowledgedForMs] = [undefined, undefined, 0];
      return;
    }
    this.#cancelTimer = this.ports.runtime.setTimer(this.#beatMs, () => {
      this.#cancelTimer = undefined;
      if (this.listener.isWanted()) this.#beat();
      this.start();
    });
  }

  stop(): void {
    this.#cancelTimer?.();
  }

  /** Takes note of what the primary has said of its replicas, `afterMs` after it last did so. */
  heard(state: ReplicationState, afterMs = 0): void {
    const furthest = ({ acknowledged }: ReplicationState) => Math.max(-1, ...acknowledged);
    const [last, wasUnacknowledged] = [this.#last, this.isUnacknowledged];
    const standsStill = last && furthest(state) === furthest(last) && furthest(state) < last.offset;
    this.#unacknowledgedForMs = standsStill ? this.#unacknowledgedForMs + afterMs : 0;
    this.#last = state;
    this.silence = undefined;
    const hasOtherReplicas = last && last.acknowledged.length !== state.acknowledged.length;
    if (hasOtherReplicas || wasUnacknowledged !== this.isUnacknowledged) this.listener.onChange();
  }

  #beat(): void {
    if (this.#isAsking || this.silence) {
      const silence = (this.silence ??= { forMs: 0, sign: 'unanswered' });
      silence.forMs += this.#beatMs;
      // A busy server whose backlog has filled answers no connection either, so one that has accepted is not tried again.
      if (silence.sign === 'unanswered') void this.#probe(silence);
      if (silence.forMs <= URGENT_BEATS * this.#beatMs) this.listener.onSilence();
    }
    if (!this.#isAsking) void this.#ping();
  }

  async #ping(): Promise<void> {
    this.#isAsking = true;
    try {
      this.heard(await (await this.ports.servers.connect(this.address)).readReplication(), this.#beatMs);
      if (this.#hasFailed) this.listener.onChange();
      this.#hasFailed = false;
    } catch (error) {
      this.#failed((error as { reply?: string }).reply);
    }
    this.#isAsking = false;
  }

  #failed(reply: string | undefined): void {
    if (!this.#hasFailed) this.listener.onChange();
    this.#hasFailed = true;
    const silence = (this.silence ??= { forMs: 0, sign: 'unanswered' });
    // A server that refuses our login may be another process. If it is serving, its replicas still hear from it.
    if (reply) silence.sign = reply.startsWith('BUSY ') ? 'script' : 'accepts';
    else void this.#probe(silence);
  }

  async #probe(silence: Silence): Promise<void> {
    if (this.#isProbing) return;
    this.#isProbing = true;
    const port = await this.ports.servers.probePort(this.address);
    this.#isProbing = false;
    const isNews = port === 'refuses' || silence.sign === 'unanswered' || silence.sign === 'refuses';
    if (!isNews || port === silence.sign) return;
    silence.sign = port;
    if (port === 'refuses') this.listener.onSilence();
  }
}
