import type { Protocol } from '@slotwise/resp';

/**
 * All that a node's connection must know of a caller. A session holds one, and so does an SDK client. Calls are made
 * through `Engine.dispatcherFor(context)`, whose connections `handshake` has set up for that context and no other.
 */
export interface CallContext {
  /** The version of RESP in which a session wants its replies, undecoded. Without it they become JavaScript values. */
  readonly protocol?: Protocol;
  readonly db: number;
}
