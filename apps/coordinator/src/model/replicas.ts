// A node's managed replicas. Each signs in to the primary as an ACL user of its own, so deleting that user cuts it off.
import { serverOf } from './address.ts';
import type { Cluster, ClusterNode } from './records.ts';
import type { Observation, Server } from './servers.ts';

/** One unbroken time in which a replica may acknowledge writes. It is stored before the replica learns its password. */
export interface ReplicaLink {
  /** It is part of the name of each user that the link has had. */
  id: string;
  user: string;
  password: string;
  /** The replica's process. One that has restarted may have lost what it acknowledged. */
  runId: string;
  /** How often the primary had saved its ACLs when `user` was made. A saved user would outlive a restart. */
  aclSaves: number;
  /** A point in the primary's stream after every write that was acknowledged without this replica. */
  catchUpTo?: { replicationId: string; offset: number };
  /** It has reached that point. From then on, the linked replica that is furthest ahead has every acknowledged write. */
  inSync?: boolean;
}

export interface Replica extends Server {
  link?: ReplicaLink;
  /** After a fault it is not linked again before this time, in milliseconds since 1970, so that flapping causes no storm. */
  notBefore?: number;
}

/** A failover under way. The node's replicas stop replicating, so that one of them can be promoted. */
export interface Failover {
  id: string;
  /** For a switchover: the replica to promote and the offset that it needs. `id` is then that of the freeze. */
  planned?: { url: string; offset: number };
}

/** What the controller knows of a replica's server. Times are by `Runtime.elapsed`. */
export interface ReplicaState {
  /** What the latest check saw, if that passed. */
  seen?: Observation;
  /** Its checks have failed for long enough. */
  isDown: boolean;
  /** It gives no answer at all. One that is loading a snapshot answers with an error. */
  isSilent: boolean;
  /** The failover for which it was seen to have stopped replicating, with no late command able to start it again. */
  stoppedFor?: string;
  /** Since when it has had no connection to a primary. */
  disconnectedSince?: number;
  /** For how long its offset was seen to stand still. A pause of the coordinator's own adds nothing. */
  stalledForMs?: number;
}

/** A primary pings its replicas once a second, so a shorter silence says nothing. */
const LEAST_SILENCE_MS = 1500;

/** For how long neither the coordinator nor a replica must have heard from a primary before it is replaced. */
export const failoverSilenceMs = (downAfterMs: number): number => Math.max(downAfterMs / 2, LEAST_SILENCE_MS);

export const acknowledgeOf = ({ acknowledge, purpose }: Pick<Cluster, 'acknowledge' | 'purpose'>) =>
  acknowledge ?? (purpose === 'store' ? 'replicated' : 'primary');

/** Whether the node's writes should wait for a replica, as they do whenever it has one that answers. */
export const wantsReplicatedWrites = (cluster: Cluster, node: ClusterNode): boolean =>
  acknowledgeOf(cluster) === 'replicated' && (node.replicas?.length ?? 0) > 0;

/** Resets a node's replication after its primary has changed. Writes do not wait until the replicas are linked again. */
export const withoutLinks = (node: Pick<ClusterNode, 'replicas'>): Partial<ClusterNode> => ({
  replicas: node.replicas?.map(serverOf),
  waitsForReplica: undefined,
  failover: undefined,
  switchedFrom: undefined,
});

/** Marks a replica as having to catch up again before it can be promoted. */
export const notInSync = (replica: Replica): Replica =>
  replica.link ? { ...replica, link: { ...replica.link, catchUpTo: undefined, inSync: undefined } } : replica;
