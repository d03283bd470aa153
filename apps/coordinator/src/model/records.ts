// What the database stores. These shapes are a stored format: once released, a change to one needs a schema step.
import type { KeyMapping, Strategy, TrialRecord } from '@slotwise/placement';
import type {
  Acknowledgement,
  Migration,
  MigrationReport,
  NodeInput,
  Plan,
  PlanRequest,
  Purpose,
} from '@slotwise/protocol';
import type { Failover, Replica } from './replicas.ts';
import type { Seal } from './seal.ts';
import type { Server, ServerAddress } from './servers.ts';

/** A node as a plan describes it: the operator's input, with its slots. Its `url` contains credentials. */
export interface PlacedNode extends NodeInput {
  weight: number;
  ordinal: number;
  slots: string;
}

/** The server that serves a shard now. A failover or a switchover puts one of the shard's replicas in its place. */
export interface Primary extends Server {
  /** The data user that clients sign in as. */
  user: string;
  /** The server process that clients may use. It is empty while no server is known to be the node's. */
  runId: string;
  /** The replication id that it followed before its last promotion. No map has it, so after a catch-up the next check stores it. */
  promotionId?: string;
  /** The run_id of a promoted replica that is about to serve the node, and whose keys are to be kept. */
  successor?: string;
  /** That replica was in sync, and so has every write that was confirmed. */
  isSuccessorWhole?: boolean;
  /** An operator has accepted that server's data as it is, so whatever it lacks is not reported as lost. */
  isSuccessorAccepted?: boolean;
}

/** What users call a node: a shard of the slots, with the servers that have its data. */
export interface ClusterNode extends Omit<PlacedNode, keyof Server> {
  primary: Primary;
  replicas?: Replica[];
  /** The map tells clients to acknowledge a write only once a replica has it. */
  waitsForReplica?: boolean;
  /** The map tells clients to increment the node's position with each batch of writes. */
  countsWrites?: boolean;
  /** The map version at which an operator accepted a loss. Writes of earlier reigns that the primary lacks are given up. */
  lossAcceptedAt?: number;
  failover?: Failover;
  /** When its latest failovers were, in milliseconds since 1970. */
  failoverTimes?: number[];
  /** Its latest promotion replaced a primary that hung. */
  failedOverFromHang?: boolean;
  /** The last data user of the former server process. No slot has moved away from the node since that user was made. */
  formerUser?: string;
  /** After a switchover, the former primary's run_id. Clients acknowledge the writes that they had waiting there. */
  switchedFrom?: string;
  /** It may have keys of slots that it does not own, to be deleted or held when it can be reached. */
  needsSweep?: boolean;
  /**
   * How far a sweep of a `cache` node has come during which, and since which, every outside client was kept out. Once it
   * has ended, all the node's strays are on record.
   */
  sweepBehindSeal?: 'begun' | 'ended';
  /** It took writes while it was not sealed, as after a restart, so its strays may be an outside client's. */
  writtenWhileUnsealed?: boolean;
  /** The map version that it saved with the last keys moved to it. If it restarts with an older map, it has lost them. */
  durableVersion?: number;
  /** The map version at which a node with replicas was last put in service. An earlier snapshot may have writes that it lost. */
  servingSince?: number;
  /** Roughly how many keys a `store` node has. */
  keysSeen?: number;
  /** A `store` node was found without data that it had, while the map was at `version`. It has `databases` if only those lost theirs. */
  keysLost?: { at: string; version: number; keysBefore?: number; keysAfter: number; databases?: number[] };
  /** The epoch of the last Sentinel failover that was followed. A Sentinel with a lower one is ignored. */
  sentinelEpoch?: number;
  /** The slots that a dead `cache` node lost to the others, and gets back on its return. */
  lentSlots?: string;
}

/** A server that has left the cluster or was replaced. It stays on record until `user` and earlier users are retired there. */
export type Tombstone = ServerAddress & { user: string; since: string };

/** Slots of one node that clients must leave alone, until a commit or a thaw names the `id`. Nodes may share one. */
export interface Freeze {
  id: string;
  /** The task that asked for it. The controller thaws a freeze whose owner is gone. */
  owner: string;
  node: string;
  /** The data user that was published with it. It can be committed only once the users before that are retired. */
  user: string;
  slots: string;
  /** When it is thawed at the latest, in milliseconds since 1970. */
  deadline: number;
}

/** Who owns what, and by which rule. Nodes stand in the order of joining. */
export interface Layout {
  strategy: Strategy;
  nodes: PlacedNode[];
}

/** Slots whose keys a former owner keeps, because they may be the only copy of something. No sweep touches them. */
export type Hold = MigrationReport['kept'][number];

/** A plan's change of the key mapping. */
export type Remap = NonNullable<Plan['keyMapping']>;

/** The keys that had one slot under an earlier mapping. */
export interface FormerSlot {
  keyMapping: KeyMapping;
  slot: number;
}

/** Keys that a migration left on a node which does not own their slots. It is the proof that lets them be deleted. */
export type Leftover = { node: string; slots: string } & (
  | {
      /** They were copied to the node, and their slots have not been committed. */
      kind: 'copied';
      source: string;
      sourceIdentity: string;
    }
  | {
      /** Their slots moved away from the node, and no owner of those has lost data since. */
      kind: 'moved';
      /** A snapshot of the node has these keys if its map version is at least `since` and below `until`. */
      since: number;
      until: number;
      /** The node may have them now: they await clean-up, or a restart has brought them back. */
      present: boolean;
      /** After a change of the mapping, only these keys moved. The node never owned the other keys of their new slots. */
      only?: FormerSlot;
    }
);

/** A cluster's record. It is never changed in place: each commit replaces it. */
export interface Cluster {
  id: string;
  name: string;
  purpose: Purpose;
  keyMapping: KeyMapping;
  strategy: Strategy;
  /** The version of the map in which the key mapping last changed. A plan from before it is stale. */
  groupsVersion?: number;
  trial?: true;
  /** What clients reported in a trial. It outlasts the trial, so that a split which was aborted is checked again. */
  trialRecord?: TrialRecord;
  /** Rises with every commit. */
  revision: number;
  /** Rises with every commit that changes the map. */
  version: number;
  password: string;
  passwordVersion: number;
  /** Passwords that also work for now, as ACL rules. */
  otherPasswords?: { rule: string; until: string }[];
  nodes: ClusterNode[];
  tombstones: Tombstone[];
  minLiveNodes?: number;
  /** Read it through `acknowledgeOf`. */
  acknowledge?: 'replicated' | 'primary';
  /** ACL users that the seal leaves alone. */
  trustedUsers?: string[];
  /** Read its state through `sealState`. */
  seal: Seal;
  /** The addresses of the servers on which release 0.2.0 may have run CONFIG REWRITE. */
  rewrittenServers: string[];
  /** The nodes are ahead of this record, at `version` or later. Meanwhile nothing is published and no key changes. */
  outdated?: { version: number; reason: string };
  freezes: Freeze[];
  /** The run_ids of servers that started as replicas, by address. */
  startedAsReplicas?: Record<string, string>;
  spares: NodeInput[];
  holds: Hold[];
  leftovers?: Leftover[];
  nextOrdinal: number;
  notes: string[];
  acknowledgedFindings?: Acknowledgement[];
  createdAt: string;
}

export interface StoredPlan {
  view: Plan;
  from: Layout;
  to: Layout;
  /** What was asked for, with any new nodes' credentials. */
  request?: PlanRequest;
}

/** Slots that changed owner and whose keys are still on the source. */
export interface Handover {
  from: string;
  to: string;
  slots: string;
  /** The target's identity at the commit. While it has the same one, it still has the copy. */
  identity: string;
}

export interface StoredMigration {
  view: Migration;
  clusterId: string;
  handovers: Handover[];
  /** It is filled in as the migration runs, and shown once that has ended. */
  report: MigrationReport;
  /** Its checks passed, so it may have changed something. */
  checked?: boolean;
  /** Set once it is certain to end short of its plan; what remains is to tidy up. */
  stopping?: 'aborted' | 'failed';
}
