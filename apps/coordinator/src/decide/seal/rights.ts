// Which users the seal concerns, and which of their rights it takes.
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
const reachesKeys = ({ keys, databases }: Permissions) => (databases?.includes(0) ?? true) && !keys.every(isHarmless);
const reachesChannels = ({ channels }: Permissions) => !channels.every(isHarmless);
const reachesData = (permissions: Permissions) => reachesKeys(permissions) || reachesChannels(permissions);
export const hasDataRights = (user: AclUser) => [user, ...user.selectors].some(reachesData);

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

export function sealedRights(user: AclUser, acl: ServerAcl): Rights {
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
export function rightsToStore(user: AclUser, stored: Rights = user): Rights {
  const isWhole = reachesKeys(user) && reachesChannels(user);
  return {
    keys: (reachesKeys(user) ? user : stored).keys,
    channels: (reachesChannels(user) ? user : stored).channels,
    selectors: (isWhole || user.selectors.some(reachesData) ? user : stored).selectors,
  };
}
