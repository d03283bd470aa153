// A node's managed replicas. Each signs in to the primary as an ACL user of its own, so deleting that user cuts it off.
import { serverOf } from './address.ts';
import type { Progress } from './position.ts';
import type { Cluster, ClusterNode } from './records.ts';
import type { Observation, PortState, ReplicaSettings, ReplicationLogin, Server } from './servers.ts';

/**
 * One unbroken time in which a replica may follow the primary. It is stored before the replica learns its login, which
 * serves for one connection. The coordinator replaces the login whenever it lets the replica connect again.
 */
export interface ReplicaLink extends ReplicationLogin {
  /** It is part of the name of each user that the link has had. */
  id: string;
  /** The replica's process. One that has restarted may have lost what it acknowledged. */
  runId: string;
  /** How often the primary had saved its users when `user` was made. */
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
  /** While it has no link, the process that last followed or served the node. */
  formerRunId?: string;
  /** While it has no link, a point that the node passed after the replica was cut off. It has no write from later on. */
  cutOffBefore?: Progress;
}

/** A failover under way. The node's replicas stop replicating, so that one of them can be promoted. */
export interface Failover {
  id: string;
  /** For a switchover: the replica to promote and the offset that it needs. `id` is then that of the freeze. */
  planned?: { url: string; offset: number };
  /** The primary accepted connections and did not answer, which one of its commands may have caused. */
  isForHang?: boolean;
}

/** What the controller knows of a replica's server. Times are by `Runtime.elapsed`. */
export interface ReplicaState {
  /** What the latest check saw, if that passed, and when it began. */
  seen?: Observation & ReplicaSettings;
  askedAt?: number;
  /** Its checks have failed for long enough. */
  isDown: boolean;
  /** It gives no answer at all. One that is loading a snapshot answers with an error. */
  isSilent: boolean;
  /** The failover for which it was seen to have stopped replicating, with no late command able to start it again. */
  stoppedFor?: string;
  /** Since when it has had no connection to a primary. */
  disconnectedSince?: number;
  /** It had long been without a connection when this coordinator first saw it, and nothing tells what it missed. */
  isStale?: boolean;
  /** For how long its offset was seen to stand still. A pause of the coordinator's own adds nothing. */
  stalledForMs?: number;
}

/** How a primary fails to answer. `script` is for one that says BUSY. */
export interface Silence {
  forMs: number;
  sign: PortState | 'script';
}

/** A primary pings its replicas once a second, and they acknowledge as often, so a shorter silence says nothing. */
const LEAST_SILENCE_MS = 1500;

/** For how long a primary or a replica must be silent before it is given up. A busy primary gets a multiple of it. */
export const failoverSilenceMs = (downAfterMs: number): number => Math.max(downAfterMs / 2, LEAST_SILENCE_MS);

export const acknowledgeOf = ({ acknowledge, purpose }: Pick<Cluster, 'acknowledge' | 'purpose'>) =>
  acknowledge ?? (purpose === 'store' ? 'replicated' : 'primary');

/** Whether the node's writes should wait for a replica, as they do whenever it has one that answers. */
export const wantsReplicatedWrites = (cluster: Cluster, node: ClusterNode): boolean =>
  acknowledgeOf(cluster) === 'replicated' && (node.replicas?.length ?? 0) > 0;

export const withoutLink = (replica: Replica): Replica => ({
  ...serverOf(replica),
  formerRunId: replica.link?.runId ?? replica.formerRunId,
  cutOffBefore: replica.cutOffBefore,
});

/** Resets a node's replication after its primary has changed. Writes do not wait until the replicas are linked again. */
export const withoutLinks = (node: Pick<ClusterNode, 'replicas'>): Partial<ClusterNode> => ({
  replicas: node.replicas?.map(withoutLink),
  waitsForReplica: undefined,
  failover: undefined,
  switchedFrom: undefined,
});

/** Marks a replica as having to catch up again before it can be promoted. */
export const notInSync = (replica: Replica): Replica =>
  replica.link ? { ...replica, link: { ...replica.link, catchUpTo: undefined, inSync: undefined } } : replica;
