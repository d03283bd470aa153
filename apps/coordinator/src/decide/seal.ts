import { MAP_CHANNEL, RESERVED_PREFIX } from '@slotwise/protocol';
import { type AclUser, type Permissions, selectorRule } from '../model/acl.ts';
import { allServersOf, shownAddress } from '../model/address.ts';
import { isAhead, isForeign } from '../model/identity.ts';
import { OPERATOR_USER, USER_PREFIX } from '../model/user-names.ts';
import type { Cluster } from '../model/records.ts';
import type { AclChanges, Rights, SealedServer, SealState, SealStep, ServerAcl, Unsealing } from '../model/seal.ts';
import { hasNotes, hasSeal, notesOf, notesRules } from '../model/server-notes.ts';
import type { Observation, ServerAddress } from '../model/servers.ts';
import { rulesToRestorePsync } from './psync.ts';
import { needsOperatorToSave, saveToRepeat } from './saves.ts';

export type SealSettings = Pick<Cluster, 'seal' | 'trustedUsers'>;

const OUR_KEYS = `~${RESERVED_PREFIX}*`;
const OUR_CHANNELS = `&${RESERVED_PREFIX}*`;
const SENTINEL_CHANNEL = '&__sentinel__:hello';
const HARMLESS_RULES = [OUR_KEYS, OUR_CHANNELS, `&${MAP_CHANNEL}`, SENTINEL_CHANNEL];
const ALL_RIGHTS: Rights = { keys: ['~*'], channels: ['&*'], selectors: [] };

export function sealState({ seal, nodes }: Pick<Cluster, 'seal' | 'nodes'>): SealState {
  // A record from before the seal does not say whether slots have moved, so any split cluster is taken to need it.
  const state = seal?.state ?? (nodes.filter(({ slots }) => slots !== '').length > 1 ? 'due' : 'open');
  return state === 'open' && nodes.some(({ lentSlots }) => lentSlots !== undefined) ? 'due' : state;
}

const isHarmless = (rule: string) => HARMLESS_RULES.includes(rule);
const reachesKeys = ({ keys, databases }: Permissions) => (databases?.includes(0) ?? true) && !keys.every(isHarmless);
const reachesChannels = ({ channels }: Permissions) => !channels.every(isHarmless);
const reachesData = (permissions: Permissions) => reachesKeys(permissions) || reachesChannels(permissions);
const hasDataRights = (user: AclUser) => [user, ...user.selectors].some(reachesData);

const userNamed = ({ users }: ServerAcl, wanted: string) => users.find(({ name }) => name === wanted);
const isTrusted = ({ trustedUsers = [] }: SealSettings, name: string) => trustedUsers.includes(name);

/**
 * Redis checks the transactions in an AOF against `default` as it loads them, and silently drops those that it denies.
 * Anyone may save the ACLs at any time, so on such a server `default` keeps its rights and is switched off instead.
 */
export const mustSwitchOffDefault = (cluster: SealSettings, acl: ServerAcl): boolean =>
  acl.hasAof && acl.databases === undefined && !isTrusted(cluster, 'default');

/** The users who can reach data on this server now, and could not once it is sealed. */
export const usersToSeal = (cluster: SealSettings, { users }: ServerAcl): AclUser[] =>
  users.filter(
    (user) =>
      !user.name.startsWith(USER_PREFIX) &&
      !isTrusted(cluster, user.name) &&
      (user.enabled || user.name !== 'default') &&
      hasDataRights(user),
  );

function withoutData(permissions: Permissions): Permissions {
  const { keys, channels, commands, databases } = permissions;
  const servesSentinel = channels.some((rule) => rule.endsWith('*') && SENTINEL_CHANNEL.startsWith(rule.slice(0, -1)));
  return {
    keys: reachesKeys(permissions) ? keys.filter(isHarmless) : keys,
    channels: [...channels.filter(isHarmless), ...(servesSentinel ? [SENTINEL_CHANNEL] : [])],
    commands,
    databases,
  };
}

function sealedRights(user: AclUser, acl: ServerAcl): Rights {
  const { keys, channels } = withoutData(user);
  const others = Array.from({ length: acl.databases ?? 0 }, (_, database) => database).slice(1);
  const inOtherDatabases = [user, ...user.selectors].filter(reachesKeys).flatMap(({ keys, commands, databases }) => {
    const kept = (databases ?? others).filter((database) => database !== 0);
    return kept.length > 0 ? { keys, channels: [], commands, databases: kept } : [];
  });
  const isLogin = user.name === acl.login;
  return {
    keys: isLogin ? [OUR_KEYS] : keys,
    channels: isLogin ? [OUR_CHANNELS, ...channels] : channels,
    selectors: [...user.selectors.map(withoutData), ...inOtherDatabases],
  };
}

/** Sets a user's keys, channels and selectors, and leaves its passwords and commands as they are. */
export const rulesFor = ({ keys, channels, selectors }: Rights): string[] => [
  ...['resetkeys', 'resetchannels', 'clearselectors'],
  ...new Set([...keys, ...channels, ...selectors.map(selectorRule)]),
];

/** The rights to restore at unsealing: those that the user has now and, for the kinds that it lacks, those stored before. */
function rightsToStore(user: AclUser, stored: Rights = user): Rights {
  const isWhole = reachesKeys(user) && reachesChannels(user);
  return {
    keys: (reachesKeys(user) ? user : stored).keys,
    channels: (reachesChannels(user) ? user : stored).channels,
    selectors: (isWhole || user.selectors.some(reachesData) ? user : stored).selectors,
  };
}

/** What is stored of a server's seal. An unknown address inherits from the node's last server, which it may be a copy of. */
function recordOf({ seal }: SealSettings, { id, url, passwordFrom }: ServerAddress, address: string): SealedServer {
  const servers = seal?.servers ?? [];
  const known = servers.find((server) => server.address === address) ?? servers.findLast((server) => server.id === id);
  return { ...known, id, url, passwordFrom, address, formerRights: known?.formerRights ?? [] };
}

const formerRightsOf = ({ formerRights }: SealedServer, name: string) => formerRights.find(({ user }) => user === name);

/** Gives users back what the seal took. One that has data rights again was set by the operator, and is left so. */
function reopen(server: SealedServer, acl: ServerAcl, isToOpen: (name: string) => boolean): AclChanges {
  const setUsers = acl.users.flatMap((user) => {
    const former = isToOpen(user.name) && !hasDataRights(user) && formerRightsOf(server, user.name);
    return former ? [[user.name, ...rulesFor(former)]] : [];
  });
  return isToOpen('default') && userNamed(acl, OPERATOR_USER)
    ? { setUsers: [...setUsers, ['default', 'on']], deleteUsers: [OPERATOR_USER] }
    : { setUsers, deleteUsers: [] };
}

/** Switches `default` off with its rights, after making the user that takes its place. Keeps that user's passwords in step. */
function switchOffDefault(server: SealedServer, acl: ServerAcl, user: AclUser): string[][] {
  const operator = userNamed(acl, OPERATOR_USER);
  const passwords = ['resetpass', ...user.passwords];
  const changes: string[][] = [];
  if (user.enabled) {
    const rights = sealedRights(user, { ...acl, login: user.name });
    changes.push(
      [OPERATOR_USER, 'reset', 'on', ...passwords, ...user.commands, ...rulesFor(rights)],
      ['default', 'off'],
    );
  } else if (operator && operator.passwords.join() !== user.passwords.join()) {
    changes.push([OPERATOR_USER, ...passwords]);
  }
  const former = formerRightsOf(server, 'default');
  // With nothing on record, another cluster has sealed it.
  const isSealed = !hasDataRights(user) && (former !== undefined || user.keys.includes(OUR_KEYS));
  return isSealed ? [...changes, ['default', ...rulesFor(former ?? ALL_RIGHTS)]] : changes;
}

/** What makes one server sealed, whatever state it is found in. Store `server` first, then make the changes. */
export function decideSeal(cluster: SealSettings, node: ServerAddress, acl: ServerAcl): SealStep {
  const known = recordOf(cluster, node, acl.address);
  const { setUsers, deleteUsers } = reopen(known, acl, (name) => isTrusted(cluster, name));
  const defaultUser = userNamed(acl, 'default')!;
  const hasOperator = userNamed(acl, OPERATOR_USER) !== undefined && !isTrusted(cluster, 'default');
  const switchesOff = hasOperator || mustSwitchOffDefault(cluster, acl);
  if (switchesOff) setUsers.push(...switchOffDefault(known, acl, defaultUser));
  const defaultGetsRightsBack = setUsers.some(([name, rule]) => name === 'default' && rule === 'resetkeys');
  const defaultSwitchedOff = switchesOff && (hasOperator || defaultUser.enabled);

  const sealing = usersToSeal(cluster, acl).filter(({ name }) => !(switchesOff && name === 'default'));
  setUsers.push(...sealing.map((user) => [user.name, ...rulesFor(sealedRights(user, acl))]));
  const formerRights = [
    ...known.formerRights.filter(({ user }) => !sealing.some(({ name }) => name === user)),
    ...sealing.map((user) => ({ user: user.name, ...rightsToStore(user, formerRightsOf(known, user.name)) })),
  ];
  const needsSave = Boolean(known.needsSave) || defaultGetsRightsBack;
  // The saves are counted after `default` has its rights back, so that none which lacks them is missed.
  const settlesSave = needsSave && !defaultGetsRightsBack && !needsOperatorToSave(acl);
  const save = settlesSave ? saveToRepeat(acl) : undefined;
  if (!hasNotes(acl)) setUsers.unshift(notesRules(notesOf(acl)));
  return {
    server: { ...known, formerRights, defaultSwitchedOff, needsSave },
    save,
    settlesSave,
    setUsers,
    deleteUsers,
    sealedUsers: formerRights.map(({ user }) => user).filter((user) => !isTrusted(cluster, user)),
    keepsOtherDatabases: acl.databases !== undefined,
    closeDefault: defaultSwitchedOff,
    isNeeded: setUsers.length > 0 || save !== undefined || !hasSeal(acl),
  };
}

/** The servers to open as a cluster is deleted: its nodes and spares with their replicas and former servers, but no removed node. */
export function serversToOpen(cluster: Cluster): ServerAddress[] {
  const { seal, nodes } = cluster;
  const present = allServersOf(cluster);
  if (seal?.state !== 'sealed') return present;
  const ids = new Set(nodes.map(({ id }) => id));
  const addresses = new Set(present.map(shownAddress));
  return [...present, ...seal.servers.filter(({ id, address }) => ids.has(id) && !addresses.has(address))];
}

/** What gives a server's users back their data and PSYNC. Undefined if this cluster took neither, or it now belongs to somebody else. */
export function decideUnseal(
  cluster: Cluster,
  server: ServerAddress,
  { acl, head }: Observation,
): Unsealing | undefined {
  const isOthers = isForeign(head, cluster) || isAhead(head, cluster) || head?.released;
  const isOnRecord = cluster.seal?.servers.some(({ id, address }) => id === server.id || address === acl.address);
  if (isOthers || (hasSeal(acl) ? !isOnRecord : !hasNotes(acl))) return undefined;
  const { setUsers, deleteUsers } = reopen(recordOf(cluster, server, acl.address), acl, () => hasSeal(acl));
  return { setUsers: [...rulesToRestorePsync(acl), ...setUsers], deleteUsers, save: saveToRepeat(acl) };
}

/** Marks the cluster as sealed, with these servers in place of what was stored for them. */
export function withSealedServers<Record extends SealSettings>(cluster: Record, servers: SealedServer[]): Record {
  const addresses = new Set(servers.map(({ address }) => address));
  const others = (cluster.seal?.servers ?? []).filter(({ address }) => !addresses.has(address));
  return { ...cluster, seal: { state: 'sealed', servers: [...others, ...servers] } };
}
