// What seals one server, and what is stored so that it can be opened again.
import { databasesOf } from '@slotwise/placement';
import type { AclUser } from '../../model/acl.ts';
import type { Seal, SealedServer, SealSettings, SealStep, ServerAcl, ServerUse } from '../../model/seal.ts';
import { hasNotes, hasSeal, notesOf, notesRules } from '../../model/server-notes.ts';
import type { ServerAddress } from '../../model/servers.ts';
import { OPERATOR_USER } from '../../model/user-names.ts';
import { needsOperatorToSave, saveToRepeat } from '../saves.ts';
import { sealObstacles } from './obstacles.ts';
import { formerRightsOf, recordOf, reopen } from './open-server.ts';
import {
  ALL_RIGHTS,
  hasDataRights,
  isAsSealed,
  isTrusted,
  mustSwitchOffDefault,
  OUR_KEYS,
  rightsToStore,
  rulesFor,
  sealedRights,
  userNamed,
  usersToSeal,
} from './rights.ts';

/** Switches `default` off with its rights, after making the user that takes its place. Keeps that user's passwords in step. */
function switchOffDefault(server: SealedServer, acl: ServerAcl, user: AclUser, listed: number[]): string[][] {
  const operator = userNamed(acl, OPERATOR_USER);
  const passwords = ['resetpass', ...user.passwords];
  const changes: string[][] = [];
  if (user.enabled) {
    const rights = sealedRights(user, { ...acl, login: user.name }, listed);
    changes.push(
      [OPERATOR_USER, 'reset', 'on', ...passwords, ...user.commands, ...rulesFor(rights)],
      ['default', 'off'],
    );
  } else if (operator && operator.passwords.join() !== user.passwords.join()) {
    changes.push([OPERATOR_USER, ...passwords]);
  }
  const former = formerRightsOf(server, 'default');
  // With nothing on record, another cluster has sealed it.
  const isSealed = !hasDataRights(user, listed) && (former !== undefined || user.keys.includes(OUR_KEYS));
  return isSealed ? [...changes, ['default', ...rulesFor(former ?? ALL_RIGHTS)]] : changes;
}

/** Gives the sealed users their keys back in the databases that the cluster no longer lists. */
function reopenUnlisted(cluster: SealSettings, server: SealedServer, acl: ServerAcl): string[][] {
  const listed = databasesOf(cluster.keyMapping);
  return acl.users.flatMap((user) => {
    const former = !isTrusted(cluster, user.name) && formerRightsOf(server, user.name);
    if (!former || !isAsSealed(user, former, listed)) return [];
    return [[user.name, ...rulesFor(sealedRights({ ...user, ...former }, acl, listed))]];
  });
}

/** What makes one server sealed, whatever state it is found in. Store `server` first, then make the changes. */
export function decideSeal(cluster: SealSettings, node: ServerAddress, acl: ServerAcl): SealStep {
  const known = recordOf(cluster, node, acl.address);
  const listed = databasesOf(cluster.keyMapping);
  const { setUsers, deleteUsers } = reopen(known, acl, listed, (name) => isTrusted(cluster, name));
  const defaultUser = userNamed(acl, 'default')!;
  const hasOperator = userNamed(acl, OPERATOR_USER) !== undefined && !isTrusted(cluster, 'default');
  const switchesOff = hasOperator || mustSwitchOffDefault(cluster, acl);
  if (switchesOff) setUsers.push(...switchOffDefault(known, acl, defaultUser, listed));
  const defaultGetsRightsBack = setUsers.some(([name, rule]) => name === 'default' && rule === 'resetkeys');
  const defaultSwitchedOff = switchesOff && (hasOperator || defaultUser.enabled);

  const sealing = usersToSeal(cluster, acl).filter(({ name }) => !(switchesOff && name === 'default'));
  setUsers.push(...sealing.map((user) => [user.name, ...rulesFor(sealedRights(user, acl, listed))]));
  const closed = acl.databases !== undefined && listed.length > 1 ? listed.slice(1) : undefined;
  const unlisted = known.closedDatabases?.filter((database) => !listed.includes(database)) ?? [];
  if (unlisted.length > 0) setUsers.push(...reopenUnlisted(cluster, known, acl));
  const formerRights = [
    ...known.formerRights.filter(({ user }) => !sealing.some(({ name }) => name === user)),
    ...sealing.map((user) => ({ user: user.name, ...rightsToStore(user, listed, formerRightsOf(known, user.name)) })),
  ];
  const needsSave = Boolean(known.needsSave) || defaultGetsRightsBack;
  // The saves are counted after `default` has its rights back, so that none which lacks them is missed.
  const settlesSave = needsSave && !defaultGetsRightsBack && !needsOperatorToSave(acl);
  const save = settlesSave ? saveToRepeat(acl) : undefined;
  if (!hasNotes(acl)) setUsers.unshift(notesRules(notesOf(acl)));
  const closedDatabases = unlisted.length > 0 ? [...(closed ?? []), ...unlisted] : closed;
  const server = { ...known, formerRights, defaultSwitchedOff, needsSave, closedDatabases };
  const settled = { ...server, needsSave: needsSave && !settlesSave, closedDatabases: closed };
  return {
    server,
    save,
    settled: settlesSave || unlisted.length > 0 ? settled : undefined,
    setUsers,
    deleteUsers,
    sealedUsers: formerRights.map(({ user }) => user).filter((user) => !isTrusted(cluster, user)),
    databases: acl.databases === undefined ? undefined : listed,
    closeDefault: defaultSwitchedOff,
    isNeeded: setUsers.length > 0 || save !== undefined || !hasSeal(acl),
  };
}

/** Marks the cluster as sealed, with these servers in place of what was stored for them. */
export function withSealedServers<Record extends SealSettings>(cluster: Record, servers: SealedServer[]): Record {
  const addresses = new Set(servers.map(({ address }) => address));
  const others = cluster.seal.servers.filter(({ address }) => !addresses.has(address));
  return { ...cluster, seal: { state: 'sealed', servers: [...others, ...servers] } };
}

/**
 * The seal of a cluster that is made from several empty servers or snapshots, with notes on whom it cuts off.
 * Where it would break replication or strand another database, the seal is left due instead.
 */
export function firstSeal(
  cluster: SealSettings,
  nodes: ServerAddress[],
  uses: ServerUse[],
): { seal: Seal; notes: string[] } {
  const obstacles = nodes.flatMap(({ id }, index) => sealObstacles(cluster, id, uses[index]!));
  if (obstacles.some(({ kind }) => kind === 'replication' || kind === 'other-database')) {
    return { seal: { state: 'due', servers: [] }, notes: [] };
  }
  return {
    seal: { state: 'sealed', servers: nodes.map((node, index) => decideSeal(cluster, node, uses[index]!).server) },
    notes: obstacles.map(({ message }) => `Found as the cluster was sealed: ${message}`),
  };
}
