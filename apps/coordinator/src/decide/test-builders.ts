// What the tests of this folder build their cases from. Each builder gives a healthy default, with the changes named.
// A server is called by a letter, which is both its host and its run_id. The primary of node n1 is `a`.
import { SlotwiseError } from '@slotwise/protocol';
import { parseAclUser } from '../model/acl.ts';
import type { Transition } from '../model/change.ts';
import type { Position, Reign } from '../model/position.ts';
import type { Cluster, ClusterNode, Primary } from '../model/records.ts';
import type { Replica, ReplicaLink, ReplicaState } from '../model/replicas.ts';
import type { MapHead, Observation, ObservedUser, ReplicaSettings, ReplicationState } from '../model/servers.ts';
import { passwordRule } from '../model/user-names.ts';
import type { ServerAction } from './actions.ts';
import type { ServerMemory } from './users.ts';

export const NOW = Date.parse('2026-01-01T00:00:00Z');
export const ago = (ms: number) => new Date(NOW - ms).toISOString();

export const OBSERVER = 'slotwise-c1-observer';
export const dataUser = (version: number) => `slotwise-c1-data-${version}-x`;
export const replicaUser = (name: string) => `slotwise-c1-replica-${name}-x`;

export const aUser = (name: string, change?: Partial<ObservedUser>): ObservedUser => ({
  ...{ name, active: true, enabled: true, passwords: [passwordRule('secret')] },
  ...change,
});

export const aNode = ({
  primary,
  ...change
}: Partial<Omit<ClusterNode, 'primary'>> & { primary?: Partial<Primary> } = {}): ClusterNode => ({
  ...{ id: 'n1', weight: 1, ordinal: 0, slots: '0-16383' },
  primary: { url: 'a:6379', user: dataUser(5), runId: 'a', promotionId: '', ...primary },
  ...change,
});

/** A replica that is in sync. */
export const aReplica = (name: string, link?: Partial<ReplicaLink>): Replica => ({
  url: `${name}:6379`,
  link: {
    ...{ id: name, runId: name, user: replicaUser(name), password: 'login', aclSaves: 0 },
    ...{ catchUpTo: { replicationId: 'history', offset: 100 }, inSync: true },
    ...link,
  },
});

/** A `store` at version 10 of its map. */
export const aCluster = (change?: Partial<Cluster>): Cluster => ({
  ...{ id: 'c1', name: 'shop', purpose: 'store', revision: 20, version: 10, password: 'secret', passwordVersion: 1 },
  ...{ keyMapping: { type: 'crc16' }, strategy: { type: 'slots' }, seal: { state: 'open', servers: [] } },
  ...{
    nodes: [aNode()],
    tombstones: [],
    freezes: [],
    spares: [],
    holds: [],
    notes: [],
    rewrittenServers: [],
    nextOrdinal: 2,
    createdAt: ago(0),
  },
  ...change,
});

export const aMapHead = (change?: Partial<MapHead>): MapHead => ({
  ...{ clusterId: 'c1', name: 'shop', version: 10, storedOn: 'n1', released: false },
  ...change,
});

/** A position in the reign that `a` began at version 5. */
export const at = (count: number, reign?: Partial<Reign>): Position => ({
  count,
  reign: { clusterId: 'c1', node: 'n1', version: 5, runId: 'a', ancestors: [], ...reign },
});

type Seen = Observation & ReplicaSettings;
type SeenChange = Partial<Omit<Seen, 'replication'>> & { replication?: Partial<ReplicationState> };

/** A primary that has node n1's map and users, and 100 other keys. */
export const aServer = (runId: string, { replication, ...change }: SeenChange = {}): Seen => ({
  ownKeys: Number(!('head' in change) || change.head !== undefined) + Number(change.position !== undefined),
  ...{ runId, promotionId: '', keys: 101, justStartedEmpty: false, latencyMs: 1, info: {}, writes: 0 },
  ...{ head: aMapHead(), position: undefined, users: [aUser(dataUser(5)), aUser(OBSERVER)], user: '', priority: 100 },
  acl: anAcl([], { address: `redis://${runId}:6379`, runId }),
  replication: {
    id: 'history',
    offset: 100,
    promotedAt: -1,
    isConnected: false,
    isCopying: false,
    acknowledged: [],
    ...replication,
  },
  ...change,
});

/** A replica that is connected to `a`, and whose login is spent. */
export const aFollower = (runId: string, change: SeenChange = {}): Seen =>
  aServer(runId, {
    ...{ replicaOf: 'a:6379', users: [], user: `${replicaUser(runId)}-spent`, position: at(50) },
    ...change,
    replication: { isConnected: true, ...change.replication },
  });

export const EMPTY = { keys: 0, head: undefined, position: undefined, users: [] };

/** A server's users, from their lines in ACL LIST. */
export const anAcl = (lines: string[], change?: Partial<Observation['acl']>): Observation['acl'] => ({
  ...{ address: 'redis://a:6379', runId: 'a', login: 'default', hasAof: false, saves: 0, savedWith: 'ACL SAVE' },
  users: lines.map((line) => parseAclUser(`user ${line}`)),
  ...change,
});

export const aMemory = (change?: Partial<ServerMemory>): ServerMemory => ({
  ...{ retired: new Set(), observerIsCurrent: true, mayListClients: false, writesCounted: 0 },
  ...change,
});

/** A `stateOf` for these replicas. Any other is down and silent. */
export const statesOf =
  (states: Record<string, Partial<ReplicaState> | undefined> = {}) =>
  ({ url }: Replica): ReplicaState => {
    const state = states[url.split(':')[0]!];
    return { isDown: !state, isSilent: !state, askedAt: 2000, ...state };
  };

/** The types of these actions, with those of its effects in place of each `apply`. */
export const stepsOf = (actions: ServerAction[] = []): string[] =>
  actions.flatMap((action) => (action.type === 'apply' ? action.effects.map(({ type }) => type) : action.type));

/** The record once the transitions among these actions are committed. */
export const after = (cluster: Cluster, actions: { transition?: Transition }[]): Cluster =>
  actions.reduce((latest, { transition }) => transition?.(latest)?.cluster ?? latest, cluster);

/** What a decision gives, or the code with which it refuses. */
export function outcomeOf<T>(decide: () => T): T | string {
  try {
    return decide();
  } catch (error) {
    if (error instanceof SlotwiseError) return error.code;
    throw error;
  }
}
