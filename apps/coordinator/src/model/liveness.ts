import { messageOf, type NodeView, SlotwiseError } from '@slotwise/protocol';

const FAILURES_TO_DOWN = 3;
const PASSES_TO_UP = 2;

/** Who answered at a node's address. `other-process` is any server but the primary that the map names. */
export type ProbeIdentity = 'node' | 'other-process' | 'nobody';

/**
 * Whether a node is up, judged from its checks. It goes down only when checks have failed both often and for long:
 * time alone would blame every node for a pause of the coordinator's own. Times are by `Runtime.elapsed`.
 */
export class Liveness {
  status: NodeView['status'] = 'unknown';
  /** When the status last changed. */
  since = 0;
  error: string | undefined;
  /** Since when the server that the map names has given no answer. One that answers with an error may be serving. */
  silentSince: number | undefined;

  #failures = 0;
  #passes = 0;
  #failingSince = 0;

  constructor(private readonly downAfterMs: number) {}

  /** Whether the latest check passed. */
  get passing(): boolean {
    return this.#passes > 0;
  }

  /** Whether the node is worth asking: it is not down, or has just passed a check. */
  get isLive(): boolean {
    return this.status !== 'down' || this.passing;
  }

  pass(now: number): void {
    this.#failures = 0;
    this.silentSince = undefined;
    if (++this.#passes >= PASSES_TO_UP || this.status === 'unknown') this.#become('up', now);
  }

  /** `answered` is who replied during this check, whatever went wrong after. Another process counts as silence, since no client uses it. */
  fail(error: unknown, answered: ProbeIdentity, now: number): void {
    this.#passes = 0;
    if (this.#failures++ === 0) this.#failingSince = now;
    const unanswered = error instanceof SlotwiseError && error.code === 'node-unreachable' && !('reply' in error);
    const silent = answered === 'other-process' || (answered === 'nobody' && unanswered);
    this.silentSince = silent ? (this.silentSince ?? now) : undefined;
    const lasting = this.#failures >= FAILURES_TO_DOWN && now - this.#failingSince >= this.downAfterMs;
    if (lasting || this.status === 'down') this.#become('down', now, messageOf(error));
  }

  /** Notes that a check has gone unanswered for this many intervals. The node goes down once that has lasted long enough. */
  overdue(node: string, askedAt: number, intervals: number, now: number): void {
    if (intervals < FAILURES_TO_DOWN || now - askedAt < this.downAfterMs) return;
    this.#passes = 0;
    this.silentSince ??= askedAt;
    this.#become('down', now, `Node ${node} does not answer.`);
  }

  #become(status: NodeView['status'], now: number, error?: string): void {
    if (status !== this.status) this.since = now;
    this.status = status;
    this.error = error;
  }
}
