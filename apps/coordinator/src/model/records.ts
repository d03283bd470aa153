// What the SQLite file holds. These shapes are a stored format: once released, a change to one needs a schema step.
import type { KeyMapping, Strategy } from '@slotwise/placement';
import type { Migration, MigrationReport, NodeInput, Plan, Purpose } from '@slotwise/protocol';

/** A node as a table places it. Its `url` holds credentials. */
export interface PlacedNode extends NodeInput {
  weight: number;
  ordinal: number;
  slots: string;
}

export interface ClusterNode extends PlacedNode {
  user: string;
  /** The server process that clients may use. It is empty while no server is known to be the node's. */
  runId: string;
  /** See `ServerIdentity`. A node that release 0.1.0 stored has none until its first check. */
  promotionId?: string;
  /** The run_id of a promoted replica that is about to serve the node, and whose keys are to be kept. */
  successor?: string;
  /** It may hold keys of slots that it does not own, to be purged when it can be reached. */
  needsSweep?: boolean;
  /** The last failover followed. A Sentinel that knows only an earlier one is behind, and is not believed. */
  sentinelEpoch?: number;
  /** The slots that it had when it was given up for dead, and gets back on its return. */
  lentSlots?: string;
}

/** A server that has left or lost its place, until it is seen to refuse `user` and the users before it. */
export type Tombstone = Pick<ClusterNode, 'id' | 'url' | 'passwordFrom' | 'user'> & { since: string };

/** Slots of one node that clients must leave alone, until a commit or a thaw names this freeze. */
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

/** Never changed in place: the controller replaces it. */
export interface Cluster extends Layout {
  id: string;
  name: string;
  purpose: Purpose;
  keyMapping: KeyMapping;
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
  /** The nodes are ahead of this record, at `version` or later. Meanwhile nothing is published and no key changes. */
  outdated?: { version: number; reason: string };
  freezes: Freeze[];
  spares: NodeInput[];
  holds: Hold[];
  nextOrdinal: number;
  notes: string[];
  createdAt: string;
}

export interface StoredPlan {
  view: Plan;
  from: Layout;
  to: Layout;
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
  /** Gathered along the way, and shown once it has ended. */
  report: MigrationReport;
  /** Its checks passed, so it may have changed something. */
  checked?: boolean;
  /** Set once it is certain to end short of its plan; what remains is to tidy up. */
  stopping?: 'aborted' | 'failed';
}
