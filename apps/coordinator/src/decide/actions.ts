// What a decision asks the controller to do. Nothing in this folder does I/O, reads a clock or draws a random number.
import type { Transition } from '../model/change.ts';
import type { Replica } from '../model/replicas.ts';
import type { ReplicationSource, ServerEffect } from '../model/servers.ts';

/** Steps for one server. They run in order, a failure ends them, and the server is then observed and decided on again. */
export type ServerAction =
  | { type: 'apply'; effects: ServerEffect[] }
  | { type: 'commit'; transition: Transition }
  /** Gives the node a new data user, and commits that together with the transition. */
  | { type: 'fence'; transition: Transition }
  /** Fails unless the node's Sentinels, if it has any, take this server for its primary. */
  | { type: 'confirm-primary' }
  /** Deletes every key on the server. */
  | { type: 'empty' }
  /** Creates a user on the primary for this process of a replica, and commits the link that has it. */
  | { type: 'link-replica'; replica: Replica; runId: string }
  /** Has a replica follow its primary or, with no source, stop. */
  | { type: 'replicate'; from?: ReplicationSource }
  | { type: 'wait'; ms: number };

/** Work that concerns a cluster as a whole. `goal` completes "The coordinator cannot yet …", and identifies the action. */
export type ClusterAction = { goal: string; retryAfterMs?: number } & (
  | { type: 'commit'; transition: Transition }
  | { type: 'fence-live-nodes'; transition: Transition }
  | { type: 'follow-sentinels'; node: string }
  | { type: 'seal-if-clear' }
  | { type: 'sweep'; node: string }
  | { type: 'fail-over'; dead: string[] }
  | { type: 'switch-over'; node: string; to: Replica }
  | { type: 'fail-back'; node: string }
);

/** One `apply` action, or none if there is no effect to apply. */
export const applying = (effects: ServerEffect[]): ServerAction[] =>
  effects.length > 0 ? [{ type: 'apply', effects }] : [];
