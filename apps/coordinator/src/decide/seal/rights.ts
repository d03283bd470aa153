// Which users the seal concerns, and which of their rights it takes.
import { databasesOf } from '@slotwise/placement';
import { MAP_CHANNEL, RESERVED_PREFIX } from '@slotwise/protocol';
import { type AclUser, type Permissions, selectorRule } from '../../model/acl.ts';
import type { Rights, SealSettings, ServerAcl } from '../../model/seal.ts';
import { USER_PREFIX } from '../../model/user-names.ts';

export const OUR_KEYS = `~${RESERVED_PREFIX}*`;
const OUR_CHANNELS = `&${RESERVED_PREFIX}*`;
const SENTINEL_CHANNEL = '&__sentinel__:hello';
const HARMLESS_RULES = [OUR_KEYS, OUR_CHANNELS, `&${MAP_CHANNEL}`, SENTINEL_CHANNEL];
export const ALL_RIGHTS: Rights = { keys: ['~*'], channels: ['&*'], selectors: [] };

const isHarmless = (rule: string) => HARMLESS_RULES.includes(rule);
const reachesKeys = ({ keys, databases }: Permissions, listed: number[]) =>
  (databases?.some((database) => listed.includes(database)) ?? true) && !keys.every(isHarmless);
const reachesChannels = ({ channels }: Permissions) => !channels.every(isHarmless);
const reachesData = (permissions: Permissions, listed: number[]) =>
  reachesKeys(permissions, listed) || reachesChannels(permissions);
export const hasDataRights = (user: AclUser, listed: number[]) =>
  [user, ...user.selectors].some((permissions) => reachesData(permissions, listed));

const keysText = ({ keys }: Pick<Permissions, 'keys'>) => selectorRule({ keys, channels: [], commands: [] });

/** Whether a seal left these permissions of `former`, perhaps while the cluster listed fewer databases. */
const isRemainder = (permissions: Permissions, former: Rights, listed: number[]) =>
  !reachesData(permissions, listed) ||
  (!reachesData(permissions, [0]) && [former, ...former.selectors].map(keysText).includes(keysText(permissions)));

/** Whether a user has no data rights but those that a seal left of `former`. Any others were set by the operator. */
export const isAsSealed = (user: AclUser, former: Rights, listed: number[]): boolean =>
  [user, ...user.selectors].every((permissions) => isRemainder(permissions, former, listed));

export const userNamed = ({ users }: ServerAcl, wanted: string) => users.find(({ name }) => name === wanted);
export const isTrusted = ({ trustedUsers = [] }: SealSettings, name: string) => trustedUsers.includes(name);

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
      hasDataRights(user, databasesOf(cluster.keyMapping)),
  );

function withoutData(permissions: Permissions, listed: number[]): Permissions {
  const { keys, channels, commands, databases } = permissions;
  const servesSentinel = channels.some((rule) => rule.endsWith('*') && SENTINEL_CHANNEL.startsWith(rule.slice(0, -1)));
  return {
    keys: reachesKeys(permissions, listed) ? keys.filter(isHarmless) : keys,
    channels: [...channels.filter(isHarmless), ...(servesSentinel ? [SENTINEL_CHANNEL] : [])],
    commands,
    databases,
  };
}

/** Where ACLs can name databases, selectors give back the keys of those that are not `listed`. */
export function sealedRights(user: AclUser, acl: ServerAcl, listed: number[]): Rights {
  const { keys, channels } = withoutData(user, listed);
  const all = Array.from({ length: acl.databases ?? 0 }, (_, database) => database);
  const reaching = [user, ...user.selectors].filter((permissions) => reachesKeys(permissions, listed));
  const inOtherDatabases = reaching.flatMap(({ keys, commands, databases }) => {
    const kept = (databases ?? all).filter((database) => !listed.includes(database));
    return kept.length > 0 ? { keys, channels: [], commands, databases: kept } : [];
  });
  // A selector that is only for other databases is replaced, or each newly listed one would leave an empty selector behind.
  const staying = user.selectors.filter((each) => !reaching.includes(each) || reachesData(each, [0]));
  const isLogin = user.name === acl.login;
  return {
    keys: isLogin ? [OUR_KEYS] : keys,
    channels: isLogin ? [OUR_CHANNELS, ...channels] : channels,
    selectors: [...staying.map((each) => withoutData(each, listed)), ...inOtherDatabases],
  };
}

/** Sets a user's keys, channels and selectors, and leaves its passwords and commands as they are. */
export const rulesFor = ({ keys, channels, selectors }: Rights): string[] => [
  ...['resetkeys', 'resetchannels', 'clearselectors'],
  ...new Set([...keys, ...channels, ...selectors.map(selectorRule)]),
];

/** The rights to restore at unsealing: those that the user has now and, for the kinds that it lacks, those stored before. */
export function rightsToStore(user: AclUser, listed: number[], stored: Rights = user): Rights {
  const isWhole = reachesKeys(user, listed) && reachesChannels(user);
  const hasNewSelectors = user.selectors.some((each) => !isRemainder(each, stored, listed));
  return {
    keys: (reachesKeys(user, listed) ? user : stored).keys,
    channels: (reachesChannels(user) ? user : stored).channels,
    selectors: (isWhole || hasNewSelectors ? user : stored).selectors,
  };
}
