// The port through which the controller looks at Redis servers and changes them.
import type { KeyMapping } from '@slotwise/placement';
import type { ReplicaInput, SentinelInput } from '@slotwise/protocol';
import { type DatabaseKeys, databasesThatAre, type ObservedDatabase } from './databases.ts';
import type { Position, Reign } from './position.ts';
import type { AclChanges, SaveCommand, SealStep, ServerAcl, ServerUse, Unsealing, UseCounts } from './seal.ts';

/** A Redis server as the operator gave it: its URL, where its password comes from, and the address for clients. */
export type Server = ReplicaInput;

/** A server to connect to. `id` is the node that it serves or served, and names it in errors. */
export type ServerAddress = Server & { id: string };

/** The first fields of the map that a server has. */
export interface MapHead {
  clusterId: string;
  version: number;
  name: string;
  /** The node that this copy was written to, which tells whose data a restarted server has loaded. */
  storedOn?: string;
  /** The server has left that cluster, and any other may take it. */
  released: boolean;
}

export interface ObservedUser {
  name: string;
  /** It can sign in, or its open connections can still run commands. */
  active: boolean;
  /** It can sign in. */
  enabled: boolean;
  /** As ACL rules. */
  passwords: string[];
}

/** Tells one server process, and one unbroken time of it as a primary, from another. */
export interface ServerIdentity {
  runId: string;
  /** INFO's `master_replid2`: the replication id that it followed until it was last promoted, or '' if there is none. */
  promotionId: string;
}

export interface ReplicationState {
  /** INFO's `master_replid` and `master_repl_offset`. */
  id: string;
  offset: number;
  /** The offset that it had reached in `promotionId` when it was promoted. */
  promotedAt: number;
  /** It is a replica, and is connected to its primary. */
  isConnected: boolean;
  /** For how long it has been without that connection, if it has ever had one. */
  disconnectedForMs?: number;
  /** It is a replica, and is receiving its primary's snapshot. */
  isCopying: boolean;
  /** The offset that each of its own connected replicas has acknowledged. */
  acknowledged: number[];
}

/** What INFO says of a server. */
export interface Vitals extends ServerIdentity {
  /** The address of its primary, if it is a replica. */
  replicaOf?: string;
  replication: ReplicationState;
  /** Why it refuses writes, if it does. */
  refusesWrites?: 'disk' | 'memory';
  /** The number of keys in the listed databases, ours included. */
  keys: number;
  /** It started less than a minute ago, and loaded no snapshot or AOF. */
  justStartedEmpty: boolean;
  latencyMs: number;
  /** The fields of INFO that the statistics are made from. */
  info: Record<string, string | undefined>;
}

/** A server's vitals, with all that Slotwise keeps on it. */
export interface Observation extends Vitals {
  head: MapHead | undefined;
  position: Position | undefined;
  /** A switchover has blocked its writes. */
  hasWriteBlock?: boolean;
  /** It is a replica by its configuration, and no command has changed its role since it started. */
  startedAsReplica?: boolean;
  /** How many of its `keys` are ours. */
  ownKeys: number;
  /** Absent where there is only database 0 to tell of. */
  databases?: ObservedDatabase[];
  /** Our users, of any cluster. */
  users: ObservedUser[];
  /** Every user, for the seal. */
  acl: ServerAcl;
  /** How many write commands it has run since it started. Loading a snapshot or a log does not count. */
  writes: number;
  /** Few observations need these counts, so they are worked out only on demand. */
  countUse?: () => UseCounts;
}

/** How many keys a server has besides our own. */
export const dataKeysOf = ({ keys, ownKeys }: Observation): number => Math.max(0, keys - ownKeys);

/** Whether a listed database has lost the map or its stamp, as it does in a flush. */
export const showsFlush = (seen: Observation): boolean => !seen.head || databasesThatAre(seen, 'flushed').length > 0;

export interface ReplicaSettings {
  /** Its `masteruser`. */
  user: string;
  /** Its `replica-priority`: the lowest is preferred, and 0 is never promoted. */
  priority: number;
}

/** What becomes of a new connection to a server's port. */
export type PortState = 'refuses' | 'unanswered' | 'accepts';

/** What is on a server that is no longer a node. */
export interface ServerContents {
  /** The name of a cluster that has taken it since. */
  cluster: string | undefined;
  /** The databases that have keys other than ours. */
  databases: DatabaseKeys[];
  /** The clients that use its data. */
  clients: string[];
}

export type ServerEffect =
  | {
      type: 'create-data-user' | 'create-observer' | 'create-worker-user' | 'create-replica-user';
      user: string;
      passwords: string[];
    }
  /** Lets a data user, which an earlier release may have made, keep the records that go with its writes. */
  | { type: 'allow-bookkeeping'; user: string }
  /** Switches the users off, which leaves their connections open, and then repeats the operator's save. */
  | { type: 'unsave-users'; users: string[]; save: SaveCommand }
  | ({ type: 'set-replication-login' } & ReplicationLogin)
  /** It fails if the server has a reign of another process than `after`. */
  | { type: 'begin-reign'; after: string | undefined; reign: Reign }
  | { type: 'advance-position' }
  /** Gives each of these databases a stamp, and takes our keys out of any other but database 0. */
  | { type: 'stamp-databases'; databases: number[] }
  | { type: 'set-passwords'; users: string[]; passwords: string[] }
  /** Once it has succeeded, no connection of these users runs another command on the data. */
  | { type: 'retire-users'; users: string[] }
  /** It closes the users' connections. */
  | { type: 'delete-users'; users: string[] }
  /** It spares users that still have connections, whose refusals would otherwise turn into unknown outcomes. */
  | { type: 'delete-unused-users'; users: string[] }
  /**
   * Writes the map to the server and publishes the server's `slots` there. A failure is only logged. It never replaces a
   * later map, or that of another cluster which the server still serves.
   */
  | {
      type: 'store-map';
      clusterId: string;
      version: number;
      text: string;
      released: boolean;
      slots: string;
      frozen: string;
      mapping?: Pick<KeyMapping, 'groups' | 'spread'>;
    }
  /** Once it has succeeded, no client of a sealed user reaches data. */
  | { type: 'seal'; step: SealStep }
  | { type: 'unseal'; changes: Unsealing }
  | { type: 'change-users'; changes: AclChanges }
  | { type: 'end-psync-links'; users: string[] }
  /** From the first of these until the second, the server refuses every client's writes. */
  | { type: 'block-writes' | 'unblock-writes' }
  | { type: 'delete-reserved-keys'; databases: number[] }
  /** Deletes the user that the session is signed in as, which ends the session. */
  | { type: 'sign-out' };

export const SIGN_OUT: ServerEffect = { type: 'sign-out' };

/**
 * One connection with the operator's credentials. It never reconnects, so whatever is decided from its observations
 * is applied to the same server process, or fails.
 */
export interface ServerSession {
  /** The cheapest reading, which serves as a ping. */
  readReplication(): Promise<ReplicationState>;
  readReplicaSettings(): Promise<ReplicaSettings>;
  /** The sessions in a cluster's ports know its `listed` databases. Any other counts only database 0. */
  readVitals(listed?: number[]): Promise<Vitals>;
  observe(listed?: number[]): Promise<Observation>;
  /** Lists every client, which is costly. */
  readUse(): Promise<ServerUse>;
  /** Creates a user with all rights, as which only this session can be signed in, and goes on as that user. */
  signInAs(user: string): Promise<void>;
  /** The users that have sent a command within that time, over a connection that is still open. */
  readActiveUsers(withinMs: number): Promise<string[]>;
  /**
   * Sends the effects in order, without waiting in between. If they retire users, it gives our users as the server lists
   * them straight afterwards, so that a freeze does not wait for another observation.
   */
  apply(effects: ServerEffect[]): Promise<ObservedUser[] | undefined>;
}

/** A node's primary as its Sentinels name it, with the node's credentials. */
export interface SentinelPrimary extends ServerAddress {
  /** The Sentinels' configuration epoch, which rises with each failover. */
  epoch: number;
  failingOver: boolean;
}

/** A failure has the code `node-unreachable` if the server gave no answer, and a `reply` if it answered with an error. */
export interface Servers {
  /** Gives the same session for as long as its connection lasts. */
  connect(server: ServerAddress): Promise<ServerSession>;
  probePort(server: ServerAddress): Promise<PortState>;
  /** Calls `onFailover` when these Sentinels announce one. It lasts for as long as it is asked for again at each poll. */
  listenToSentinels(sentinel: SentinelInput, onFailover: () => void): void;
  /** Gives the primary after the latest failover that any Sentinel knows, and throws if none answers. */
  askSentinels(server: ServerAddress, sentinel: SentinelInput): Promise<SentinelPrimary>;
}

export interface ReplicationLogin {
  user: string;
  password: string;
}

/** Where a replica connects, and as whom. */
export interface ReplicationSource extends ReplicationLogin {
  host: string;
  port: number;
  tls: boolean;
}

/** An ACL user made for one task on one server. Deleting it cuts off the task's late commands. */
export interface WorkerLogin {
  server: ServerAddress;
  runId: string;
  user: string;
  password: string;
  /** Await it on each new connection before any change: ACL LOAD can bring back the worker user of a term that has ended. */
  confirmTerm(): Promise<void>;
  /** Deletes the user if the server answers. Otherwise the controller deletes it later, and before it makes the next. */
  release(): Promise<void>;
}

/** The limit of a fan-out. Talking to 1,000 servers at once would delay the API and the map feed for seconds. */
export const SERVERS_AT_ONCE = 16;
