// The seal keeps clients that bypass Slotwise away from a cluster's data: after slots have moved, such a client would
// read misses and write keys that nobody finds. Sealing takes the key and channel rights from other ACL users.
import type { NodeInput } from '@slotwise/protocol';
import type { AclUser } from './acl.ts';
import type { DatabaseKeys } from './databases.ts';
import type { Cluster } from './records.ts';

/**
 * - `open`: no slot has moved, so plain clients still get right answers.
 * - `due`: the cluster is split, and is sealed as soon as that cuts nobody off.
 * - `sealed`: every node is sealed, and is sealed again whenever its seal is missing.
 */
export type SealState = 'open' | 'due' | 'sealed';

/** The part of a user that the seal changes. */
export type Rights = Pick<AclUser, 'keys' | 'channels' | 'selectors'>;

/** What it takes to open a server again. It is stored before the server is changed. */
export interface SealedServer extends Pick<NodeInput, 'id' | 'url' | 'passwordFrom'> {
  /** Its URL without credentials. A node that fails over has had several servers, each with its own users. */
  address: string;
  formerRights: (Rights & { user: string })[];
  defaultSwitchedOff?: boolean;
  /** Its saved configuration may still hold a `default` without keys, which must not meet an AOF. */
  needsSave?: boolean;
  /** Where its ACLs can name databases, those besides 0 that the seal may have taken from its users. */
  closedDatabases?: number[];
}

export interface Seal {
  state: SealState;
  servers: SealedServer[];
}

export type SealSettings = Pick<Cluster, 'seal' | 'trustedUsers' | 'keyMapping'>;

export const sealState = ({ seal: { state }, nodes }: Pick<Cluster, 'seal' | 'nodes'>): SealState =>
  state === 'open' && nodes.some(({ lentSlots }) => lentSlots !== undefined) ? 'due' : state;

export type SaveCommand = 'ACL SAVE' | 'CONFIG REWRITE';

/** What was observed of a server's users, and of the settings that decide how they can be sealed. */
export interface ServerAcl {
  address: string;
  runId: string;
  /** The user in the node's URL. */
  login: string;
  users: AclUser[];
  hasAof: boolean;
  /** How many databases it has, where its ACLs can name them. That is from Valkey 9.1, which also loads any AOF safely. */
  databases?: number;
  /** How often this process has saved its users, and with which command. */
  saves: number;
  savedWith: SaveCommand;
}

/** A connection that is not Slotwise's own. */
export interface ObservedClient {
  id: string;
  address: string;
  name: string;
  user: string;
  database: number;
  lastCommand: string;
  /** `keys` and `channels` use data. `other` is a monitor, or a connection that has not used data in its last command. */
  activity: 'keys' | 'channels' | 'replica' | 'sentinel' | 'other';
}

/** A connection that a server has refused, from its ACL LOG. */
export interface RefusedClient {
  address: string;
  user: string;
  command: string;
  secondsAgo: number;
  /** It could not sign in. Any other was refused a key or a channel. */
  atSignIn: boolean;
}

/** Counters that run from a server's start. Only the difference between two readings means anything. */
export interface UseCounts {
  /** In seconds. */
  uptime: number;
  ourConnections: number;
  /** Connections that were neither ours nor a replica's, and did not fail to sign in. */
  otherConnections: number;
  /** At least as many as signed in among those. */
  otherSignIns: number;
  /** Calls of PING, INFO, ROLE and the like, as monitors and health checks send them. */
  probes: number;
  selects: number;
  /** Commands on keys or channels, whoever ran them. */
  dataCalls: number;
}

/** What was observed of who uses a server. */
export interface ServerUse extends ServerAcl {
  clients: ObservedClient[];
  counts: UseCounts;
  /** The age in seconds of each open connection among `counts.otherConnections`. */
  connectionAges: number[];
  /** An SDK, a proxy, a task of the coordinator or the server's own primary is connected. */
  hasOurClients: boolean;
  /** Every database that has keys, listed or not. */
  keyspace: DatabaseKeys[];
}

/** The changes that seal or open one server. */
export interface AclChanges {
  /** The arguments of one ACL SETUSER each, in order. */
  setUsers: string[][];
  deleteUsers: string[];
}

export interface Unsealing extends AclChanges {
  /** The operator's save, which is to be repeated after the changes. */
  save?: SaveCommand;
}

export interface SealStep extends Unsealing {
  server: SealedServer;
  /** What to store once the step is done, if the server then no longer `needsSave` or has fewer `closedDatabases`. */
  settled?: SealedServer;
  /** The users that have no keys afterwards, whose blocked clients must not be served any more. */
  sealedUsers: string[];
  /** The databases that they lose. Absent where ACLs cannot name databases, so that they lose all. */
  databases?: number[];
  /** `default` is switched off and keeps its rights, so its open connections have to be closed. */
  closeDefault: boolean;
  /** False where the server is already as it should be. */
  isNeeded: boolean;
}
