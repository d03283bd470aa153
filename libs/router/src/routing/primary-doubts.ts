import type { Call } from '../connections/call.ts';
import type { ReplicaWait } from '../connections/replica-wait.ts';
import { isWrite } from '../connections/write-kinds.ts';
import type { MapSource } from '../connections/write-scheduler.ts';

const REPLY_OVERDUE_MS = 500;
/** A client asks a replica when it has had no sign for this long that its server is still the primary. */
const ASK_AFTER_MS = 3000;
const STOP_READING_AFTER_MS = 5000;
const ASK_EVERY_MS = 500;

/**
 * Says which calls a primary with managed replicas should not be sent for now. A write that stays with the client
 * survives a failover, or times out with no effect. A read could be stale if the primary has been replaced unnoticed.
 */
export class PrimaryDoubts {
  /** Whether any call is kept back. */
  exist = false;
  stopWrites = false;
  stopReads = false;

  constructor(private readonly maps: MapSource) {}

  /** Brings the doubts up to date, and returns whether one has ended. */
  review(wait: ReplicaWait | undefined, now: number, silentMs: number): boolean {
    const { stopWrites, stopReads } = this;
    const needsReplica = wait !== undefined && !wait.isSwitchedOff;
    const unsureMs = needsReplica ? now - Math.max(wait.confirmedAt, this.maps.confirmedAt) : 0;
    this.stopWrites = needsReplica && (wait.isStalled || silentMs >= REPLY_OVERDUE_MS);
    this.stopReads = unsureMs >= STOP_READING_AFTER_MS;
    this.exist = this.stopWrites || this.stopReads;
    if (wait && (wait.isStalled || unsureMs >= ASK_AFTER_MS) && now - wait.askedAt >= ASK_EVERY_MS) wait.askReplica();
    return (stopWrites && !this.stopWrites) || (stopReads && !this.stopReads);
  }

  keepBack(call: Call): boolean {
    if (call.extras?.precedesWrite) return true;
    return isWrite(call) ? this.stopWrites : this.stopReads;
  }

  get reason(): string {
    return this.stopReads
      ? 'neither a coordinator nor a replica confirms that this server is still the primary'
      : 'earlier writes have not been answered, or no replica has confirmed them';
  }
}
